//! The output of EXPLAIN with a row for each line, since a table would spell its line breaks out.

use std::sync::Arc;

use datafusion::{
    arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray},
    execution::SendableRecordBatchStream,
    physical_plan::stream::RecordBatchStreamAdapter,
};
use futures::StreamExt;

pub fn by_line(plans: SendableRecordBatchStream) -> SendableRecordBatchStream {
    let schema = plans.schema();
    let split = plans.map(|plans| {
        let plans = plans?;
        let [kinds, texts] =
            [0, 1].map(|column| plans.column(column).as_string::<i32>().iter().flatten());
        let (kinds, lines): (Vec<_>, Vec<_>) = kinds
            .zip(texts)
            .flat_map(|(kind, text)| text.lines().map(move |line| (kind, line)))
            .unzip();
        let columns = [kinds, lines].map(|texts| Arc::new(StringArray::from(texts)) as ArrayRef);
        Ok(RecordBatch::try_new(plans.schema(), columns.into())?)
    });
    Box::pin(RecordBatchStreamAdapter::new(schema, split))
}
