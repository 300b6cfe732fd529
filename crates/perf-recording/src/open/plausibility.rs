//! Telling records from damage, and finding where records resume.

use crate::format::{
    bytes::Endian,
    compression::COMPRESSED_KINDS,
    events::EventLayouts,
    record::{FIRST_USER_KIND, HEADER_SIZE, Kinds, Record, kind_name},
    sample::Field,
    uapi::*,
};

/// How many plausible records in a row make it safe to resume.
const CHAIN_LENGTH: usize = 4;
/// Padding after a name, and the longest trailer.
const MAX_TAIL: usize = 8 + 48;
/// A path of PATH_MAX with the other fields of an MMAP2.
const MAX_NAMED_SIZE: usize = 4096 + 256;
const NAMED_KINDS: Kinds = Kinds::of(&[
    PERF_RECORD_MMAP,
    PERF_RECORD_MMAP2,
    PERF_RECORD_COMM,
    PERF_RECORD_KSYMBOL,
    PERF_RECORD_CGROUP,
]);
const UNALIGNED_KINDS: Kinds = Kinds::of(&[
    PERF_RECORD_HEADER_TRACING_DATA,
    PERF_RECORD_HEADER_FEATURE,
    PERF_RECORD_COMPRESSED,
    PERF_RECORD_HEADER_EVENT_TYPE,
    PERF_RECORD_HEADER_BUILD_ID,
]);

pub struct RecordCheck<'a> {
    /// A file up to the end of its records.
    pub bytes: &'a [u8],
    pub endian: Endian,
    pub events: &'a EventLayouts,
}

impl<'a> RecordCheck<'a> {
    /// A record whose header could be true, whether or not its type is known.
    fn framed(&self, at: usize) -> Option<Record<'a>> {
        let record = Record::at(self.bytes, at, self.endian)?;
        let is_aligned =
            record.bytes.len().is_multiple_of(8) || UNALIGNED_KINDS.contains(record.kind);
        let fits = record.stride() <= self.bytes.len() - at;
        (is_aligned && fits && (1..1 << 16).contains(&record.kind)).then_some(record)
    }

    /// The size that the record's own fields account for.
    fn used_size(&self, record: Record) -> Option<usize> {
        let size = record.bytes.len();
        match record.kind {
            PERF_RECORD_SAMPLE => Some(
                self.events
                    .sample(record)?
                    .1
                    .implied_size()?
                    .next_multiple_of(8),
            )
            .filter(|&used| used <= size),
            named if NAMED_KINDS.contains(named) && size > MAX_NAMED_SIZE => None,
            _ => Some((size - record.parse()?.1.len()).next_multiple_of(8)),
        }
    }

    /// Whether the record at `at` is of a known type, and exactly as such a record would be.
    fn plausible(&self, at: usize) -> Option<Record<'a>> {
        let record = self
            .framed(at)
            .filter(|record| kind_name(record.kind).is_some())?;
        let slack = record.bytes.len().saturating_sub(self.used_size(record)?);
        let allowed = match record.kind {
            PERF_RECORD_SAMPLE | PERF_RECORD_FINISHED_ROUND | PERF_RECORD_FINISHED_INIT => 0,
            PERF_RECORD_READ
            | PERF_RECORD_NAMESPACES
            | PERF_RECORD_TEXT_POKE
            | FIRST_USER_KIND.. => usize::MAX,
            _ => 2 * MAX_TAIL,
        };
        (slack <= allowed).then_some(record)
    }

    fn starts_chain(&self, start: usize) -> bool {
        let step = |at, _| {
            if at == self.bytes.len() {
                Some(at)
            } else {
                Some(at + self.plausible(at)?.stride())
            }
        };
        (0..CHAIN_LENGTH).try_fold(start, step).is_some()
    }

    /// The first offset in `from..to` at which records resume.
    pub fn resume(&self, from: usize, to: usize) -> Option<usize> {
        let first = (from..to).find(|&at| self.starts_chain(at))?;
        let better = std::iter::successors(Some(first), |&at| {
            (at < to).then(|| self.newer_chain(at))?
        });
        better.last().filter(|&at| at < to)
    }

    /// The kernel does not clear the unused part of a stack dump, so it holds chains of old records from the ring
    /// buffer. A sample is one of those if a newer record starts inside it.
    fn newer_chain(&self, start: usize) -> Option<usize> {
        let record_at = |at| Some((at, self.framed(at)?));
        let chain = std::iter::successors(record_at(start), |(at, record)| {
            record_at(at + record.stride())
        });
        let sample_of = |record: Record<'a>| {
            self.events
                .sample(record)
                .filter(|_| record.kind == PERF_RECORD_SAMPLE)
        };
        let (at, sample) = chain.take(CHAIN_LENGTH).find_map(|(at, record)| {
            Some((
                at,
                sample_of(record)
                    .filter(|(_, sample)| sample.layout.has(Field::UserStack))?
                    .1,
            ))
        })?;
        let time_of = |record| match sample_of(record) {
            Some((_, sample)) => sample.word(Field::Time),
            None => Some(self.events.trailer(record).time),
        };
        let is_newer = |inside| self.plausible(inside).and_then(time_of) > sample.word(Field::Time);
        (at..at + sample.bytes.len())
            .step_by(8)
            .find(|&inside| is_newer(inside) && self.starts_chain(inside))
    }

    /// The record at `at`, which follows a sound one, unless it is damaged.
    pub fn sound(&self, at: usize) -> Option<Record<'a>> {
        let record = self.framed(at)?;
        let (used, size) = (self.used_size(record)?, record.bytes.len());
        let is_known = kind_name(record.kind).is_some();
        let tail = if record.kind == PERF_RECORD_SAMPLE || record.kind >= FIRST_USER_KIND {
            0
        } else {
            MAX_TAIL
        };
        if COMPRESSED_KINDS.contains(record.kind) || (is_known && size <= used + tail) {
            return Some(record);
        }
        // Bytes that nothing accounts for are a newer writer's fields, or records that a false size swallowed.
        let swallows = (used..size)
            .step_by(8)
            .any(|inside| self.starts_chain(at + inside));
        let next = at + record.stride();
        let is_vouched = (is_known && record.kind != PERF_RECORD_SAMPLE)
            || next == self.bytes.len()
            || self.framed(next).is_some();
        (is_vouched && !swallows).then_some(record)
    }

    /// Why there is no record at `at`.
    pub fn cause(&self, at: usize, is_last: bool) -> &'static str {
        let rest = &self.bytes[at..];
        match self.endian.u16(rest, 6).map(usize::from) {
            _ if is_last && rest.len() > 4 && rest[..5].iter().all(|&byte| byte >= b'\t') => {
                "text follows the last record"
            }
            Some(0) => "a record has size 0",
            Some(size)
                if size < HEADER_SIZE
                    || !size.is_multiple_of(8)
                    || (size > rest.len() && !is_last) =>
            {
                "a record has an impossible size"
            }
            Some(size) if size <= rest.len() => "a record is damaged",
            _ => "the last record is cut short",
        }
    }
}
