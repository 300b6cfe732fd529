//! COMPRESSED and COMPRESSED2 records. Their payloads form one zstd stream that is never closed,
//! and a record inside may straddle two payloads.

use std::io::{self, Write};

use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use super::{
    record::{HEADER_SIZE, Kinds, Record},
    uapi::{PERF_RECORD_COMPRESSED, PERF_RECORD_COMPRESSED2},
};
use crate::error::{Error, Result, fail};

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

    /// Writes the records that `record` completes. `false` means the stream is corrupt from here on.
    pub fn inflate(
        &mut self,
        record: Record,
        out: &mut impl Write,
        unwritten: fn(io::Error) -> Error,
    ) -> Result<bool> {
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
        // Nothing is written until the whole payload has proved sound.
        loop {
            self.pending.reserve(STEP);
            let filled = self.pending.len();
            if self
                .decoder
                .run(
                    &mut input,
                    &mut OutBuffer::around_pos(&mut self.pending, filled),
                )
                .is_err()
            {
                return Ok(false);
            }
            if self.pending.len() > MAX_PAYLOAD {
                fail!(
                    "one of its compressed records expands past the limit of {} MiB; record again without -z",
                    MAX_PAYLOAD >> 20
                );
            }
            let Some(allowance) = self
                .allowance
                .checked_sub((self.pending.len() - filled) as u64)
            else {
                fail!(
                    "its compressed records expand past the limit of {MAX_RATIO} to 1; record again without -z"
                );
            };
            self.allowance = allowance;
            if input.pos() == payload.len() && self.pending.len() < self.pending.capacity() {
                break;
            }
        }
        let mut whole = 0;
        while let Some(inner) = Record::at(&self.pending, whole, record.endian) {
            whole += inner.bytes.len();
        }
        if record
            .endian
            .u16(&self.pending, whole + 6)
            .is_some_and(|size| (size as usize) < HEADER_SIZE)
        {
            return Ok(false);
        }
        out.write_all(&self.pending[..whole]).map_err(unwritten)?;
        self.pending.drain(..whole);
        Ok(true)
    }

    /// The bytes of a record that the stream began and never finished.
    pub fn unfinished(&self) -> usize {
        self.pending.len()
    }
}
