//! Rows in time order, from the measured time ranges of the chunks.
//!
//! Chunks are read in order of their least time. No unread row can come before the next chunk's least time,
//! so every row before it is ready. Only chunks that overlap are in memory at once.

use std::ops::RangeInclusive;

use super::{
    Recording,
    row::{Row, Selection},
};
use crate::{
    error::Result, format::uapi::PERF_RECORD_LOST_SAMPLES, open::chunk::Chunk, progress::Progress,
};

const BATCH_ROWS: usize = 8192;
const PREFETCH_LEAD: usize = 16;

/// Where rows without a time go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Untimed {
    Last,
    /// Start-up records first, and closing ones last.
    ByRole,
}

/// Rows that all come after the batch before.
pub struct RowBatch {
    rows: Vec<Row>,
    is_sorted: bool,
}

fn key(row: &Row) -> (u64, u64) {
    (row.stamp, row.position)
}

impl RowBatch {
    pub fn in_file_order(rows: Vec<Row>) -> Self {
        Self {
            rows,
            is_sorted: true,
        }
    }

    /// Sorting is left to the caller, so that it can happen on another thread.
    pub fn sorted(mut self) -> Vec<Row> {
        if !self.is_sorted {
            self.rows.sort_by_key(key);
        }
        self.rows
    }
}

/// Whether a row without a time was written when recording ended.
pub fn is_closing(recording: &Recording, row: &Row) -> bool {
    let is_total = || {
        row.is_sample
            || recording
                .record(row)
                .is_some_and(|record| record.kind == PERF_RECORD_LOST_SAMPLES)
    };
    recording.record_span.is_some() && is_total()
}

/// The selected rows by time. Equal times keep file order.
pub fn in_time_order<'a>(
    recording: &'a Recording,
    progress: &'a Progress,
    selection: &'a Selection,
    untimed: Untimed,
) -> impl Iterator<Item = RowBatch> + Send + 'a {
    let without_time = move |is_last: bool| {
        let belongs = move |row: &Row| {
            row.time().is_none()
                && is_last == (untimed == Untimed::Last || is_closing(recording, row))
        };
        let chunks = recording
            .chunks
            .iter()
            .filter(move |chunk| chunk.untimed.intersects(selection.kinds));
        chunks
            .filter(move |chunk| {
                (is_last || untimed == Untimed::ByRole) && selection.may_match(chunk)
            })
            .map(move |chunk| {
                RowBatch::in_file_order(
                    recording
                        .rows(chunk, selection)
                        .into_iter()
                        .filter(belongs)
                        .collect(),
                )
            })
    };
    without_time(false)
        .chain(merged(recording, progress, selection))
        .chain(without_time(true))
}

fn merged<'a>(
    recording: &'a Recording,
    progress: &'a Progress,
    selection: &'a Selection,
) -> impl Iterator<Item = RowBatch> + Send + 'a {
    let least =
        |chunk: &'a Chunk| Some(((chunk.span()?.0, recording.data.position_of(chunk)), chunk));
    let mut chunks: Vec<_> = recording
        .chunks
        .iter()
        .filter(|chunk| selection.may_match(chunk))
        .filter_map(least)
        .collect();
    chunks.sort_unstable_by_key(|(least, _)| *least);
    progress.expect(chunks.iter().map(|(_, chunk)| chunk.byte_count()).sum());
    let mut chunks = chunks.into_iter().peekable();
    // Each run is a chunk's sorted rows, and how many of them have been handed out.
    let mut runs: Vec<(Vec<Row>, usize)> = Vec::new();
    std::iter::from_fn(move || {
        loop {
            let horizon = chunks
                .peek()
                .map_or((u64::MAX, u64::MAX), |(least, _)| *least);
            // Bound the batch where many long runs overlap.
            let share = (4 * BATCH_ROWS / runs.len().max(1)).max(64);
            let horizon = runs
                .iter()
                .filter_map(|(rows, taken)| rows.get(taken + share))
                .map(key)
                .fold(horizon, Ord::min);
            let ready_in = |run: &[Row]| run.partition_point(|row| key(row) < horizon);
            let count = runs
                .iter()
                .map(|(run, taken)| ready_in(&run[*taken..]))
                .sum();
            let (mut rows, mut sources) = (Vec::new(), 0);
            runs.retain_mut(|(run, taken)| {
                let ready = ready_in(&run[*taken..]);
                if ready == run.len() && ready == count {
                    rows = std::mem::take(run);
                } else {
                    rows.reserve_exact(count - rows.len());
                    rows.extend_from_slice(&run[*taken..][..ready]);
                }
                sources += usize::from(ready > 0);
                *taken += ready;
                *taken < run.len()
            });
            if !rows.is_empty() {
                return Some(RowBatch {
                    rows,
                    is_sorted: sources == 1,
                });
            }
            let (_, chunk) = chunks.next()?;
            let mut run = recording.rows(chunk, selection);
            if chunk.untimed.intersects(selection.kinds) {
                run.retain(|row| row.time().is_some());
            }
            run.sort_by_key(|row| row.stamp);
            runs.push((run, 0));
            if progress.advance(chunk.byte_count()).is_err() {
                // The caller sees the cancellation when it handles this batch.
                return Some(RowBatch::in_file_order(Vec::new()));
            }
        }
    })
}

