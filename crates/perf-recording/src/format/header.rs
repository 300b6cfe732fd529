//! The start of a file: its byte order, and where its attrs, records and features lie.

use std::ops::Range;

use super::{
    attr::Attr,
    bytes::{Endian, Reader, section},
    record::Record,
    uapi::{HEADER_DIR_FORMAT, HEADER_HOSTNAME, PERF_RECORD_SCHEDSTAT_CPU},
};
use crate::error::{Error, Result, fail};

const PIPE_HEADER_SIZE: u64 = 16;
const HEADER_SIZE_WITHOUT_FEATURES: u64 = 72;
const HOSTNAME_FEATURE: u64 = 1 << HEADER_HOSTNAME;
const CPU_DOMAINS_FEATURE: u64 = 32;

#[derive(Default)]
pub struct Header<'a> {
    pub endian: Endian,
    pub is_pipe: bool,
    /// Each event with its ids. A pipe sends these as records instead.
    pub attrs: Vec<(Attr, Vec<u64>)>,
    pub records: Range<usize>,
    pub features: Vec<(u64, &'a [u8])>,
    /// Whether the records are spread over a directory, as `perf record --threads` writes them.
    pub is_directory: bool,
    /// Why the file lacks something that its header promises.
    pub shortfall: Option<&'static str>,
}

/// The byte order that the magic at the start of `bytes` announces.
pub fn byte_order(bytes: &[u8]) -> Result<Endian> {
    match bytes.first_chunk() {
        Some(b"PERFILE2") => Ok(Endian::Little),
        Some(b"2ELIFREP") => Ok(Endian::Big),
        // The old magic is the same in either order, but the header's size is a small number in only one.
        Some(b"PERFFILE") if bytes.get(8) == Some(&0) => Ok(Endian::Big),
        Some(b"PERFFILE") => Ok(Endian::Little),
        Some([0, 0, 0, 0, 0, 0, 0, 0]) => {
            fail!("the header is zeroed, so the recorder never finished writing it; record again")
        }
        Some(
            [0x1f, 0x8b, ..]
            | [0x28, 0xb5, 0x2f, 0xfd, ..]
            | [0xfd, b'7', b'z', ..]
            | [b'B', b'Z', b'h', ..],
        ) => {
            fail!("a compressed file, not a perf recording; decompress it first")
        }
        _ if bytes.is_empty() => {
            fail!("the file is empty; check that perf record ran, and record again")
        }
        _ => fail!("not a perf recording (no PERFILE2 header); name a file that perf record wrote"),
    }
}

/// Enough of a file's start for [`Extent::of`].
pub const EXTENT_BYTES: usize = 56;

/// Where a recording's records lie, as far as its first bytes tell while it is still being written.
#[derive(Clone, Copy)]
pub struct Extent {
    pub is_pipe: bool,
    pub start: u64,
    /// perf writes it last, and never into a pipe.
    pub end: Option<u64>,
}

impl Extent {
    /// `None` until the header is there.
    pub fn of(start: &[u8]) -> Result<Option<Self>> {
        if start.len() < 8 || start[..8] == [0; 8] {
            return Ok(None);
        }
        let endian = byte_order(start)?;
        if endian.u64(start, 8) == Some(PIPE_HEADER_SIZE) {
            return Ok(Some(Self {
                is_pipe: true,
                start: PIPE_HEADER_SIZE,
                end: None,
            }));
        }
        let place = endian.u64(start, 40).zip(endian.u64(start, 48));
        Ok(place.map(|(start, size)| Self {
            is_pipe: false,
            start,
            end: (size > 0).then_some(start.saturating_add(size)),
        }))
    }
}

