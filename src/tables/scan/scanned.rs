//! The one scan behind every table of records: choose chunks, filter rows, then build the columns.
//!
//! It keeps these invariants:
//!
//! - The rows do not depend on the number of threads, on the size of chunks, or on how much is grouped.
//! - Filters are applied exactly. Skipping a chunk by its times, events or record types only saves work.
//! - Rows with equal keys have equal values in each column that declares the key, so any one may stand for the rest.
//! - A resolver's ids, which rows and groups hold, become invalid when it makes room. All groups are passed on before,
//!   except those in a pool, which hold no such ids.
//! - Every chunk emits a batch, if only an empty one, so that the scan learns when nobody listens any more.

use perf_recording::{
    format::record::{Kinds, kind_name},
    open::chunk::Chunk,
    recording::{
        Recording,
        order::{RowBatch, in_time_order},
        row::{Row, Selection},
    },
    resolve::resolver::Resolver,
};

use super::{pipeline, row_source::RowSource, worker::Worker};
use crate::{
    error::Result,
    tables::schema::{
        column::Column,
        job::{Job, ScanMode},
        key::Key,
        table::{Emit, Label, RowCount, Table, TableReader},
    },
};

/// A recording of fewer chunks is read by one thread, which then names each address once.
const MIN_CHUNKS_FOR_THREADS: usize = 4;

struct Scanned {
    columns: Vec<Column<Row>>,
    rows: RowSource,
}

impl Table {
    pub(crate) fn scanned(
        name: impl Into<String>,
        doc: impl Into<String>,
        rows: RowSource,
        columns: Vec<Column<Row>>,
    ) -> Self {
        Self::new(name, doc, columns, |columns| Scanned { columns, rows })
    }
}

impl Scanned {
    /// The table's records, less those that the filters on event, type and time rule out.
    fn selection(&self, job: &Job, recording: &Recording) -> Result<Selection> {
        let mut selection = (self.rows.select)(recording);
        selection.times = job.times(recording.sample_span.map_or(0, |span| span.0));
        let is_own = |name: &str, key| {
            self.columns
                .iter()
                .any(|column| column.info.name == name && column.info.key == key)
        };
        if is_own("event", Key::Event) {
            let admitted = job.admitted(
                "event",
                recording
                    .metadata
                    .events
                    .iter()
                    .map(|event| Some(&*event.name)),
            )?;
            let wanted = |event: usize| {
                admitted[event] && selection.events.as_ref().is_none_or(|wanted| wanted[event])
            };
            selection.events = Some((0..admitted.len()).map(wanted).collect());
        }
        if is_own("type", Key::Kind) {
            let admitted = job.admitted("type", (0..128).map(kind_name))?;
            let refused = (0..128)
                .filter(|&number| kind_name(number).is_some() && !admitted[number as usize]);
            selection.kinds = refused.fold(selection.kinds, Kinds::without);
        }
        Ok(selection)
    }
}

impl TableReader for Scanned {
    fn read(&self, job: &Job, label: Label, recording: &Recording, emit: Emit) -> Result<()> {
        let (selection, progress) = (self.selection(job, recording)?, &*job.progress);
        let new_worker = || {
            Worker::new(
                &self.columns,
                self.rows.items,
                job,
                &selection,
                Resolver::new(recording, label.name, label.slot),
            )
        };
        let chunks: Vec<&Chunk> = recording
            .chunks
            .iter()
            .filter(|chunk| selection.may_match(chunk))
            .collect();
        let is_divided = chunks.len() >= MIN_CHUNKS_FOR_THREADS;
        let is_brief = job.filters.is_empty() && job.limit.is_some_and(|limit| limit <= 8192);
        let threads = if is_divided && !is_brief {
            job.threads
        } else {
            1
        };
        if job.mode == ScanMode::TimeOrder {
            let batches = in_time_order(recording, progress, &selection, self.rows.untimed);
            return pipeline::in_order(
                threads,
                batches,
                new_worker,
                |worker, rows: RowBatch, emit| worker.add(rows.sorted(), emit),
                emit,
            );
        }
        let mut pieces = label.slot as usize..;
        let mut own = chunks.clone();
        own.retain(|_| {
            job.owns(if is_divided {
                pieces.next().unwrap_or(0)
            } else {
                pieces.start
            })
        });
        progress.expect(own.iter().map(|chunk| chunk.byte_count()).sum());
        let batch_size = match job.mode {
            ScanMode::Grouped { .. } => Chunk::RECORDS_IN_CACHE,
            _ => usize::MAX,
        };
        let process = |worker: &mut Worker, chunk: &Chunk, emit: Emit| {
            for rows in recording.row_batches(chunk, &selection, batch_size) {
                worker.add(rows, emit)?;
            }
            Ok(progress.advance(chunk.byte_count())?)
        };
        if job.mode == ScanMode::FileOrder {
            return pipeline::in_order(threads, own.into_iter(), new_worker, process, emit);
        }
        let mut worker = new_worker();
        let run = job
            .claims
            .as_ref()
            .filter(|_| is_divided)
            .map(|claims| claims.begin(label.slot, job.share.0));
        run.iter().for_each(|run| worker.join_pool(run));
        let take = |chunk| process(&mut worker, chunk, emit);
        match run {
            Some(run) => run
                .pieces()
                .map_while(|piece| chunks.get(piece).copied())
                .try_for_each(take)?,
            None => own.into_iter().try_for_each(take)?,
        }
        worker.flush(emit)
    }

    fn row_count(&self, recording: &Recording) -> RowCount {
        const USUAL_ITEMS: u64 = 16;
        let selection = (self.rows.select)(recording);
        let records = || {
            recording
                .chunks
                .iter()
                .filter(|chunk| selection.by_member || !chunk.is_of_trace())
                .map(|chunk| u64::from(chunk.record_count))
                .sum()
        };
        let samples = |wanted: &[bool]| {
            recording
                .metadata
                .events
                .iter()
                .zip(wanted)
                .filter(|pair| *pair.1)
                .map(|pair| pair.0.samples)
                .sum()
        };
        match (&selection.events, self.rows.items) {
            (Some(wanted), None)
                if selection.only_accesses && recording.chunks.iter().any(Chunk::is_of_trace) =>
            {
                RowCount::About(samples(wanted))
            }
            (Some(wanted), None) => RowCount::Exact(samples(wanted)),
            (Some(wanted), Some(_)) if samples(wanted) == 0 => RowCount::Exact(0),
            (Some(wanted), Some(_)) => RowCount::About(samples(wanted) * USUAL_ITEMS),
            (None, _) if selection.kinds == Kinds::ALL && recording.window_start.is_none() => {
                RowCount::Exact(records())
            }
            (None, _)
                if recording
                    .chunks
                    .iter()
                    .any(|chunk| selection.may_match(chunk)) =>
            {
                RowCount::About(records())
            }
            (None, _) => RowCount::Exact(0),
        }
    }

    fn is_scanned(&self) -> bool {
        true
    }
}
