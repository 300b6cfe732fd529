//! A short way through the samples that most recordings consist of: little-endian, with a task and a time, and with
//! nothing of varying length but a callchain and a tracepoint's payload. [`Sample`](super::sample::Sample) reads any.

use super::{
    bytes::Endian,
    record::HEADER_SIZE,
    sample::{Field, Layout},
    uapi::PERF_RECORD_SAMPLE,
};

/// The start of a record and perhaps of the next. A sample's id, task and time always lie in it.
#[derive(Clone, Copy)]
pub(super) struct Head<'a>(&'a [u8; 64]);

impl<'a> Head<'a> {
    #[inline(always)]
    pub fn of_sample(bytes: &'a [u8], at: usize) -> Option<Self> {
        Some(Self(bytes.get(at..)?.first_chunk()?))
            .filter(|head| head.word(0) as u32 == PERF_RECORD_SAMPLE)
    }

    #[inline(always)]
    pub fn word(self, offset: usize) -> u64 {
        u64::from_le_bytes(self.0.as_chunks().0[offset / 8 % 8])
    }
}

/// Where the fields of an event's samples lie.
#[derive(Debug, Clone, Copy)]
pub(super) struct UsualLayout {
    task_at: u8,
    time_at: u8,
    has_callchain: bool,
    has_payload: bool,
    /// The bytes before those two fields, and after them.
    leading: u16,
    trailing: u16,
}

#[derive(Clone, Copy)]
pub(crate) struct UsualSample {
    pub event: u16,
    pub misc: u16,
    pub size: u16,
    pub task: (i32, i32),
    pub stamp: u64,
    layout: UsualLayout,
}

impl UsualLayout {
    pub fn of(layout: &Layout) -> Option<Self> {
        use Field::*;
        let unusual = [
            Read,
            Branches,
            UserRegisters,
            UserStack,
            InterruptRegisters,
            Aux,
        ];
        if layout.attr.endian != Endian::Little || unusual.iter().any(|&field| layout.has(field)) {
            return None;
        }
        let size_of_words =
            |fields: &[Field]| 8 * fields.iter().filter(|&&field| layout.has(field)).count();
        let leading = [Identifier, Ip, Tid, Time, Addr, Id, StreamId, Cpu, Period];
        let trailing = [
            Weight,
            DataSource,
            Transaction,
            PhysicalAddress,
            Cgroup,
            DataPageSize,
            CodePageSize,
        ];
        Some(Self {
            task_at: layout.fixed_offset(Tid)? as u8,
            time_at: layout.fixed_offset(Time)? as u8,
            has_callchain: layout.has(Callchain),
            has_payload: layout.has(Raw),
            leading: (HEADER_SIZE + size_of_words(&leading)) as u16,
            trailing: size_of_words(&trailing) as u16,
        })
    }

    #[inline(always)]
    pub fn read(self, event: u32, head: Head) -> Option<UsualSample> {
        let (header, task) = (head.word(0), head.word(self.task_at.into()));
        let size = (header >> 48) as u16;
        (size >= self.leading).then_some(UsualSample {
            event: event as u16,
            misc: (header >> 32) as u16,
            size,
            task: (task as i32, (task >> 32) as i32),
            stamp: head.word(self.time_at.into()),
            layout: self,
        })
    }
}

impl UsualSample {
    /// Whether it lies within `bytes`, where it starts at `at`, and its fields add up to its size.
    #[inline(always)]
    pub fn is_exact(&self, bytes: &[u8], at: usize) -> bool {
        let implied_size = || {
            let record = bytes.get(at..)?.get(..self.size.into())?;
            let mut end = usize::from(self.layout.leading);
            if self.layout.has_callchain {
                end += 8 + 8 * usize::from(u16::try_from(Endian::Little.u64(record, end)?).ok()?);
            }
            if self.layout.has_payload {
                end += 4 + usize::from(u16::try_from(Endian::Little.u32(record, end)?).ok()?);
            }
            Some(end + usize::from(self.layout.trailing))
        };
        self.size.is_multiple_of(8) && implied_size() == Some(self.size.into())
    }
}
