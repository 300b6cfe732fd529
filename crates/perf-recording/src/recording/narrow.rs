//! Correcting what the walk counted, where a recording's rows are not its records.

use std::collections::BTreeMap;

use super::{Recording, row::Selection};

impl Recording {
    pub(super) fn count_samples_again(&mut self, chunk: usize) {
        let mut counts = BTreeMap::new();
        for row in self.rows(&self.chunks[chunk], &Selection::samples()) {
            *counts.entry(row.event).or_default() += 1;
        }
        self.chunks[chunk].samples = counts.into_iter().collect();
    }

    /// Leaves out the rows before `start`, and those without a time, which tell of the whole recording.
    pub(super) fn begin_at(&mut self, start: u64) {
        self.window_start = Some(start);
        self.chunks
            .retain(|chunk| chunk.span().is_some_and(|(_, last)| last >= start));
        let mut first_sample = u64::MAX;
        for index in 0..self.chunks.len() {
            if !self.chunks[index].lies_after(start) {
                self.count_samples_again(index);
            }
            let chunk = &self.chunks[index];
            if chunk.span().is_some_and(|(first, _)| first < first_sample) {
                let times = self
                    .rows(chunk, &Selection::samples())
                    .into_iter()
                    .map(|row| row.stamp);
                first_sample = times.fold(first_sample, u64::min);
            }
        }
        self.sample_span = self
            .sample_span
            .map(|(_, last)| (first_sample, last))
            .filter(|(first, last)| first <= last);
        self.record_span = self
            .record_span
            .map(|(first, last)| (first.max(start), last));
    }
}
