//! Open recordings, and the statements that are planned over them.

use std::{ffi::OsString, sync::Arc};

use arrow::{
    array::{RecordBatch, RecordBatchReader},
    error::ArrowError,
    ffi_stream::ArrowArrayStreamReader,
};
use perf_sql::Prepared;
use pyo3::{prelude::*, types::PyCapsule};

use crate::{
    batches::STREAM_CAPSULE,
    errors::{printable, raised},
    reader::Reader,
    values::Value,
    waiting::wait,
};

#[pyclass(frozen, module = "perf_sql._native")]
pub struct Session(Arc<perf_sql::Session>);

type Values<'py> = Vec<(String, Bound<'py, Value>)>;

fn owned(values: Values) -> Vec<(String, perf_sql::Value)> {
    values
        .into_iter()
        .map(|(name, value)| (name, value.get().0.clone()))
        .collect()
}

#[pymethods]
impl Session {
    #[staticmethod]
    fn open(py: Python, flags: Vec<OsString>) -> PyResult<(Self, Vec<String>)> {
        let (session, notes) = wait(py, perf_sql::Session::with_flags(flags))?;
        Ok((Self(Arc::new(session)), printable(&notes)))
    }

    fn prepare(&self, py: Python, text: String, values: Values) -> PyResult<Statement> {
        let (session, values) = (Arc::clone(&self.0), owned(values));
        let prepared = wait(py, async move { session.prepare(&text, &values).await })?;
        Ok(self.statement(prepared))
    }

    fn prepare_saved(&self, py: Python, name: String, values: Values) -> PyResult<Statement> {
        let (session, values) = (Arc::clone(&self.0), owned(values));
        let prepared = wait(
            py,
            async move { session.prepare_saved(&name, &values).await },
        )?;
        Ok(self.statement(prepared))
    }

    fn register(&self, py: Python, name: String, capsule: &Bound<PyCapsule>) -> PyResult<()> {
        let stream = capsule.pointer_checked(Some(STREAM_CAPSULE))?;
        // SAFETY: by Arrow's PyCapsule interface, a capsule of this name holds an ArrowArrayStream that its consumer may
        // move out. `from_raw` does that, and leaves a released one behind, which it would refuse the next time.
        let reader =
            unsafe { ArrowArrayStreamReader::from_raw(stream.as_ptr().cast()) }.map_err(raised)?;
        let schema = reader.schema();
        // pandas adds the row numbers of a frame that was filtered or sorted.
        let is_data = |place: &usize| !schema.field(*place).name().starts_with("__index_level_");
        let columns = Vec::from_iter((0..schema.fields().len()).filter(is_data));
        let batches: Result<Vec<RecordBatch>, ArrowError> =
            py.detach(|| reader.map(|batch| batch?.project(&columns)).collect());
        let (batches, schema) = (
            batches.map_err(raised)?,
            schema.project(&columns).map_err(raised)?,
        );
        let session = Arc::clone(&self.0);
        wait(py, async move {
            session.register(&name, schema.into(), batches).await
        })
    }
}

impl Session {
    fn statement(&self, prepared: Prepared) -> Statement {
        Statement {
            session: Arc::clone(&self.0),
            prepared: Arc::new(prepared),
        }
    }
}

#[pyclass(frozen, module = "perf_sql._native")]
pub struct Statement {
    session: Arc<perf_sql::Session>,
    prepared: Arc<Prepared>,
}

impl Statement {
    fn rows(&self, py: Python) -> PyResult<perf_sql::Rows> {
        let (session, prepared) = (Arc::clone(&self.session), Arc::clone(&self.prepared));
        wait(py, async move { session.start((*prepared).clone()).await })
    }
}

#[pymethods]
impl Statement {
    fn notes(&self) -> Vec<String> {
        printable(self.prepared.notes())
    }

    fn columns(&self, py: Python) -> PyResult<Vec<String>> {
        let schema = perf_sql::Portable::new(&self.rows(py)?.schema()).schema();
        Ok(schema
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .collect())
    }

    fn start(&self, py: Python, tell: Py<PyAny>) -> PyResult<Reader> {
        let rows = self.rows(py)?;
        // Those of planning were told then.
        tell.call1(
            py,
            (printable(&rows.notes()[self.prepared.notes().len()..]),),
        )?;
        Ok(Reader::new(py, Arc::clone(&self.session), rows, tell))
    }
}
