//! The one scan behind every table of records: choose chunks, filter rows, then build the columns.

mod builder;
mod worker;

use std::ops::Range;

use self::worker::Worker;
use super::{
    column::Column,
    job::{Job, Mode},
    member::Member,
    pipeline,
    table::{Emit, Reader, RowCount, Table},
};
use crate::{
    error::Result,
    format::record::{Kinds, kind},
    recording::{Batch, Chunk, Recording, Resolver, Row, Selection, Untimed},
};

/// A recording of fewer chunks is read by one thread, which then names each address once.
const FEWEST_DIVIDED: usize = 4;

/// What a table has several of for each sample.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Items {
    Frames,
    Branches,
}

impl Items {
    /// The values that [`Row::item`] takes for one sample.
    fn of(self, resolver: &mut Resolver, row: &Row, with_inlined: bool) -> Range<u32> {
        match self {
            Self::Frames => {
                super::key::stack_of(resolver, row).map_or(0..0, |stack| resolver.frames(stack, with_inlined))
            }
            Self::Branches => {
                0..resolver.recording.sample(row).map_or(0, |sample| sample.branch_count() as u32)
            }
        }
    }
}

/// Which records are a table's rows.
pub struct Rows {
    select: Box<dyn Fn(&Recording) -> Selection + Send + Sync>,
    pub items: Option<Items>,
    pub untimed: Untimed,
}

impl Rows {
    pub fn selected(select: impl Fn(&Recording) -> Selection + Send + Sync + 'static) -> Self {
        Self { select: Box::new(select), items: None, untimed: Untimed::Last }
    }

    /// The samples of the events, by index, that `wants` accepts.
    pub fn samples(wants: impl Fn(&Recording, usize) -> bool + Send + Sync + 'static) -> Self {
        Self::selected(move |recording| {
            let events = (0..recording.metadata.events.len()).map(|event| wants(recording, event));
            Selection { events: Some(events.collect()), ..Selection::samples() }
        })
    }
}

struct Scanned {
    columns: Vec<Column<Row>>,
    rows: Rows,
}

impl Table {
    pub(super) fn scanned(
        name: impl Into<String>,
        doc: impl Into<String>,
        rows: Rows,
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
            self.columns.iter().any(|column| column.info.name == name && column.info.key == key)
        };
        if is_own("event", super::key::Key::Event) {
            let admitted =
                job.admitted("event", recording.metadata.events.iter().map(|event| Some(&*event.name)))?;
            let wanted = |event: usize| {
                admitted[event] && selection.events.as_ref().is_none_or(|wanted| wanted[event])
            };
            selection.events = Some((0..admitted.len()).map(wanted).collect());
        }
        if is_own("type", super::key::Key::Kind) {
            let admitted = job.admitted("type", (0..128).map(kind::name))?;
            let refused =
                (0..128).filter(|&number| kind::name(number).is_some() && !admitted[number as usize]);
            selection.kinds = refused.fold(selection.kinds, Kinds::without);
        }
        Ok(selection)
    }
}

impl Reader for Scanned {
    fn read(&self, job: &Job, member: &Member, recording: &Recording, emit: Emit) -> Result<()> {
        let (selection, progress) = (self.selection(job, recording)?, &recording.environment.progress);
        let new_worker = || Worker::new(self, job, Resolver::new(recording, &member.name, member.slot));
        let mut chunks: Vec<&Chunk> =
            recording.chunks.iter().filter(|chunk| selection.may_match(chunk)).collect();
        let is_divided = chunks.len() >= FEWEST_DIVIDED;
        let is_brief = job.filters.is_empty() && job.limit.is_some_and(|limit| limit <= 8192);
        let threads = if is_divided && !is_brief { job.threads } else { 1 };
        if job.mode == Mode::TimeOrder {
            let batches = recording.in_time_order(&selection, self.rows.untimed);
            return pipeline::in_order(
                threads,
                batches,
                new_worker,
                |worker, rows: Batch, emit| worker.add(rows.sorted(), emit),
                emit,
            );
        }
        let mut pieces = member.slot as usize..;
        chunks.retain(|_| job.owns(if is_divided { pieces.next().unwrap_or(0) } else { pieces.start }));
        progress.expect(chunks.iter().map(|chunk| chunk.byte_count()).sum());
        let process = |worker: &mut Worker, chunk: &Chunk, emit: Emit| {
            worker.add(recording.rows(chunk, &selection), emit)?;
            progress.advance(chunk.byte_count())
        };
        if job.mode == Mode::FileOrder {
            return pipeline::in_order(threads, chunks.into_iter(), new_worker, process, emit);
        }
        let mut worker = new_worker();
        chunks.into_iter().try_for_each(|chunk| process(&mut worker, chunk, emit))?;
        worker.flush(emit)
    }

    fn row_count(&self, recording: &Recording) -> RowCount {
        const USUAL_ITEMS: u64 = 16;
        let selection = (self.rows.select)(recording);
        let records = || recording.chunks.iter().map(|chunk| u64::from(chunk.record_count)).sum();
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
            (Some(wanted), None) => RowCount::Exact(samples(wanted)),
            (Some(wanted), Some(_)) if samples(wanted) == 0 => RowCount::Exact(0),
            (Some(wanted), Some(_)) => RowCount::About(samples(wanted) * USUAL_ITEMS),
            (None, _) if selection.kinds == Kinds::ALL => RowCount::Exact(records()),
            (None, _) if recording.chunks.iter().any(|chunk| selection.may_match(chunk)) => {
                RowCount::About(records())
            }
            (None, _) => RowCount::Exact(0),
        }
    }

    fn is_scanned(&self) -> bool {
        true
    }
}
