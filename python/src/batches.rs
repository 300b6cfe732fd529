//! Rows in memory, and Arrow's PyCapsule interface, through which other libraries take them without a copy.

use std::ffi::CStr;

use arrow::{
    array::{Array, RecordBatch, RecordBatchIterator, StructArray},
    compute::concat_batches,
    datatypes::{Schema, SchemaRef},
    error::ArrowError,
    ffi::{FFI_ArrowArray, FFI_ArrowSchema},
    ffi_stream::FFI_ArrowArrayStream,
};
use perf_sql::{Portable, preview};
use pyo3::{
    prelude::*,
    types::{PyCapsule, PyTuple},
};

use crate::{errors::raised, values::python_values};

pub const STREAM_CAPSULE: &CStr = c"arrow_array_stream";

pub fn schema_capsule<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Bound<'py, PyCapsule>> {
    PyCapsule::new_with_value(
        py,
        FFI_ArrowSchema::try_from(schema).map_err(raised)?,
        c"arrow_schema",
    )
}

pub fn stream_capsule<'py>(
    py: Python<'py>,
    schema: SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch, ArrowError>> + Send + 'static,
) -> PyResult<Bound<'py, PyCapsule>> {
    let stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, schema)));
    PyCapsule::new_with_value(py, stream, STREAM_CAPSULE)
}

#[pyclass(frozen, module = "perf_sql._native")]
pub struct Batches {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

impl Batches {
    fn portable(&self, py: Python, keeps_views: bool) -> PyResult<(SchemaRef, Vec<RecordBatch>)> {
        let portable = if keeps_views {
            Portable::keeping_views(&self.schema)
        } else {
            Portable::new(&self.schema)
        };
        let batches = self
            .batches
            .iter()
            .map(|batch| portable.convert(batch).map_err(raised));
        Ok((
            portable.schema(),
            py.detach(|| batches.collect::<PyResult<_>>())?,
        ))
    }
}

#[pymethods]
impl Batches {
    fn __len__(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    fn rows<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyTuple>>> {
        let mut rows = Vec::new();
        for batch in self.portable(py, true)?.1 {
            py.check_signals()?;
            let columns = batch
                .columns()
                .iter()
                .map(|column| python_values(py, column));
            let columns = columns.collect::<PyResult<Vec<_>>>()?;
            for row in 0..batch.num_rows() {
                rows.push(PyTuple::new(py, columns.iter().map(|column| &column[row]))?);
            }
        }
        Ok(rows)
    }

    fn stream<'py>(&self, py: Python<'py>, keeps_views: bool) -> PyResult<Bound<'py, PyCapsule>> {
        let (schema, batches) = self.portable(py, keeps_views)?;
        stream_capsule(py, schema, batches.into_iter().map(Ok))
    }

    fn array<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyCapsule>, Bound<'py, PyCapsule>)> {
        let (schema, batches) = self.portable(py, false)?;
        let rows = StructArray::from(concat_batches(&schema, &batches).map_err(raised)?);
        Ok((
            schema_capsule(py, &schema)?,
            PyCapsule::new_with_value(py, FFI_ArrowArray::new(&rows.into_data()), c"arrow_array")?,
        ))
    }

    fn text(&self, most: usize) -> PyResult<String> {
        preview::text(&self.schema, &self.batches, most).map_err(raised)
    }

    fn html(&self, most: usize) -> PyResult<String> {
        preview::html(&self.schema, &self.batches, most).map_err(raised)
    }
}
