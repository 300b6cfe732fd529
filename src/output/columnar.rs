//! Parquet and Arrow files.

use datafusion::{
    arrow::{array::RecordBatch, datatypes::Schema, ipc::writer::FileWriter},
    parquet::arrow::ArrowWriter,
};

use super::{Sink, Writer, portable::Portable};
use crate::{
    error::Result,
    tables::archiver::parquet::{pandas_types, parquet_options, parquet_properties},
};

/// The schema as a file states it.
fn stated(portable: &Portable) -> Schema {
    let schema = portable.schema();
    Schema::new_with_metadata(schema.fields().clone(), [pandas_types(&schema)].into())
}

pub struct Parquet<'a>(ArrowWriter<Sink<'a>>, Portable);

impl<'a> Parquet<'a> {
    pub fn new(schema: &Schema, out: Sink<'a>) -> Result<Self> {
        let portable = Portable::new(schema);
        // Parquet has no type for durations, so readers need Arrow's schema too.
        let options =
            parquet_options(parquet_properties(&portable.schema())).with_skip_arrow_metadata(false);
        Ok(Self(
            ArrowWriter::try_new_with_options(out, stated(&portable).into(), options)?,
            portable,
        ))
    }
}

impl Writer for Parquet<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        Ok(self.0.write(&self.1.convert(batch)?)?)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(self.0.close().map(drop)?)
    }
}

pub struct Arrow<'a>(FileWriter<Sink<'a>>, Portable);

impl<'a> Arrow<'a> {
    pub fn new(schema: &Schema, out: Sink<'a>) -> Result<Self> {
        let portable = Portable::new(schema);
        Ok(Self(
            FileWriter::try_new(out, &stated(&portable))?,
            portable,
        ))
    }
}

impl Writer for Arrow<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        Ok(self.0.write(&self.1.convert(batch)?)?)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        Ok(self.0.finish()?)
    }
}
