//! Another library's data frame as a table.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{ArrayRef, RecordBatch},
        compute::{CastOptions, cast_with_options},
        datatypes::{DataType, Field, Schema, TimeUnit},
    },
    catalog::MemTable,
};

use crate::{
    error::{Error, Result, fail},
    names::unquoted,
};

/// The types through which a column goes. pandas and Polars choose a unit unasked, which a cast to a number would expose.
fn steps(data_type: &DataType) -> Vec<DataType> {
    match data_type {
        DataType::Duration(_) => vec![DataType::Duration(TimeUnit::Nanosecond), DataType::Int64],
        DataType::Timestamp(_, zone) => {
            vec![DataType::Timestamp(TimeUnit::Nanosecond, zone.clone())]
        }
        _ => Vec::new(),
    }
}

fn converted((column, field): (&ArrayRef, &Arc<Field>)) -> Result<ArrayRef> {
    let options = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    let cast = |column: ArrayRef, step: &DataType| cast_with_options(&column, step, &options);
    let column = steps(column.data_type())
        .iter()
        .try_fold(Arc::clone(column), cast);
    column.map_err(|_| {
        Error::new(format!(
            "a value of {} does not fit in 64 bits of nanoseconds",
            field.name()
        ))
    })
}

pub fn table(schema: &Schema, batches: &[RecordBatch]) -> Result<MemTable> {
    if schema.fields().is_empty() {
        fail!("the frame has no columns");
    }
    let names = Vec::from_iter(schema.fields().iter().map(|field| field.name().clone()));
    let fields = schema
        .fields()
        .iter()
        .zip(unquoted(&names))
        .map(|(field, name)| {
            let data_type = steps(field.data_type()).pop();
            Field::new(
                name,
                data_type.unwrap_or_else(|| field.data_type().clone()),
                true,
            )
        });
    let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
    let batches = batches.iter().map(|batch| {
        let columns = batch.columns().iter().zip(schema.fields()).map(converted);
        Ok(RecordBatch::try_new(
            Arc::clone(&schema),
            columns.collect::<Result<_>>()?,
        )?)
    });
    let batches = batches.collect::<Result<_>>()?;
    Ok(MemTable::try_new(schema, vec![batches])?)
}
