//! The unit of a scan's work.

use std::ops::Range;

use crate::format::{
    bytes::{Endian, prefetch_after},
    record::{Kinds, Record, real_time},
};

pub(super) const MAX_CHUNK_RECORDS: u32 = 8192;

/// What the bytes of a chunk are.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) enum Content {
    #[default]
    Records,
    /// A part of a hardware trace that can be decoded by itself.
    Trace(TracePart),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct TracePart {
    /// Its place in [`Traces::streams`](super::traces::Traces).
    pub stream: u32,
    /// Whether its records follow each other in the stream, and if so, the last tid before them.
    pub is_run: bool,
    pub context: Option<i32>,
}

/// A run of whole, sound records, of the file or of a trace.
#[derive(Debug, Clone, Default)]
pub struct Chunk {
    pub(crate) segment: u16,
    pub(crate) range: Range<usize>,
    pub(crate) content: Content,
    pub(super) span: Option<(u64, u64)>,
    pub(crate) kinds: Kinds,
    /// The kinds of its records that have no time.
    pub(crate) untimed: Kinds,
    /// Rows of `samples`, by event.
    pub(crate) samples: Vec<(u16, u32)>,
    pub record_count: u32,
}

impl Chunk {
    /// This many records and their rows stay in a core's own cache from one pass over them to the next.
    pub const RECORDS_IN_CACHE: usize = 768;

    /// The least and greatest time.
    pub fn span(&self) -> Option<(u64, u64)> {
        self.span
    }

    /// Whether each of its records has a time, and none one before `start`.
    pub(crate) fn lies_after(&self, start: u64) -> bool {
        self.untimed == Kinds::default() && self.span.is_some_and(|(first, _)| first >= start)
    }

    pub fn is_of_trace(&self) -> bool {
        matches!(self.content, Content::Trace(_))
    }

    #[inline(always)]
    pub(super) fn count(&mut self, kind: u32, stamp: u64) {
        self.record_count += 1;
        self.kinds = self.kinds.with(kind);
        match real_time(stamp) {
            Some(time) => self.span = Some(widest(self.span.unwrap_or((time, time)), (time, time))),
            None => self.untimed = self.untimed.with(kind),
        }
    }

    pub fn byte_count(&self) -> u64 {
        self.range.len() as u64
    }

    /// Each record with its offset in `segment`.
    #[inline]
    pub(crate) fn records<'a>(
        &self,
        segment: &'a [u8],
        endian: Endian,
    ) -> impl Iterator<Item = (usize, Record<'a>)> + use<'a> {
        let (bytes, mut next) = (&segment[..self.range.end], self.range.start);
        std::iter::from_fn(move || {
            let (at, record) = (next, Record::at(bytes, next, endian)?);
            prefetch_after(bytes, at, record.bytes.len());
            next = at.saturating_add(record.stride());
            Some((at, record))
        })
    }
}

#[inline]
pub fn widest(a: (u64, u64), b: (u64, u64)) -> (u64, u64) {
    (a.0.min(b.0), a.1.max(b.1))
}
