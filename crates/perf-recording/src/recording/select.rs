//! From the records of a chunk to rows.

use super::{
    Recording,
    row::{NO_EVENT, Row, Selection},
};
use crate::{
    format::{
        bytes::prefetch_after,
        record::{CpuMode, Kinds, Record},
        sample::Field,
        uapi::PERF_RECORD_SAMPLE,
    },
    open::{
        chunk::{Chunk, Content},
        moment::stamp_of,
    },
};

impl Selection {
    /// Whether all its rows are samples of one event.
    pub fn has_one_event(&self, recording: &Recording) -> bool {
        let events = (0..).zip(&recording.metadata.events);
        let sampled = events.filter(|(index, event)| event.samples > 0 && self.wants_event(*index));
        self.by_member && self.kinds == Kinds::of(&[PERF_RECORD_SAMPLE]) && sampled.count() == 1
    }
}

impl Recording {
    /// The selected rows of `chunk`, in file order.
    pub fn rows(&self, chunk: &Chunk, selection: &Selection) -> Vec<Row> {
        self.row_batches(chunk, selection, usize::MAX)
            .next()
            .unwrap_or_default()
    }

    /// The same, from at most `size` records at a time.
    pub fn row_batches(
        &self,
        chunk: &Chunk,
        selection: &Selection,
        size: usize,
    ) -> impl Iterator<Item = Vec<Row>> {
        let (mut next, size) = (
            chunk.range.start,
            size.min(chunk.record_count as usize).max(1),
        );
        let mut content = chunk.content;
        self.data.touch(chunk.range.len());
        (0..(chunk.record_count as usize).div_ceil(size)).map(move |_| {
            let mut rows = match &mut content {
                Content::Records => self.selected(chunk, &mut next, size, selection),
                Content::Trace(part) => self.traced(chunk, part, &mut next, size, selection),
            };
            if let Some(start) = self.window_start.filter(|&start| !chunk.lies_after(start)) {
                rows.retain(|row| row.time().is_some_and(|time| time >= start));
            }
            rows
        })
    }

    /// The rows of `count` records from the offset `next` on, which it moves past them.
    fn selected(
        &self,
        chunk: &Chunk,
        next: &mut usize,
        count: usize,
        selection: &Selection,
    ) -> Vec<Row> {
        let segment = &self.data.segments[usize::from(chunk.segment)];
        let (bytes, metadata) = (&segment.bytes[..chunk.range.end], &self.metadata);
        let wants_samples = selection.kinds.contains(PERF_RECORD_SAMPLE);
        let has_off_cpu = metadata.has_off_cpu;
        let (mut rows, mut at) = (Vec::with_capacity(count), *next);
        for _ in 0..count {
            let position = segment.base + at as u64;
            if let Some(sample) = metadata.layouts.usual_sample(bytes, at)
                && usize::from(sample.size) <= bytes.len() - at
                && !has_off_cpu
            {
                prefetch_after(bytes, at, sample.size.into());
                if wants_samples && selection.wants_event(sample.event) {
                    rows.push(Row::of_usual(position, chunk.segment, sample));
                }
                at += usize::from(sample.size);
            } else if let Some(record) = Record::at(bytes, at, metadata.endian) {
                prefetch_after(bytes, at, record.bytes.len());
                if selection.kinds.contains(record.kind) {
                    self.push_rows(position, chunk.segment, record, selection, &mut rows);
                }
                at = at.saturating_add(record.stride());
            }
        }
        *next = at;
        rows
    }

    #[inline(never)]
    fn push_rows(
        &self,
        position: u64,
        segment: u16,
        record: Record,
        selection: &Selection,
        rows: &mut Vec<Row>,
    ) {
        let layouts = &self.metadata.layouts;
        let row = |stamp, event| Row::new(position, segment, record, stamp, event);
        if record.kind != PERF_RECORD_SAMPLE {
            let trailer = layouts.trailer(record);
            let event = trailer.event.map_or(NO_EVENT, |event| event as u16);
            rows.push(row(stamp_of(record, &trailer), event));
        } else if let Some((event, sample)) = layouts.sample(record) {
            let is_off_cpu = self.metadata.events[event as usize].is_off_cpu;
            let has_members = selection.by_member && sample.layout.has(Field::Read);
            let (stamp, task) = (sample.word(Field::Time).unwrap_or(0), sample.task());
            let row = || row(stamp, event as u16).of_task(task, record.mode(), is_off_cpu);
            if is_off_cpu || has_members {
                self.push_unusual(row(), has_members, selection, rows);
            } else if selection.wants_event(event as u16) {
                rows.push(row());
            }
        }
    }

    /// Adds the rows of an off-CPU sample or of a leader's. With this apart, a plain row is built in registers.
    #[inline(never)]
    fn push_unusual(
        &self,
        mut row: Row,
        has_members: bool,
        selection: &Selection,
        rows: &mut Vec<Row>,
    ) {
        if let Some(blocked) = self.off_cpu(&row) {
            (row.task, row.mode) = (Some((blocked.pid, blocked.tid)), Some(CpuMode::User));
        }
        if has_members {
            let members = self.deltas.members(row);
            rows.extend(members.filter(|member| selection.wants_event(member.event)));
        } else if selection.wants_event(row.event) {
            rows.push(row);
        }
    }
}
