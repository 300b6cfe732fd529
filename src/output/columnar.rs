//! Parquet and Arrow files.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::RecordBatch,
        compute::cast,
        datatypes::{DataType, Schema, SchemaRef},
        ipc::writer::FileWriter,
    },
    parquet::arrow::ArrowWriter,
};

use super::{Sink, Writer};
use crate::{error::Result, tables::archiver::write::parquet_options};

fn converted(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch
        .columns()
        .iter()
        .zip(schema.fields())
        .map(|(array, field)| cast(array, field.data_type()));
    Ok(RecordBatch::try_new(
        Arc::clone(schema),
        columns.collect::<Result<_, _>>()?,
    )?)
}

pub struct Parquet<'a>(ArrowWriter<Sink<'a>>, SchemaRef);

impl<'a> Parquet<'a> {
    pub fn new(schema: &SchemaRef, out: Sink<'a>) -> Result<Self> {
        Ok(Self(
            ArrowWriter::try_new_with_options(out, Arc::clone(schema), parquet_options(schema))?,
            Arc::clone(schema),
        ))
    }
}

impl Writer for Parquet<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        Ok(self.0.write(&converted(batch, &self.1)?)?)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(self.0.close().map(drop)?)
    }
}

/// Many readers of Arrow files do not know string views yet.
fn without_views(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Utf8View => DataType::Utf8,
        DataType::List(item) => DataType::new_list(without_views(item.data_type()), true),
        other => other.clone(),
    }
}

pub struct Arrow<'a>(FileWriter<Sink<'a>>, SchemaRef);

impl<'a> Arrow<'a> {
    pub fn new(schema: &Schema, out: Sink<'a>) -> Result<Self> {
        let fields = schema.fields().iter().map(|field| {
            (**field)
                .clone()
                .with_data_type(without_views(field.data_type()))
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Ok(Self(FileWriter::try_new(out, &schema)?, schema))
    }
}

impl Writer for Arrow<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        Ok(self.0.write(&converted(batch, &self.1)?)?)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        Ok(self.0.finish()?)
    }
}
