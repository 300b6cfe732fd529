//! Rows in time order, from the measured time ranges of the chunks.
//!
//! Chunks are read in order of their least time. No unread row can come before the next chunk's least time,
//! so every row before it is ready. Only chunks that overlap are in memory at once.

use super::{Chunk, Recording, Row, Selection};
use crate::{error::Result, format::record::kind};

const BATCH_ROWS: usize = 8192;

/// Where rows without a time go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Untimed {
    Last,
    /// Start-up records first, and closing ones last.
    ByRole,
}

/// Rows that all come after the batch before.
pub struct Batch {
    rows: Vec<Row>,
    is_sorted: bool,
}

fn key(row: &Row) -> (u64, u64) {
    (row.stamp, row.position)
}

impl Batch {
    pub fn in_file_order(rows: Vec<Row>) -> Self {
        Self { rows, is_sorted: true }
    }

    /// Sorting is left to the caller, so that it can happen on another thread.
    pub fn sorted(mut self) -> Vec<Row> {
        if !self.is_sorted {
            self.rows.sort_by_key(key);
        }
        self.rows
    }
}

impl Recording {
    /// Whether a row without a time was written when recording ended.
    pub fn is_closing(&self, row: &Row) -> bool {
        let is_total =
            || row.is_sample || self.record(row).is_some_and(|record| record.kind == kind::LOST_SAMPLES);
        self.record_span.is_some() && is_total()
    }

    /// The selected rows by time. Equal times keep file order.
    pub fn in_time_order<'a>(
        &'a self,
        selection: &'a Selection,
        untimed: Untimed,
    ) -> impl Iterator<Item = Batch> + Send + 'a {
        let without_time = move |is_last: bool| {
            let belongs = move |row: &Row| {
                row.time().is_none() && is_last == (untimed == Untimed::Last || self.is_closing(row))
            };
            let chunks = self.chunks.iter().filter(move |chunk| chunk.untimed.intersects(selection.kinds));
            chunks
                .filter(move |chunk| (is_last || untimed == Untimed::ByRole) && selection.may_match(chunk))
                .map(move |chunk| {
                    Batch::in_file_order(self.rows(chunk, selection).into_iter().filter(belongs).collect())
                })
        };
        without_time(false).chain(self.merged(selection)).chain(without_time(true))
    }

    fn merged<'a>(&'a self, selection: &'a Selection) -> impl Iterator<Item = Batch> + Send + 'a {
        let least = |chunk: &'a Chunk| {
            let start = self.data.segments[usize::from(chunk.segment)].base + chunk.range.start as u64;
            Some(((chunk.span()?.0, start), chunk))
        };
        let mut chunks: Vec<_> =
            self.chunks.iter().filter(|chunk| selection.may_match(chunk)).filter_map(least).collect();
        chunks.sort_unstable_by_key(|(least, _)| *least);
        let progress = &self.environment.progress;
        progress.expect(chunks.iter().map(|(_, chunk)| chunk.byte_count()).sum());
        let mut chunks = chunks.into_iter().peekable();
        // Each run is a chunk's sorted rows, and how many of them have been handed out.
        let mut runs: Vec<(Vec<Row>, usize)> = Vec::new();
        std::iter::from_fn(move || {
            loop {
                let horizon = chunks.peek().map_or((u64::MAX, u64::MAX), |(least, _)| *least);
                // Bound the batch where many long runs overlap.
                let share = (4 * BATCH_ROWS / runs.len().max(1)).max(64);
                let horizon = runs
                    .iter()
                    .filter_map(|(rows, taken)| rows.get(taken + share))
                    .map(key)
                    .fold(horizon, Ord::min);
                let (mut rows, mut sources) = (Vec::new(), 0);
                runs.retain_mut(|(run, taken)| {
                    let ready = run[*taken..].partition_point(|row| key(row) < horizon);
                    rows.extend_from_slice(&run[*taken..][..ready]);
                    sources += usize::from(ready > 0);
                    *taken += ready;
                    *taken < run.len()
                });
                if !rows.is_empty() {
                    return Some(Batch { rows, is_sorted: sources == 1 });
                }
                let (_, chunk) = chunks.next()?;
                let mut run = self.rows(chunk, selection);
                run.retain(|row| row.time().is_some());
                run.sort_by_key(|row| row.stamp);
                runs.push((run, 0));
                if progress.advance(chunk.byte_count()).is_err() {
                    // The caller sees the cancellation when it handles this batch.
                    return Some(Batch::in_file_order(Vec::new()));
                }
            }
        })
    }

    /// Calls `visit` on each selected row in time order, start-up records first.
    pub fn replay(&self, selection: &Selection, mut visit: impl FnMut(&Row) -> Result<()>) -> Result<()> {
        std::thread::scope(|scope| {
            let (sender, batches) = std::sync::mpsc::sync_channel(2);
            scope.spawn(move || {
                self.in_time_order(selection, Untimed::ByRole).try_for_each(|batch| sender.send(batch).ok())
            });
            batches.into_iter().try_for_each(|batch| {
                self.environment.progress.check()?;
                batch.sorted().iter().try_for_each(&mut visit)
            })
        })
    }
}
