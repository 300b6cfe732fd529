//! The records of a growing recording, in a row of unlinked files, of which the first can be dropped.

use std::{
    fs::File,
    io::{BufWriter, Write},
};

use crate::{
    error::Result,
    mapping::Mapping,
    open::data::{Segment, no_room},
};

const MIN_FILE_BYTES: usize = 8 << 20;
const BUFFER_BYTES: usize = 256 << 10;

pub(super) struct Spool {
    /// What has been mapped. The last one may be the start of the open file.
    pub segments: Vec<Segment>,
    pub out: BufWriter<File>,
    /// The position in the recording of the open file's first byte, and how much of it has been mapped.
    base: u64,
    mapped: usize,
}

fn new_file() -> Result<BufWriter<File>> {
    Ok(BufWriter::with_capacity(
        BUFFER_BYTES,
        tempfile::tempfile().map_err(no_room)?,
    ))
}

impl Spool {
    pub fn new(base: u64) -> Result<Self> {
        Ok(Self {
            segments: Vec::new(),
            out: new_file()?,
            base,
            mapped: 0,
        })
    }

    /// Maps what was written since the last call. Those bytes are the records of the segment that it returns, which is
    /// the last one otherwise.
    pub fn map_new(&mut self) -> Result<Option<Segment>> {
        self.out.flush().map_err(no_room)?;
        if self.out.get_ref().metadata()?.len() == self.mapped as u64 {
            return Ok(None);
        }
        let bytes = Mapping::new(self.out.get_ref())?;
        let whole = Segment {
            base: self.base,
            records: 0..bytes.len(),
            bytes: bytes.into(),
        };
        let new = Segment {
            records: self.mapped..whole.records.end,
            ..whole.clone()
        };
        self.segments.pop_if(|last| last.base == whole.base);
        self.segments.push(whole);
        self.mapped = new.records.end;
        // Larger files for a longer recording keep their number small.
        let kept = (self.base - self.segments[0].base) as usize;
        if self.mapped >= MIN_FILE_BYTES.max(kept / 16) {
            (self.out, self.base, self.mapped) = (new_file()?, self.base + self.mapped as u64, 0);
        }
        Ok(Some(new))
    }
}