/// All time, cut into stretches with about as many of the selected rows. Rows without a time leave it in one piece.
pub fn stretches(recording: &Recording, selection: &Selection) -> Vec<RangeInclusive<u64>> {
    const FEWEST_CHUNKS: usize = 8;
    let chunks = || {
        recording
            .chunks
            .iter()
            .filter(|chunk| selection.may_match(chunk))
    };
    let mut spans: Vec<_> = chunks().filter_map(Chunk::span).collect();
    if chunks().any(|chunk| chunk.untimed.intersects(selection.kinds)) {
        spans.clear();
    }
    spans.sort_unstable();
    let cuts_for = |step: usize| {
        let mut cuts: Vec<_> = spans
            .iter()
            .step_by(step)
            .skip(1)
            .map(|span| span.0)
            .collect();
        cuts.dedup();
        cuts
    };
    // A chunk that reaches over a cut is read on both sides.
    let is_cheap = |cuts: &Vec<u64>| {
        let cuts_up_to = |time| cuts.partition_point(|&cut| cut <= time);
        let extra: usize = spans
            .iter()
            .map(|&(first, last)| cuts_up_to(last) - cuts_up_to(first))
            .sum();
        8 * extra <= spans.len()
    };
    let steps = std::iter::successors(Some(FEWEST_CHUNKS), |step| step.checked_mul(2));
    let cuts = steps.map(cuts_for).find(is_cheap).unwrap_or_default();
    // No time is 0.
    let ends = cuts.iter().map(|cut| cut - 1).chain([u64::MAX]);
    [0].iter()
        .chain(&cuts)
        .zip(ends)
        .map(|(&start, end)| start..=end)
        .collect()
}

/// Calls `visit` on each selected row in time order, start-up records first.
pub fn replay(
    recording: &Recording,
    progress: &Progress,
    selection: &Selection,
    mut visit: impl FnMut(&Row) -> Result<()>,
) -> Result<()> {
    std::thread::scope(|scope| {
        let (sender, batches) = std::sync::mpsc::sync_channel(2);
        scope.spawn(move || {
            in_time_order(recording, progress, selection, Untimed::ByRole)
                .try_for_each(|batch| sender.send(batch).ok())
        });
        batches.into_iter().try_for_each(|batch| {
            progress.check()?;
            visit_prefetched(recording, &batch.sorted(), &mut visit)
        })
    })
}

/// For rows whose records were read too long ago, or by another thread, to be in the cache.
#[inline(always)]
pub(crate) fn visit_prefetched(
    recording: &Recording,
    rows: &[Row],
    mut visit: impl FnMut(&Row) -> Result<()>,
) -> Result<()> {
    rows.iter().enumerate().try_for_each(|(index, row)| {
        rows.get(index + PREFETCH_LEAD)
            .inspect(|later| recording.prefetch(later));
        visit(row)
    })
}
