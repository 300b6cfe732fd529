//! Open recordings, and the statements that are planned over them.

use std::{ffi::OsString, sync::Arc};

use arrow::{
    array::{Array, MutableArrayData, RecordBatch, RecordBatchReader, StructArray},
    error::ArrowError,
    ffi_stream::ArrowArrayStreamReader,
};
use perf_sql::{Portable, Prepared};
use pyo3::{prelude::*, types::PyCapsule};

use crate::{
    batches::{STREAM_CAPSULE, schema_capsule},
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

/// A frame may share its buffers with an array of NumPy's, which its owner can write to.
fn copied(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let rows = StructArray::from(batch.clone()).into_data();
    let mut copy = MutableArrayData::new(vec![&rows], false, rows.len());
    copy.try_extend(0, 0, rows.len())?;
    Ok(StructArray::from(copy.freeze()).into())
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

    fn register(
        &self,
        py: Python,
        name: String,
        capsule: &Bound<PyCapsule>,
    ) -> PyResult<Vec<String>> {
        let stream = capsule.pointer_checked(Some(STREAM_CAPSULE))?;
        // SAFETY: by Arrow's PyCapsule interface, a capsule of this name holds an ArrowArrayStream that its consumer may
        // move out. `from_raw` does that, and leaves a released one behind, which it would refuse the next time.
        let reader =
            unsafe { ArrowArrayStreamReader::from_raw(stream.as_ptr().cast()) }.map_err(raised)?;
        let schema = reader.schema();
        let batches: Result<Vec<_>, _> =
            py.detach(|| reader.map(|batch| copied(&batch?)).collect());
        let (session, batches) = (Arc::clone(&self.0), batches.map_err(raised)?);
        let notes = wait(py, async move {
            session.register(&name, &schema, &batches).await
        })?;
        Ok(printable(&notes))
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
        let schema = Portable::new(&self.rows(py)?.schema()).schema();
        Ok(schema
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .collect())
    }

    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        schema_capsule(py, &Portable::new(&self.rows(py)?.schema()).schema())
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
