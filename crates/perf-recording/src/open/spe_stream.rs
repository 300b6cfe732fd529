//! One pass over a stream of Arm SPE, which finds its whole records and puts them in chunks.
//!
//! A chunk holds nothing but sound records and padding, so that a scan needs to know nothing of what came before it.

use std::ops::Range;

use foldhash::HashMap;

use super::chunk::{Chunk, Content, MAX_CHUNK_RECORDS, TracePart};
use crate::format::{
    aux::TraceClock,
    bytes::prefetch_after,
    spe::packets::{END, Fault, MAX_RECORD_BYTES, PC, Packet, SpeRecord, TIMESTAMP, after_padding},
    uapi::PERF_RECORD_SAMPLE,
};

/// The packets by which a whole record is told from the rest of one.
const TELLING: u16 =
    bit(Packet::Pc) | bit(Packet::Operation) | bit(Packet::Events) | bit(Packet::Timestamp);

const fn bit(packet: Packet) -> u16 {
    1 << packet as u32
}

/// How bytes relate to those before them in their stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Seam {
    Continues,
    /// They start with a record, and one that had begun before will never end.
    Restarts,
    /// They may start anywhere.
    AfterGap,
}

pub(crate) struct Splitter {
    clock: Option<TraceClock>,
    chunk_bytes: usize,
    event: u16,
    /// The stream, and the last tid so far.
    part: TracePart,
    open: Option<Chunk>,
    /// The start of a record whose end has not come.
    unfinished: Vec<u8>,
    /// Set from a fault until a record comes that looks like those before: with that first byte and those packets.
    is_lost: bool,
    looks: (u8, u16),
    /// Whether the record in which it got lost has been counted as dropped.
    is_counted: bool,
    pub chunks: Vec<Chunk>,
    /// The records that were cut between buffers, one after the other.
    pub joined: Vec<u8>,
    pub dropped: u64,
    /// By tid, the time and the offset at which it first came, and in which segment.
    pub tids: HashMap<i32, (u64, u16, usize)>,
}

impl Splitter {
    pub fn new(event: u16, part: TracePart, clock: Option<TraceClock>, chunk_bytes: usize) -> Self {
        Self {
            clock,
            chunk_bytes,
            event,
            part,
            open: None,
            unfinished: Vec::new(),
            is_lost: false,
            is_counted: false,
            looks: (PC, bit(Packet::Pc)),
            chunks: Vec::new(),
            joined: Vec::new(),
            dropped: 0,
            tids: HashMap::default(),
        }
    }

    /// Takes the next bytes of the stream, which are `range` of the bytes of a segment.
    pub fn add(&mut self, segment: u16, bytes: &[u8], range: Range<usize>, seam: Seam) {
        if seam != Seam::Continues {
            self.drop_unfinished();
            (self.is_lost, self.is_counted, self.part.context) =
                (seam == Seam::AfterGap, false, None);
        }
        let (start, bytes) = (range.start, &bytes[range]);
        let Some(mut at) = self.join(bytes) else {
            return;
        };
        while let Some(record) = self.next_record(bytes, &mut at, bytes.len()) {
            prefetch_after(bytes, at, record.size);
            self.add_record(segment, start + at, &record);
            at += record.size;
        }
        self.unfinished = bytes[at..].into();
        self.close();
    }

    pub fn finish(&mut self) {
        self.drop_unfinished();
    }

    /// While lost, the bytes may not even be a record.
    fn drop_unfinished(&mut self) {
        self.dropped +=
            u64::from(!std::mem::take(&mut self.unfinished).is_empty() && !self.is_lost);
    }

    /// Moves `at` to the next sound record that starts before `limit`. Without one it stops at an unfinished one, or past the limit.
    #[inline(always)]
    fn next_record(&mut self, bytes: &[u8], at: &mut usize, limit: usize) -> Option<SpeRecord> {
        loop {
            *at = match self.is_counted {
                true => memchr::memchr(self.looks.0, &bytes[*at..])
                    .map_or(bytes.len(), |offset| *at + offset),
                false => after_padding(bytes, *at),
            };
            if *at >= limit {
                return None;
            }
            match SpeRecord::parse(&bytes[*at..]) {
                Ok(record) if self.is_whole(&record, &bytes[*at + record.size..]) => {
                    (self.is_lost, self.is_counted) = (false, false);
                    self.looks = (bytes[*at], record.packets & TELLING);
                    return Some(record);
                }
                Err(Fault::Unfinished) => return None,
                _ => {
                    let follows_end = matches!(
                        bytes[..*at],
                        [.., END] | [.., TIMESTAMP, _, _, _, _, _, _, _, _]
                    );
                    self.dropped += u64::from(!self.is_counted || follows_end);
                    (self.is_lost, self.is_counted) = (true, true);
                    self.close();
                    *at += 1;
                }
            }
        }
    }

    /// A byte that became an end makes two parts of a record. Any packet may be missing, so only what else is odd tells them.
    #[inline(always)]
    fn is_whole(&self, record: &SpeRecord, after: &[u8]) -> bool {
        let missing = self.looks.1 & !record.packets;
        let is_last_part = || missing & bit(Packet::Pc) != 0 && missing.count_ones() > 1;
        let goes_on = || {
            after
                .get(after_padding(after, 0))
                .is_some_and(|&next| next != self.looks.0)
        };
        let is_first_part = || record.get(Packet::Timestamp).is_none() && goes_on();
        missing == 0 || !(self.is_lost || is_last_part() || is_first_part())
    }

    /// Ends the unfinished record with the start of `bytes`, and tells how many of those it takes. `None` if it needs more.
    fn join(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut both = std::mem::take(&mut self.unfinished);
        let (before, mut at) = (both.len(), 0);
        if before == 0 {
            return Some(0);
        }
        both.extend_from_slice(&bytes[..bytes.len().min(MAX_RECORD_BYTES)]);
        while let Some(record) = self.next_record(&both, &mut at, before) {
            self.joined.extend_from_slice(&both[at..][..record.size]);
            self.part.context = record.context().or(self.part.context);
            at += record.size;
        }
        if at < before {
            self.unfinished = both.split_off(at);
        }
        at.checked_sub(before)
    }

    #[inline(always)]
    fn add_record(&mut self, segment: u16, at: usize, record: &SpeRecord) {
        let chunk = self.open.get_or_insert_with(|| Chunk {
            segment,
            range: at..at,
            content: Content::Trace(self.part),
            ..Chunk::default()
        });
        let stamp = record.stamp(self.clock);
        chunk.range.end = at + record.size;
        chunk.count(PERF_RECORD_SAMPLE, stamp);
        if let Some(tid) = record
            .context()
            .filter(|&tid| self.part.context != Some(tid))
        {
            self.tids.entry(tid).or_insert((stamp, segment, at));
            self.part.context = Some(tid);
        }
        if chunk.record_count >= MAX_CHUNK_RECORDS || chunk.range.len() >= self.chunk_bytes {
            self.close();
        }
    }

    fn close(&mut self) {
        if let Some(chunk) = self.open.take() {
            self.chunks.push(Chunk {
                samples: vec![(self.event, chunk.record_count)],
                ..chunk
            });
        }
    }
}
