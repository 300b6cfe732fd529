//! The places where records were lost, for those who must not pair events across one.
//!
//! The kernel writes a LOST record ahead of the first record that fits again, but stamps it a little later.

use std::{iter::Peekable, vec};

use crate::{
    format::{
        compression::COMPRESSED_KINDS,
        record::Kinds,
        sample::Field,
        uapi::{PERF_RECORD_LOST, PERF_RECORD_SAMPLE},
    },
    recording::{Recording, row::Row},
};

/// Its time and position, and its CPU.
type Gap = ((u64, u64), Option<u32>);

pub(crate) struct Gaps(Peekable<vec::IntoIter<Gap>>);

impl Gaps {
    /// The CPU of the next gap, if it lies before `row`. Rows must come in time order.
    #[inline]
    pub fn next_before(&mut self, row: &Row) -> Option<Option<u32>> {
        self.0
            .next_if(|(place, _)| *place < (row.stamp, row.position))
            .map(|(_, cpu)| cpu)
    }

    pub fn has_more(&mut self) -> bool {
        self.0.peek().is_some()
    }
}

pub(crate) fn gaps(recording: &Recording) -> Gaps {
    let gap = |row: Row| {
        Some((
            (resumed(recording, &row)?, row.position),
            recording.cpu(&row),
        ))
    };
    let mut gaps: Vec<_> = recording
        .rows_of(Kinds::of(&[PERF_RECORD_LOST]))
        .filter_map(gap)
        .collect();
    gaps.sort_unstable();
    Gaps(gaps.into_iter().peekable())
}

/// For a LOST record, the time of the first record after the loss.
pub fn resumed(recording: &Recording, lost: &Row) -> Option<u64> {
    /// A record may be spread over a few compressed ones.
    const MAX_SKIPPED: usize = 4;
    let (own, layouts) = (lost.time()?, &recording.metadata.layouts);
    let mut later = recording.records_after(lost).take(MAX_SKIPPED);
    let next = later
        .find(|record| !COMPRESSED_KINDS.contains(record.kind))
        .and_then(|record| match record.kind {
            PERF_RECORD_SAMPLE => layouts
                .sample(record)
                .and_then(|(_, sample)| Some((sample.word(Field::Time)?, sample.cpu()))),
            _ => Some(layouts.trailer(record)).map(|trailer| (trailer.time, trailer.cpu)),
        });
    let is_of_buffer = |&(time, cpu): &(u64, Option<u32>)| {
        time != 0 && (cpu.is_none() || cpu == recording.cpu(lost))
    };
    Some(
        next.filter(is_of_buffer)
            .map_or(own, |(time, _)| time.min(own)),
    )
}
