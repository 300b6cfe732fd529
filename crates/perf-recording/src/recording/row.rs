//! A row is a small handle on a record. Fields are read through it only when a column needs them.

use std::ops::RangeInclusive;

use crate::{
    format::{
        record::{CpuMode, Kinds, Record, real_time},
        uapi::PERF_RECORD_SAMPLE,
        usual::UsualSample,
    },
    open::{chunk::Chunk, traces::Decoded},
};

pub(super) const NO_EVENT: u16 = u16::MAX;

/// What of its record a row stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Whole,
    /// The whole sample, whose stack has been found and need not be unwound again.
    WithStack(u32),
    /// The whole sample, with the number of its stack's passage through some functions.
    WithPassage(u32),
    /// One frame of its stack, by the resolver's number for that.
    Frame(u32),
    /// One entry of its branch stack, by depth.
    Branch(u32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum PartKind {
    Whole,
    WithStack,
    WithPassage,
    Frame,
    Branch,
}

#[derive(Debug, Clone, Copy)]
pub struct Row {
    pub position: u64,
    pub(crate) stamp: u64,
    /// A [`Part`], in two fields so that a row stays at 48 bytes.
    part_kind: PartKind,
    part_number: u32,
    pub(crate) event: u16,
    /// The event whose layout the record has. Under leader sampling it is the leader. In a trace it is its stream's layout.
    pub(crate) owner: u16,
    pub(crate) size: u16,
    pub(super) segment: u16,
    /// Which counter of a leader's sample.
    pub(crate) member: u16,
    pub is_sample: bool,
    pub(crate) is_off_cpu: bool,
    /// A sample's pid, tid and mode, which most columns need.
    pub(super) task: Option<(i32, i32)>,
    pub(super) mode: Option<CpuMode>,
}

impl Row {
    #[inline(always)]
    pub(super) fn new(position: u64, segment: u16, record: Record, stamp: u64, event: u16) -> Self {
        Self {
            position,
            stamp,
            part_kind: PartKind::Whole,
            part_number: 0,
            event,
            owner: event,
            size: record.bytes.len() as u16,
            segment,
            member: 0,
            is_sample: record.kind == PERF_RECORD_SAMPLE,
            is_off_cpu: false,
            task: None,
            mode: None,
        }
    }

    #[inline(always)]
    pub(super) fn of_usual(position: u64, segment: u16, sample: UsualSample) -> Self {
        Self {
            position,
            stamp: sample.stamp,
            part_kind: PartKind::Whole,
            part_number: 0,
            event: sample.event,
            owner: sample.event,
            size: sample.size,
            segment,
            member: 0,
            is_sample: true,
            is_off_cpu: false,
            task: Some(sample.task),
            mode: CpuMode::from_misc(sample.misc),
        }
    }

    #[inline(always)]
    pub(super) fn of_trace(
        position: u64,
        segment: u16,
        size: usize,
        stamp: u64,
        stream: &Decoded,
    ) -> Self {
        Self {
            position,
            stamp,
            part_kind: PartKind::Whole,
            part_number: 0,
            event: stream.event,
            owner: stream.owner,
            size: size as u16,
            segment,
            member: 0,
            is_sample: true,
            is_off_cpu: false,
            task: None,
            mode: None,
        }
    }

    #[inline(always)]
    pub(super) fn of_task(
        self,
        task: Option<(i32, i32)>,
        mode: Option<CpuMode>,
        is_off_cpu: bool,
    ) -> Self {
        Self {
            task,
            mode,
            is_off_cpu,
            ..self
        }
    }

    #[inline(always)]
    pub fn set_part(&mut self, part: Part) {
        (self.part_kind, self.part_number) = match part {
            Part::Whole => (PartKind::Whole, 0),
            Part::WithStack(stack) => (PartKind::WithStack, stack),
            Part::WithPassage(passage) => (PartKind::WithPassage, passage),
            Part::Frame(frame) => (PartKind::Frame, frame),
            Part::Branch(depth) => (PartKind::Branch, depth),
        };
    }

    #[inline(always)]
    pub fn known_stack(&self) -> Option<u32> {
        (self.part_kind == PartKind::WithStack).then_some(self.part_number)
    }

    #[inline(always)]
    pub fn known_passage(&self) -> Option<u32> {
        (self.part_kind == PartKind::WithPassage).then_some(self.part_number)
    }

    /// Whether it is one frame or branch of its sample.
    pub fn is_item(&self) -> bool {
        matches!(self.part_kind, PartKind::Frame | PartKind::Branch)
    }

    /// Only for a row that is a [`Part::Frame`].
    #[inline(always)]
    pub fn frame(&self) -> u32 {
        debug_assert_eq!(self.part_kind, PartKind::Frame);
        self.part_number
    }

    /// Only for a row that is a [`Part::Branch`].
    #[inline(always)]
    pub fn branch(&self) -> usize {
        debug_assert_eq!(self.part_kind, PartKind::Branch);
        self.part_number as usize
    }

    /// Tells the rows of one table apart, even those of one sample.
    #[inline(always)]
    pub fn part_id(&self) -> u64 {
        self.id() ^ u64::from(self.part_number) << 40
    }

    #[inline(always)]
    pub fn time(&self) -> Option<u64> {
        real_time(self.stamp)
    }

    #[inline(always)]
    pub fn event_index(&self) -> Option<usize> {
        (self.event != NO_EVENT).then_some(self.event.into())
    }

    /// Unique within the recording, and rising in file order: each counter takes a word of its record.
    #[inline(always)]
    pub fn id(&self) -> u64 {
        self.position / 8 + u64::from(self.member)
    }
}

/// Which records become rows.
#[derive(Debug, Clone)]
pub struct Selection {
    pub kinds: Kinds,
    /// By event, whether its samples are wanted.
    pub events: Option<Vec<bool>>,
    /// Whether rows are samples rather than records: one for each counter that moved, and those of a trace.
    pub by_member: bool,
    /// Of a trace, only the loads and stores.
    pub only_accesses: bool,
    /// Chunks outside this range are skipped. Rows outside it may still come.
    pub times: RangeInclusive<u64>,
}

impl Selection {
    pub fn of(kinds: Kinds) -> Self {
        Self {
            kinds,
            events: None,
            by_member: true,
            only_accesses: false,
            times: 0..=u64::MAX,
        }
    }

    pub fn samples() -> Self {
        Self::of(Kinds::of(&[PERF_RECORD_SAMPLE]))
    }

    #[inline(always)]
    pub(super) fn wants_event(&self, event: u16) -> bool {
        self.events
            .as_ref()
            .is_none_or(|wanted| wanted[usize::from(event)])
    }

    pub(super) fn takes_traces(&self) -> bool {
        self.by_member && self.kinds.contains(PERF_RECORD_SAMPLE)
    }

    pub fn may_match(&self, chunk: &Chunk) -> bool {
        if chunk.is_of_trace() && !self.takes_traces() {
            return false;
        }
        let in_range = chunk
            .span()
            .is_some_and(|(first, last)| first <= *self.times.end() && *self.times.start() <= last);
        let has_samples = self.kinds.contains(PERF_RECORD_SAMPLE)
            && (!self.by_member
                || chunk
                    .samples
                    .iter()
                    .any(|(event, _)| self.wants_event(*event)));
        let has_rows = has_samples
            || chunk
                .kinds
                .intersects(self.kinds.without(PERF_RECORD_SAMPLE));
        has_rows && (in_range || chunk.untimed.intersects(self.kinds))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_small() {
        assert_eq!(size_of::<Row>(), 48);
    }
}
