//! A statement's result, as it is computed.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{RecordBatch, RecordBatchOptions},
        datatypes::{DataType, Schema, SchemaRef},
    },
    execution::SendableRecordBatchStream,
};
use futures::{
    StreamExt,
    stream::{AbortHandle, Abortable},
};
use perf_recording::progress::Progress;

use crate::{
    error::Result,
    sql::{
        dialect::names::sources::Sources,
        text::{diagnose::Fault, script::Statement},
    },
    subject::Subject,
    units,
};

/// The rows of a statement. The work goes on only while they are read, and ends when they are dropped.
///
/// They do not borrow their session, so several results can be read at once, on any threads.
pub struct Rows {
    /// `None` once the rows are cancelled, and for a statement that gives none.
    stream: Option<Abortable<SendableRecordBatchStream>>,
    schema: SchemaRef,
    canceller: Canceller,
    statement: Statement,
    pub(crate) sources: Sources,
    pub(crate) notes: Vec<String>,
    /// Whether an error came from the statement, as opposed to from whatever took its rows.
    pub(crate) has_failed: bool,
}

/// Stops one statement from any thread. Its [`Rows`] then give an error of the kind [`Cancelled`](crate::ErrorKind::Cancelled).
#[derive(Debug, Clone)]
pub struct Canceller {
    progress: Arc<Progress>,
    stream: AbortHandle,
}

impl Canceller {
    /// Stops the statement. Others go on.
    pub fn cancel(&self) {
        self.progress.cancel();
        self.stream.abort();
    }
}

impl Rows {
    pub(crate) fn new(
        stream: Option<SendableRecordBatchStream>,
        statement: Statement,
        (sources, subject): (Sources, Subject),
        notes: Vec<String>,
        progress: Arc<Progress>,
    ) -> Self {
        let planned = stream.as_ref().map(|stream| stream.schema());
        let fields = planned.iter().flat_map(|schema| schema.fields());
        let fields = fields.map(|field| {
            let kind = field.data_type();
            let is_number = kind.is_numeric()
                || matches!(kind, DataType::List(item) if item.data_type().is_numeric());
            let unit = sources.units.get(field.name()).filter(|_| is_number);
            units::with_unit((**field).clone(), unit.copied()).with_nullable(true)
        });
        let schema = Arc::new(Schema::new_with_metadata(
            Vec::from_iter(fields),
            subject.into_metadata(),
        ));
        let (handle, registration) = AbortHandle::new_pair();
        let stream = stream.map(|stream| Abortable::new(stream, registration));
        Self {
            stream,
            schema,
            canceller: Canceller {
                progress,
                stream: handle,
            },
            statement,
            sources,
            notes,
            has_failed: false,
        }
    }

    /// The columns. A length of time has [`UNIT_KEY`](crate::UNIT_KEY) in its metadata.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// What a user should know about the statement, such as a choice that was made for them.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// A handle that stops this statement.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// The next batch, or `None` after the last.
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let batch = match &mut self.stream {
            Some(stream) => stream.next().await.transpose(),
            None => Ok(None),
        };
        if let Err(cancelled) = self.canceller.progress.check() {
            self.stream = None;
            return Err(cancelled.into());
        }
        self.has_failed |= batch.is_err();
        let Some(batch) = batch.map_err(|error| Fault::from(error).explain(&self.statement))?
        else {
            return Ok(None);
        };
        let options = RecordBatchOptions::new()
            .with_row_count(Some(batch.num_rows()))
            .with_match_field_names(false);
        Ok(Some(RecordBatch::try_new_with_options(
            self.schema(),
            batch.into_parts().1,
            &options,
        )?))
    }

    /// All batches. The first is empty, so that there is a schema even without rows.
    pub async fn collect(mut self) -> Result<Vec<RecordBatch>> {
        let mut batches = vec![RecordBatch::new_empty(self.schema())];
        while let Some(batch) = self.next().await? {
            batches.push(batch);
        }
        Ok(batches)
    }
}
