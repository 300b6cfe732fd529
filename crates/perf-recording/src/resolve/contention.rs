//! Where in memory a recording shows contention. One pass finds out, when a query first asks.

use foldhash::HashSet;
use rayon::prelude::*;

use super::{locations::Locations, memory::memory_id};
use crate::{
    format::{data_source::DataSource, sample::Field},
    open::walk::Chunk,
    recording::{
        Recording,
        row::{Row, Selection},
    },
};

/// The longest cache line that a query may choose.
const BLOCK_SIZE: u64 = 256;

#[inline(always)]
fn block_of(locations: &mut Locations, row: &Row) -> Option<u64> {
    let size = BLOCK_SIZE.max(locations.recording.metadata.line_size);
    Some(memory_id(locations, row)? & !(size - 1))
}

/// Whether any load was contended in the aligned block that holds the row's data.
#[inline(always)]
pub fn is_near_contention(locations: &mut Locations, row: &Row) -> Option<bool> {
    let recording = locations.recording;
    let blocks = recording.contended_blocks.get_or_init(|| find(recording));
    Some(blocks.contains(&block_of(locations, row)?))
}

fn find(recording: &Recording) -> HashSet<u64> {
    let selection = Selection::samples();
    let is_contended = |row: &&Row| {
        let source = recording.field(row, Field::DataSource);
        source.is_some_and(|source| DataSource(source).is_contended())
    };
    let add_chunk = |mut blocks: HashSet<u64>, chunk: &Chunk| {
        let mut locations = Locations::new(recording);
        for rows in recording.row_batches(chunk, &selection, Chunk::RECORDS_IN_CACHE) {
            let contended = rows.iter().filter(is_contended);
            blocks.extend(contended.filter_map(|row| block_of(&mut locations, row)));
        }
        blocks
    };
    let parts = recording
        .chunks
        .par_iter()
        .fold(HashSet::default, add_chunk);
    parts.flatten_iter().collect()
}
