//! Where in memory a recording shows contention. One pass finds out, when a query first asks.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use foldhash::HashSet;
use rayon::prelude::*;

use super::{locations::Locations, memory::memory_id};
use crate::{
    format::{data_source::DataSource, sample::Field},
    open::chunk::Chunk,
    recording::{
        Contention, Recording,
        row::{Row, Selection},
    },
};

/// The longest cache line that a query may choose.
const BLOCK_SIZE: u64 = 256;

/// No two records of at least this size start within one slot of the file.
const SLOT_BYTES: u64 = 32;
const IS_KNOWN: u8 = 1;
const IS_NEAR: u8 = 2;

fn survey(recording: &Recording) -> Contention {
    let positions = recording.positions();
    Contention {
        blocks: find(recording),
        verdicts: (0..=(positions.end - positions.start) / SLOT_BYTES / 4)
            .map(|_| AtomicU8::new(0))
            .collect(),
    }
}

#[inline(always)]
fn block_of(locations: &mut Locations, row: &Row) -> Option<u64> {
    let size = BLOCK_SIZE.max(locations.recording.metadata.line_size);
    Some(memory_id(locations, row)? & !(size - 1))
}

/// Whether any load was contended in the aligned block that holds the row's data.
#[inline(always)]
pub fn is_near_contention(locations: &mut Locations, row: &Row) -> Option<bool> {
    let recording = locations.recording;
    let contention = recording.contention.get_or_init(|| survey(recording));
    let slot = ((row.position - recording.positions().start) / SLOT_BYTES) as usize;
    let (verdicts, shift) = (&contention.verdicts[slot / 4], slot % 4 * 2);
    let has_own_slot = u64::from(row.size) >= SLOT_BYTES;
    let stored = verdicts.load(Relaxed);
    if has_own_slot && stored >> shift & IS_KNOWN != 0 {
        return Some(stored >> shift & IS_NEAR != 0);
    }
    let is_near = contention.blocks.contains(&block_of(locations, row)?);
    if has_own_slot {
        // A race can lose a neighbour's verdict, which is then worked out again.
        verdicts.store(
            stored | (IS_KNOWN | (IS_NEAR * u8::from(is_near))) << shift,
            Relaxed,
        );
    }
    Some(is_near)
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