impl<'a> Header<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self> {
        let endian = byte_order(file)?;
        if endian.u64(file, 8) == Some(PIPE_HEADER_SIZE) {
            let records = PIPE_HEADER_SIZE as usize..file.len();
            return Ok(Self {
                endian,
                is_pipe: true,
                records,
                ..Self::default()
            });
        }
        Self::parse_seekable(file, endian).ok_or_else(|| {
            Error::new(
                "the header or its event list is cut short or damaged; copy the file again, or record again",
            )
        })
    }

    fn parse_seekable(file: &'a [u8], endian: Endian) -> Option<Self> {
        let word = |index: usize| endian.u64(file, index * 8);
        let (header_size, entry_size, data_offset, data_size) =
            (word(1)?, word(2)?, word(5)?, word(6)?);
        if header_size < HEADER_SIZE_WITHOUT_FEATURES || data_offset < header_size {
            return None;
        }
        let attrs = parse_attrs(file, section(file, word(3)?, word(4)?)?, entry_size, endian)?;
        let start = usize::try_from(data_offset)
            .ok()
            .filter(|&start| start <= file.len())?;
        let bitmap = if header_size > HEADER_SIZE_WITHOUT_FEATURES {
            file.get(72..104)?
        } else {
            &[]
        };
        let bits = feature_bits(bitmap, endian);
        // Only `perf sched stats record` has no events.
        if attrs.is_empty()
            && !bits.contains(&CPU_DOMAINS_FEATURE)
            && !starts_with_schedstat(file, start, endian)
        {
            return None;
        }
        let is_directory = bits.contains(&HEADER_DIR_FORMAT);
        let mut header = Self {
            endian,
            attrs,
            records: start..file.len(),
            is_directory,
            ..Self::default()
        };

        let Some(data) = section(file, data_offset, data_size) else {
            header.shortfall =
                Some("the file is cut short, so event names and tracepoint formats are lost");
            return Some(header);
        };
        let end = start + data.len();
        let mut table = Reader::new(&file[end..], endian);
        let features: Vec<_> = bits
            .iter()
            .map_while(|&bit| Some((bit, table.u64()?, table.u64()?)))
            .filter_map(|(bit, offset, size)| Some((bit, section(file, offset, size)?)))
            .collect();
        let features_are_whole = features.len() == bits.len();
        if data_size == 0 && (!features_are_whole || (bits.is_empty() && end < file.len())) {
            header.shortfall =
                Some("perf record was killed or is still running (the data size is 0)");
            return Some(header);
        }
        header.shortfall =
            (!features_are_whole).then_some("the metadata after the records is cut short");
        header.records.end = end;
        header.features = features;
        Some(header)
    }
}

fn starts_with_schedstat(file: &[u8], start: usize, endian: Endian) -> bool {
    Record::at(file, start, endian).is_some_and(|record| record.kind == PERF_RECORD_SCHEDSTAT_CPU)
}

fn parse_attrs(
    file: &[u8],
    table: &[u8],
    entry_size: u64,
    endian: Endian,
) -> Option<Vec<(Attr, Vec<u64>)>> {
    let entry_size = usize::try_from(entry_size).ok().filter(|&size| size > 16)?;
    // Id lists never overlap, so together they fit in the file.
    let mut id_bytes_left = file.len();
    let entries = table.chunks_exact(entry_size).map(|entry| {
        let (attr, ids) = entry.split_at(entry_size - 16);
        let ids = section(file, endian.u64(ids, 0)?, endian.u64(ids, 8)?)?;
        id_bytes_left = id_bytes_left.checked_sub(ids.len())?;
        Some((Attr::parse(attr, endian)?.0, endian.words(ids).collect()))
    });
    entries.collect()
}

/// The bitmap is an array of the writer's `long`, whose width only matters on big-endian machines.
/// Every writer sets the hostname bit, which tells the two widths apart.
fn feature_bits(bitmap: &[u8], endian: Endian) -> Vec<u64> {
    let mut words: Vec<u64> = endian.words(bitmap).collect();
    let first = words.first().copied().unwrap_or(0);
    if endian == Endian::Big
        && first & HOSTNAME_FEATURE == 0
        && (first >> 32) & HOSTNAME_FEATURE != 0
    {
        words
            .iter_mut()
            .for_each(|word| *word = word.rotate_left(32));
    }
    (0..words.len() as u64 * 64)
        .filter(|bit| words[*bit as usize / 64] >> (bit % 64) & 1 == 1)
        .collect()
}
