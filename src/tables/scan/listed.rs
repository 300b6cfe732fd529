//! Tables whose rows one function lists, from the state of a recording or by pairing its records.

use perf_recording::{
    analysis::sampled::Wanted, progress::Progress, recording::Recording,
    resolve::resolver::Resolver,
};

use super::grouping::retain;
use crate::{
    error::{Error, Result},
    tables::schema::{
        column::Column,
        job::{Job, batch},
        table::{Emit, Label, RowCount, Table, TableReader},
    },
};

/// So many rows stay in the cache while each of their columns is built.
const BATCH_ROWS: usize = 2048;

/// How listing a table's rows ends.
pub type Listing = perf_recording::error::Result<()>;
pub type Take<'a, T> = &'a mut dyn FnMut(T) -> Listing;
/// Gives the rows in batches, of which only the last is not full.
type List<T> = Box<dyn Fn(&Recording, &Progress, Wanted, Take<Vec<T>>) -> Listing + Send + Sync>;

/// Gathers rows into batches.
pub struct Batcher<'a, T> {
    rows: Vec<T>,
    emit: Take<'a, Vec<T>>,
}

impl<T> Batcher<'_, T> {
    #[inline(always)]
    pub fn push(&mut self, row: T) -> Listing {
        self.rows.push(row);
        if self.rows.len() < BATCH_ROWS {
            return Ok(());
        }
        (self.emit)(std::mem::replace(
            &mut self.rows,
            Vec::with_capacity(BATCH_ROWS),
        ))
    }
}

pub(super) fn with_batcher<T>(
    list: impl FnOnce(&mut Batcher<T>) -> Listing,
    emit: Take<Vec<T>>,
) -> Listing {
    let mut batcher = Batcher {
        rows: Vec::new(),
        emit,
    };
    list(&mut batcher)?;
    (batcher.emit)(batcher.rows)
}

fn in_batches<T>(list: impl FnOnce(Take<T>) -> Listing, emit: Take<Vec<T>>) -> Listing {
    with_batcher(|batcher| list(&mut |row| batcher.push(row)), emit)
}

/// The same from another thread, so that pairing records goes on while columns are built.
fn in_batches_ahead<T: Send>(
    list: impl FnOnce(Take<T>) -> Listing + Send,
    emit: Take<Vec<T>>,
) -> Listing {
    std::thread::scope(|scope| {
        let (sender, batches) = std::sync::mpsc::sync_channel(4);
        scope.spawn(move || {
            let mut send = |rows| {
                sender
                    .send(Ok(rows))
                    .map_err(|_| Error::limit_reached().into())
            };
            in_batches(list, &mut send)
                .map_err(|error| sender.send(Err(error)))
                .ok()
        });
        batches.into_iter().try_for_each(|rows| emit(rows?))
    })
}

pub(super) struct Listed<T> {
    columns: Vec<Column<T>>,
    list: List<T>,
    count: Option<fn(&Recording) -> usize>,
}

impl Table {
    pub(crate) fn listed<T: Send + 'static>(
        name: &str,
        doc: &str,
        list: fn(&Recording, &Progress, Take<T>) -> Listing,
        columns: Vec<Column<T>>,
    ) -> Self {
        Self::new(name, doc, columns, |columns| Listed::ahead(columns, list))
    }

    /// A table whose function is told which values a join wants of the column that is marked as looked up.
    pub(crate) fn looked_up<T: 'static>(
        name: &str,
        doc: &str,
        list: fn(&Recording, &Progress, Wanted, Take<T>) -> Listing,
        columns: Vec<Column<T>>,
    ) -> Self {
        Self::new(name, doc, columns, |columns| Listed {
            columns,
            list: Box::new(move |recording, progress, wanted, emit| {
                in_batches(|take| list(recording, progress, wanted, take), emit)
            }),
            count: None,
        })
    }

    /// A table whose rows are the numbers below `count`.
    pub(crate) fn indexed(
        name: &str,
        doc: &str,
        count: fn(&Recording) -> usize,
        columns: Vec<Column<usize>>,
    ) -> Self {
        let list: List<usize> = Box::new(move |recording, _, _, emit| {
            in_batches(|take| (0..count(recording)).try_for_each(take), emit)
        });
        Self::new(name, doc, columns, |columns| Listed {
            columns,
            list,
            count: Some(count),
        })
    }
}

impl<T: Send + 'static> Listed<T> {
    pub(super) fn ahead(
        columns: Vec<Column<T>>,
        list: fn(&Recording, &Progress, Take<T>) -> Listing,
    ) -> Self {
        Self {
            columns,
            list: Box::new(move |recording, progress, _, emit| {
                in_batches_ahead(|take| list(recording, progress, take), emit)
            }),
            count: None,
        }
    }
}

impl<T> Listed<T> {
    pub(super) fn flush(
        &self,
        job: &Job,
        resolver: &mut Resolver,
        mut rows: Vec<T>,
        emit: Emit,
    ) -> Result<()> {
        job.progress.check()?;
        let mut fill = |columns: &[usize], rows: &[T]| {
            columns
                .iter()
                .map(|&column| (self.columns[column].fill)(resolver, rows))
                .collect()
        };
        for filter in &job.filters {
            let passes = filter.passes(fill(&filter.columns, &rows), rows.len())?;
            retain(&mut rows, &passes);
        }
        emit(batch(
            &job.schema,
            fill(&job.projection, &rows),
            rows.len(),
        )?)?;
        resolver.make_room();
        Ok(())
    }
}

impl<T> TableReader for Listed<T> {
    fn read(&self, job: &Job, label: Label, recording: &Recording, emit: Emit) -> Result<()> {
        if !job.owns(label.slot as usize) {
            return Ok(());
        }
        let mut resolver = Resolver::new(recording, label.name, label.slot);
        let looked_up = self.columns.iter().position(|it| it.info.is_looked_up);
        let wanted = looked_up.and_then(|column| job.wanted_ids(column, label.slot));
        let mut flush = |rows| Ok(self.flush(job, &mut resolver, rows, emit)?);
        Ok((self.list)(
            recording,
            &job.progress,
            wanted.as_ref(),
            &mut flush,
        )?)
    }

    fn row_count(&self, recording: &Recording) -> RowCount {
        self.count
            .map_or(RowCount::About(recording.sample_count() / 2 + 1), |count| {
                RowCount::Exact(count(recording) as u64)
            })
    }
}
