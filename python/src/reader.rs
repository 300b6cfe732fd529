//! One run of a statement, and where its rows can go.

use std::{
    io,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use arrow::{array::RecordBatch, datatypes::SchemaRef, error::ArrowError};
use perf_sql::{Canceller, Portable, Rows, Session, preview};
use pyo3::{exceptions::PyKeyboardInterrupt, prelude::*, types::PyCapsule};

use crate::{
    batches::{Batches, stream_capsule},
    errors::{Failure, printable, raised},
    waiting::Caller,
};

/// Gives the batches that have rows. Dropping it stops the statement.
struct Run {
    session: Arc<Session>,
    schema: SchemaRef,
    /// `None` after the last batch or an error.
    rows: Option<Rows>,
    canceller: Canceller,
    caller: Caller,
    is_empty: bool,
    /// Takes a list of notes.
    tell: Py<PyAny>,
}

impl Run {
    fn advance(&mut self, mut rows: Rows) -> Result<Option<RecordBatch>, Failure> {
        let (session, is_empty) = (Arc::clone(&self.session), self.is_empty);
        let step = self.caller.wait(async move {
            while let Some(batch) = rows.next().await? {
                if batch.num_rows() > 0 {
                    return Ok(Ok((batch, rows)));
                }
            }
            session.closing_notes(rows, is_empty).await.map(Err)
        });
        match step.inspect_err(|_| self.canceller.cancel())? {
            Ok((batch, rows)) => {
                (self.rows, self.is_empty) = (Some(rows), false);
                Ok(Some(batch))
            }
            Err(notes) => {
                let told = self
                    .caller
                    .in_python(|py| self.tell.call1(py, (printable(&notes),)));
                Ok(told.transpose().map(|_| None)?)
            }
        }
    }

    /// Lets `consume` take the batches. An exception of Python's comes back as itself.
    fn feed<T>(
        self,
        consume: impl FnOnce(
            &mut dyn Iterator<Item = perf_sql::Result<RecordBatch>>,
        ) -> perf_sql::Result<T>,
    ) -> PyResult<T> {
        let mut exception = None;
        let outcome = consume(&mut self.map(|batch| {
            batch.map_err(|error| {
                exception = Some(error.into());
                io::Error::from(io::ErrorKind::Interrupted).into()
            })
        }));
        outcome.map_err(|error| exception.unwrap_or_else(|| raised(error)))
    }
}

impl Iterator for Run {
    type Item = Result<RecordBatch, Failure>;

    fn next(&mut self) -> Option<Self::Item> {
        let rows = self.rows.take()?;
        self.advance(rows).transpose()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.canceller.cancel();
    }
}

#[pyclass(frozen, module = "perf_sql._native")]
pub struct Reader(Mutex<Option<Run>>);

impl Reader {
    pub fn new(py: Python, session: Arc<Session>, rows: Rows, tell: Py<PyAny>) -> Self {
        let (schema, canceller, caller) = (rows.schema(), rows.canceller(), Caller::new(py));
        Self(Mutex::new(Some(Run {
            session,
            schema,
            rows: Some(rows),
            canceller,
            caller,
            is_empty: true,
            tell,
        })))
    }

    fn replace(&self, run: Option<Run>) -> Option<Run> {
        std::mem::replace(
            &mut self.0.lock().unwrap_or_else(PoisonError::into_inner),
            run,
        )
    }

    fn take(&self) -> PyResult<Run> {
        self.replace(None)
            .ok_or_else(|| raised("these rows have been read"))
    }
}

#[pymethods]
impl Reader {
    /// The next batches, until they have `enough` rows.
    #[pyo3(signature = (enough = None))]
    fn read(&self, py: Python, enough: Option<usize>) -> PyResult<Batches> {
        let (mut run, mut batches, mut count) = (self.take()?, Vec::new(), 0);
        py.detach(|| {
            while enough.is_none_or(|enough| count < enough)
                && let Some(batch) = run.next().transpose()?
            {
                count += batch.num_rows();
                batches.push(batch);
            }
            PyResult::Ok(())
        })?;
        let schema = Arc::clone(&run.schema);
        self.replace(Some(run));
        Ok(Batches { schema, batches })
    }

    fn write(&self, py: Python, path: PathBuf, verbatim: bool) -> PyResult<()> {
        let run = self.take()?;
        let (session, schema) = (Arc::clone(&run.session), Arc::clone(&run.schema));
        py.detach(|| run.feed(|batches| session.export(&path, verbatim, &schema, batches)))
    }

    fn flame_graph(&self, py: Python) -> PyResult<String> {
        let run = self.take()?;
        let schema = Arc::clone(&run.schema);
        py.detach(|| run.feed(|batches| preview::flame_graph(&schema, batches)))
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let mut run = self.take()?;
        let (portable, caller) = (Portable::new(&run.schema), Caller::new(py));
        let schema = portable.schema();
        run.caller.is_library = true;
        // Most errors come before the first batch, and here they can still be raised as our own.
        let first = py.detach(|| run.next()).transpose()?;
        let mut run = first.map(Ok).into_iter().chain(run);
        let next = move || {
            // The other library may or may not hold the GIL.
            let detached = caller.in_python(|py| py.detach(|| run.next()));
            let batch = detached.unwrap_or_else(|| run.next())?;
            let text = match batch.and_then(|batch| Ok(portable.convert(&batch)?)) {
                Ok(batch) => return Some(Ok(batch)),
                Err(Failure::Own(message)) => message,
                Err(Failure::Exception(exception)) => caller
                    .in_python(|py| in_words(py, &exception))
                    .unwrap_or_default(),
            };
            Some(Err(ArrowError::ExternalError(
                preview::escape_lines(&text).into(),
            )))
        };
        stream_capsule(py, schema, std::iter::from_fn(next))
    }
}

/// Only text crosses a stream, so Ctrl-C is pressed anew, for Python to raise once the other library has returned.
fn in_words(py: Python, exception: &PyErr) -> String {
    let words = exception.to_string();
    if exception.is_instance_of::<PyKeyboardInterrupt>(py) {
        // SAFETY: Python lets any thread call it at any time.
        unsafe { pyo3::ffi::PyErr_SetInterrupt() };
    }
    words
}
