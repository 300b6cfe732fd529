//! The places where records were lost, for those who must not pair events across one.
//!
//! The kernel writes a LOST record ahead of the first record that fits again, but stamps it a little later.

use std::{iter::Peekable, ops::Range, vec};

use foldhash::HashMap;

use crate::{
    format::{
        compression::COMPRESSED_KINDS,
        record::Kinds,
        sample::Field,
        uapi::{PERF_RECORD_FINISHED_ROUND, PERF_RECORD_LOST, PERF_RECORD_SAMPLE},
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

/// The spans of time in which some buffer may have been full. The others go on meanwhile, so records do lie inside.
#[derive(Clone, Copy, Default)]
pub(crate) struct Hidden<'a>(&'a [Range<u64>]);

impl<'a> Hidden<'a> {
    pub fn of(recording: &'a Recording) -> Self {
        Self(recording.hidden.get_or_init(|| Self::find(recording)))
    }

    fn find(recording: &Recording) -> Vec<Range<u64>> {
        let Some(last) = recording.rows_of(Kinds::of(&[PERF_RECORD_LOST])).last() else {
            return Vec::new();
        };
        // By CPU, the time of its buffer's latest record. For the last two rounds, that of their earliest.
        let (mut latest, mut rounds) = (HashMap::<u32, u64>::default(), [u64::MAX; 2]);
        let mut spans = Vec::new();
        for row in recording
            .rows_of(Kinds::ALL)
            .filter(|row| !recording.is_traced(row))
            .take_while(|row| row.position <= last.position)
        {
            let cpu = recording.cpu(&row);
            match (recording.record(&row).map(|record| record.kind), row.time()) {
                (Some(PERF_RECORD_FINISHED_ROUND), _) => rounds = [rounds[1], u64::MAX],
                (Some(PERF_RECORD_LOST), _) => {
                    // Where records do not tell their buffer, it is taken to be one that perf emptied in the round before.
                    let start = cpu.map_or(rounds[0].min(rounds[1]), |cpu| {
                        latest.get(&cpu).copied().unwrap_or(0)
                    });
                    spans.extend(
                        resumed(recording, &row).map(|end| start.min(end.saturating_sub(1))..end),
                    );
                }
                (_, Some(time)) => {
                    latest.extend(cpu.map(|cpu| (cpu, time)));
                    rounds[1] = rounds[1].min(time);
                }
                _ => {}
            }
        }
        spans.sort_unstable_by_key(|span| span.start);
        spans.dedup_by(|later, earlier| {
            let overlaps = later.start < earlier.end;
            if overlaps {
                earlier.end = earlier.end.max(later.end);
            }
            overlaps
        });
        spans
    }

    pub fn spans(&self) -> &[Range<u64>] {
        self.0
    }

    /// The first moment between two times at which records may be missing.
    #[inline]
    pub fn first_between(&self, start: u64, end: u64) -> Option<u64> {
        let span = self
            .0
            .get(self.0.partition_point(|span| span.end <= start))?;
        (span.start < end).then_some(span.start.max(start))
    }

    /// Whether nothing can be missing between two rows.
    #[inline]
    pub fn spares(&self, first: &Row, last: &Row) -> bool {
        self.first_between(first.stamp, last.stamp).is_none()
    }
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
