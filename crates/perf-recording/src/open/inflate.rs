//! The records of a compressed recording, laid out as if it had not been.
//!
//! A file is one zstd stream, which can be entered only at its start, whereas queries read records in any order. So they
//! are inflated once: into memory, or past a limit into a temporary file.

use std::{
    fs::File,
    io::{self, Write},
    sync::mpsc::sync_channel,
};

use memmap2::{Advice, MmapMut, RemapOptions};
use rayon::prelude::*;

use super::{
    chunk::Chunk,
    context::OpenContext,
    damage::Damage,
    data::{Data, Segment, no_room},
};
use crate::{
    error::Result,
    format::{
        bytes::Endian,
        compression::{COMPRESSED_KINDS, Inflater},
    },
    mapping::{Lease, Mapping},
};

/// So many bytes are handed to the thread that stores them at a time.
const PIECE_BYTES: usize = 1 << 19;

enum Store {
    Memory {
        pages: MmapMut,
        length: usize,
        lease: Lease,
    },
    File(File),
}

impl Store {
    fn new() -> io::Result<Self> {
        let pages = MmapMut::map_anon(PIECE_BYTES)?;
        Ok(Self::Memory {
            pages,
            length: 0,
            lease: Lease::default(),
        })
    }

    fn append(&mut self, bytes: &[u8], most_memory: usize) -> Result<()> {
        match self {
            Self::Memory {
                pages,
                length,
                lease,
            } => {
                let end = *length + bytes.len();
                let room = pages.len().max(end.next_power_of_two());
                if lease.resize(end, most_memory) && resize(pages, room).is_ok() {
                    // One call is faster than a fault for each page.
                    _ = pages.advise_range(Advice::PopulateWrite, *length, bytes.len());
                    pages[std::mem::replace(length, end)..end].copy_from_slice(bytes);
                    return Ok(());
                }
                let mut file = tempfile::tempfile().map_err(no_room)?;
                file.write_all(&pages[..*length]).map_err(no_room)?;
                *self = Self::File(file);
                self.append(bytes, most_memory)
            }
            Self::File(file) => file.write_all(bytes).map_err(no_room),
        }
    }

    fn into_mapping(self) -> Result<Mapping> {
        Ok(match self {
            Self::Memory {
                mut pages,
                length,
                lease,
            } => {
                resize(&mut pages, length)?;
                Mapping::of_memory(pages.make_read_only()?, lease)
            }
            Self::File(file) => Mapping::new(&file)?,
        })
    }
}

fn resize(pages: &mut MmapMut, length: usize) -> io::Result<()> {
    if length == pages.len() {
        return Ok(());
    }
    // SAFETY: the pages have no file that could be too short, and the exclusive borrow rules out a reference into them.
    unsafe { pages.remap(length, RemapOptions::new().may_move(true)) }
}

/// Replaces each segment by one in which every compressed record is followed by its contents.
pub fn inflate(
    data: &mut Data,
    chunks: &[Chunk],
    endian: Endian,
    damage: &mut Damage,
    environment: &OpenContext,
) -> Result<()> {
    let inflate = |(index, segment): (usize, &Segment)| {
        let own = chunks
            .iter()
            .filter(|chunk| usize::from(chunk.segment) == index);
        let own = own.inspect(|chunk| data.touch(chunk.range.len()));
        // Inflating bounds the time, so another thread stores what comes of it.
        std::thread::scope(|scope| {
            let (sender, pieces) = sync_channel::<Vec<u8>>(4);
            let storing = scope.spawn(move || {
                let mut store = Store::new()?;
                pieces
                    .iter()
                    .try_for_each(|piece| store.append(&piece, environment.inflated_memory))?;
                store.into_mapping()
            });
            let damage = inflate_segment(segment, own, endian, environment, move |piece| {
                sender.send(piece).is_ok()
            });
            let stored = storing
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            Ok((stored?, damage?))
        })
    };
    let inflated = data
        .segments
        .par_iter()
        .enumerate()
        .map(inflate)
        .collect::<Result<Vec<_>>>()?;
    let mut base = 0;
    for (segment, (bytes, found)) in data.segments.iter_mut().zip(inflated) {
        *segment = Segment {
            base,
            records: segment.records.start..bytes.len(),
            bytes: bytes.into(),
        };
        base += segment.bytes.len() as u64;
        damage.absorb(found);
    }
    Ok(())
}

/// Ends early if `store` refuses a piece.
fn inflate_segment<'a>(
    segment: &Segment,
    chunks: impl Iterator<Item = &'a Chunk>,
    endian: Endian,
    environment: &OpenContext,
    store: impl Fn(Vec<u8>) -> bool,
) -> Result<Damage> {
    let (mut inflater, mut damage, mut is_sound) = (Inflater::new()?, Damage::default(), true);
    let mut piece = segment.bytes[..segment.records.start].to_vec();
    environment.progress.expect(segment.records.len() as u64);
    for (at, record) in chunks.flat_map(|chunk| chunk.records(&segment.bytes, endian)) {
        environment.progress.advance(record.bytes.len() as u64)?;
        piece.extend_from_slice(&segment.bytes[at..at + record.stride()]);
        if COMPRESSED_KINDS.contains(record.kind) {
            is_sound = is_sound && inflater.inflate(record, &mut piece)?;
            if !is_sound {
                damage.skip(
                    "its compressed data is corrupt",
                    segment.base + at as u64,
                    record.bytes.len(),
                );
            }
        }
        if piece.len() >= PIECE_BYTES
            && !store(std::mem::replace(
                &mut piece,
                Vec::with_capacity(4 * PIECE_BYTES),
            ))
        {
            break;
        }
    }
    store(piece);
    if is_sound && inflater.unfinished() > 0 {
        let end = segment.base + segment.records.end as u64;
        damage.skip(
            "its last compressed record is cut short",
            end,
            inflater.unfinished(),
        );
    }
    Ok(damage)
}
