//! Keeping only the end of a recording: the chunks of its last seconds, and the state that those need.

use super::{
    chunk::{Chunk, widest},
    data::Data,
    forget::forget_state,
    metadata::Metadata,
    walk::Survey,
};
use crate::{
    error::{Result, fail},
    format::{record::Record, sample::Field, uapi::*},
};

impl Survey {
    /// The first time within the last `window` nanoseconds. `None` if those hold the whole recording.
    pub(crate) fn window_start(&self, window: u64) -> Result<Option<u64>> {
        let has_samples = || self.chunks.iter().any(|chunk| !chunk.samples.is_empty());
        if self.sample_span.is_none() && has_samples() {
            fail!("its samples have no time, which a window needs; record with -T");
        }
        let last_record = self
            .chunks
            .iter()
            .filter_map(Chunk::span)
            .reduce(widest)
            .map(|span| span.1);
        let Some((first, last)) = self.sample_span else {
            // The first chunks may be gone, so nothing tells when a recording without samples began.
            return Ok(last_record.and_then(|last| Some(last.checked_sub(window)? + 1)));
        };
        // While samples pause, other records must not pile up.
        let end = last.max(last_record.unwrap_or(0).saturating_sub(window));
        Ok(end
            .checked_sub(window)
            .filter(|&before| before >= first)
            .map(|before| before + 1))
    }

    /// Drops the first chunks, as long as they end before `start`. A counter's readings are in file order, so its last
    /// dropped one is then the one before its first that is kept.
    pub(crate) fn drop_chunks_before(&mut self, start: u64, data: &Data, metadata: &Metadata) {
        let is_old = |chunk: &&Chunk| chunk.span().is_none_or(|(_, last)| last < start);
        let dropped = self
            .chunks
            .drain(..self.chunks.iter().take_while(is_old).count());
        let layouts = &metadata.layouts;
        let reads_counters = layouts.all().iter().any(|layout| layout.has(Field::Read));
        for chunk in dropped.filter(|chunk| reads_counters && !chunk.is_of_trace()) {
            let records = chunk.records(
                &data.segments[usize::from(chunk.segment)].bytes,
                metadata.endian,
            );
            let samples = records.filter(|(_, record)| record.kind == PERF_RECORD_SAMPLE);
            for (event, sample) in samples.filter_map(|(_, record)| layouts.sample(record)) {
                self.counters.extend(layouts.counters(event, sample));
            }
            data.touch(chunk.range.len());
        }
    }

    /// Drops all that no row from `start` on needs.
    pub(crate) fn forget_before(&mut self, start: u64, data: &Data, metadata: &Metadata) {
        self.drop_chunks_before(start, data, metadata);
        let first = self
            .chunks
            .first()
            .map_or(u64::MAX, |chunk| data.position_of(chunk));
        let is_of_trace =
            |record: Record| [PERF_RECORD_AUX, PERF_RECORD_AUXTRACE].contains(&record.kind);
        self.kept.retain(|kept| {
            kept.position >= first || !kept.record(metadata.endian).is_some_and(is_of_trace)
        });
        // Without their times, nothing tells which records are past.
        if metadata.is_timed {
            forget_state(self, metadata, start);
        }
    }
}
