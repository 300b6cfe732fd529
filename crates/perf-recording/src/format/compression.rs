//! COMPRESSED and COMPRESSED2 records. Their payloads form one zstd stream that is never closed,
//! and a record inside may straddle two payloads.

use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use super::{
    bytes::Endian,
    record::{HEADER_SIZE, Kinds, Record},
    uapi::{PERF_RECORD_COMPRESSED, PERF_RECORD_COMPRESSED2},
};
use crate::error::{Result, fail};

pub const COMPRESSED_KINDS: Kinds = Kinds::of(&[PERF_RECORD_COMPRESSED, PERF_RECORD_COMPRESSED2]);

/// Stack dumps that barely change reach a few hundred to one; zstd's own limit is some 30,000.
const MAX_RATIO: u64 = 2000;
const FREE_BYTES: u64 = 128 << 20;
const MAX_PAYLOAD: usize = 256 << 20;
const STEP: usize = 256 << 10;

pub struct Inflater {
    decoder: Decoder<'static>,
    /// Inflated bytes that do not yet make a whole record.
    pending: Vec<u8>,
    allowance: u64,
}

impl Inflater {
    pub fn new() -> Result<Self> {
        Ok(Self {
            decoder: Decoder::new()?,
            pending: Vec::new(),
            allowance: FREE_BYTES,
        })
    }

    /// Appends the records that `record` completes. `false` means the stream is corrupt from here on, and adds none.
    pub fn inflate(&mut self, record: Record, out: &mut Vec<u8>) -> Result<bool> {
        let start = out.len();
        out.extend_from_slice(&self.pending);
        let whole = self
            .decode(record, out, start)?
            .then(|| end_of_records(out, start, record.endian))
            .flatten();
        self.pending = out.split_off(whole.unwrap_or(start));
        Ok(whole.is_some())
    }

    /// The bytes of `out` from `start` on count towards the limit for one record.
    fn decode(&mut self, record: Record, out: &mut Vec<u8>, start: usize) -> Result<bool> {
        let payload = if record.kind == PERF_RECORD_COMPRESSED {
            Some(record.body().rest)
        } else {
            record.body().sized64()
        };
        let Some(payload) = payload else {
            return Ok(false);
        };
        self.allowance += payload.len() as u64 * MAX_RATIO;
        let mut input = InBuffer::around(payload);
        loop {
            out.reserve(STEP);
            let filled = out.len();
            if self
                .decoder
                .run(&mut input, &mut OutBuffer::around_pos(out, filled))
                .is_err()
            {
                return Ok(false);
            }
            let Some(allowance) = self.allowance.checked_sub((out.len() - filled) as u64) else {
                fail!(
                    "its compressed records expand past the limit of {MAX_RATIO} to 1; record again without -z"
                );
            };
            self.allowance = allowance;
            if out.len() - start > MAX_PAYLOAD {
                fail!(
                    "one of its compressed records expands past the limit of {} MiB; record again without -z",
                    MAX_PAYLOAD >> 20
                );
            }
            if input.pos() == payload.len() && out.len() < out.capacity() {
                return Ok(true);
            }
        }
    }

    /// The bytes of a record that the stream began and never finished.
    pub fn unfinished(&self) -> usize {
        self.pending.len()
    }
}

/// Where the whole records from `start` on end. `None` if what follows them cannot begin a record.
fn end_of_records(bytes: &[u8], start: usize, endian: Endian) -> Option<usize> {
    let mut end = start;
    while let Some(record) = Record::at(bytes, end, endian) {
        end += record.bytes.len();
    }
    endian
        .u16(bytes, end + 6)
        .is_none_or(|size| usize::from(size) >= HEADER_SIZE)
        .then_some(end)
}
