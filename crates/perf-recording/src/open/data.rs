//! The bytes of a recording: mapped files, with piped and compressed input spooled to unlinked ones.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    ops::Range,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use super::{chunk::Chunk, stamp::Stamp};
use crate::{
    error::{Error, ErrorKind, Result, fail},
    format::header,
    mapping::Mapping,
    progress::Progress,
    symbols::files::site::CLOCK_SLACK,
};

/// How much of the files may be read before their pages are given back.
const RESIDENT_BYTES: usize = 32 << 20;
const COPY_BYTES: usize = 1 << 20;

/// Where and when a recording was stored, which helps to find its binaries. Unknown for a pipe.
pub struct Storage {
    /// The folder of its first file. If perf made that folder, the one around it too.
    pub folders: Vec<PathBuf>,
    pub created: Option<SystemTime>,
    pub written: Option<SystemTime>,
    /// The times of its first and last record.
    pub span: Option<(u64, u64)>,
}

impl Storage {
    /// Whether the file existed for as long as the recording lasted, which a copy has not.
    pub fn is_original(&self) -> bool {
        let lasted = Duration::from_nanos(
            self.span
                .map_or(0, |(first, last)| (last - first) / 1000 * 999),
        );
        let age = self
            .written
            .zip(self.created)
            .and_then(|(written, created)| written.duration_since(created).ok());
        age.is_some_and(|age| age + CLOCK_SLACK / 2 >= lasted)
    }
}

#[derive(Clone)]
pub struct Segment {
    pub bytes: Arc<Mapping>,
    /// The position of its first byte, counting all segments end to end.
    pub base: u64,
    pub records: Range<usize>,
}

#[derive(Default)]
pub struct Data {
    pub segments: Vec<Segment>,
    pub stamps: Vec<Stamp>,
    pub size: u64,
    touched: AtomicUsize,
}

/// Whether `path` is a folder that `perf record --threads` wrote.
pub fn is_recording_folder(path: &Path) -> bool {
    path.join("data").is_file()
        && (path.join("data.0").is_file() || path.join("kcore_dir").is_dir())
}

/// Whether the file starts like a recording.
pub fn is_recording_file(path: &Path) -> io::Result<bool> {
    let mut magic = Vec::new();
    File::open(path)?.take(8).read_to_end(&mut magic)?;
    Ok(header::byte_order(&magic).is_ok())
}

/// Whether the file is a recording, or one of the parts in a recording's folder.
pub fn is_part_of_recording(file: &Path) -> bool {
    let is_part = |part: &Path| {
        let name = part.file_name().unwrap_or_default().to_string_lossy();
        let is_numbered = name
            .strip_prefix("data.")
            .is_some_and(|number| number.parse::<u32>().is_ok());
        (is_numbered || name == "data" || name.starts_with("kcore_dir"))
            && part.parent().is_some_and(is_recording_folder)
    };
    is_recording_file(file).unwrap_or(false) || file.ancestors().take(2).any(is_part)
}

pub(crate) fn unreadable(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound => {
            Error::new("no such file; name a recording, or make one with perf record")
        }
        io::ErrorKind::PermissionDenied => Error::new(
            "permission denied; if root recorded it, run with sudo or take it over with sudo chown",
        ),
        _ => Error::new(error),
    }
}

pub(crate) fn no_room(cause: impl std::fmt::Display) -> Error {
    let folder = std::env::temp_dir();
    Error::of_kind(
        ErrorKind::Resources,
        format!(
            "cannot spool it to {}: {cause}; set TMPDIR to a folder with room",
            folder.display()
        ),
    )
}

fn spool(mut input: impl Read, progress: &Progress) -> Result<Mapping> {
    let mut buffer = Vec::with_capacity(COPY_BYTES);
    // Refuse other kinds of input before copying what may never end.
    input.by_ref().take(8).read_to_end(&mut buffer)?;
    header::byte_order(&buffer)?;
    let mut file = tempfile::tempfile().map_err(no_room)?;
    while !buffer.is_empty() {
        file.write_all(&buffer).map_err(no_room)?;
        progress.advance(buffer.len() as u64)?;
        buffer.clear();
        input
            .by_ref()
            .take(COPY_BYTES as u64)
            .read_to_end(&mut buffer)?;
    }
    Ok(Mapping::new(&file)?)
}

impl Data {
    pub fn open(path: &Path, progress: &Progress) -> Result<Self> {
        let mut data = Self::default();
        if path == Path::new("-") {
            return Self::spooled(io::stdin().lock(), progress);
        } else if path.is_dir() {
            data.add_file(&path.join("data"))?;
        } else if fs::metadata(path).map_err(unreadable)?.is_file() {
            data.add_file(path)?;
        } else {
            return Self::spooled(File::open(path).map_err(unreadable)?, progress);
        }
        Ok(data)
    }

    pub(crate) fn spooled(input: impl Read, progress: &Progress) -> Result<Self> {
        let mut data = Self::default();
        data.push(spool(input, progress)?);
        Ok(data)
    }

    /// Parts of a recording that were copied elsewhere, of which `size` bytes have been read.
    pub(crate) fn of_segments(segments: Vec<Segment>, size: u64) -> Self {
        Self {
            segments,
            size,
            ..Self::default()
        }
    }

    fn add_file(&mut self, path: &Path) -> Result<()> {
        let file = File::open(path).map_err(unreadable)?;
        self.stamps.push(Stamp::new(path, &file.metadata()?));
        self.push(Mapping::new(&file)?);
        Ok(())
    }

    fn push(&mut self, bytes: Mapping) {
        let (base, length) = (self.size, bytes.len());
        self.size += length as u64;
        self.segments.push(Segment {
            base,
            records: 0..length,
            bytes: bytes.into(),
        });
    }

    /// Adds bytes that are no part of the files, and gives their segment.
    pub(super) fn add_made(&mut self, bytes: &[u8]) -> Result<u16> {
        let index = self
            .segments
            .len()
            .try_into()
            .map_err(|_| Error::new("it has too many files"))?;
        let mut file = File::from(
            rustix::fs::memfd_create("perf-sql", rustix::fs::MemfdFlags::CLOEXEC)
                .map_err(io::Error::from)?,
        );
        file.write_all(bytes)?;
        let base = self
            .segments
            .last()
            .map_or(0, |last| last.base + last.bytes.len() as u64);
        // Ids count in words.
        self.segments.push(Segment {
            base: base.next_multiple_of(8),
            records: 0..bytes.len(),
            bytes: Mapping::new(&file)?.into(),
        });
        Ok(index)
    }

    pub(crate) fn position_of(&self, chunk: &Chunk) -> u64 {
        self.segments[usize::from(chunk.segment)].base + chunk.range.start as u64
    }

    /// The segment that holds a position, and the offset into it.
    pub(super) fn place_of(&self, position: u64) -> Option<(u16, usize)> {
        let index = self
            .segments
            .partition_point(|segment| segment.base <= position)
            .checked_sub(1)?;
        Some((
            index as u16,
            (position - self.segments[index].base) as usize,
        ))
    }

    pub fn first_file(&self) -> &[u8] {
        &self.segments[0].bytes
    }

    pub fn storage(&self, span: Option<(u64, u64)>) -> Storage {
        let first = self.stamps.first().map(|stamp| &stamp.path);
        let folders = first.iter().flat_map(|path| {
            let is_in_own_folder =
                path.ends_with("data") && path.parent().is_some_and(is_recording_folder);
            path.ancestors()
                .skip(1)
                .take(1 + usize::from(is_in_own_folder))
                .map(Path::to_owned)
        });
        Storage {
            folders: folders.collect(),
            created: first
                .as_ref()
                .and_then(|path| fs::metadata(path).ok()?.created().ok()),
            written: self.stamps.iter().filter_map(|stamp| stamp.modified).max(),
            span,
        }
    }

    /// Notes where the first file's records lie, and adds the `data.N` files of a folder.
    pub fn locate_records(&mut self, records: Range<usize>, is_folder: bool) -> Result<()> {
        self.segments[0].records = records;
        let Some(first) = self.stamps.first().filter(|_| is_folder) else {
            return Ok(());
        };
        let folder = first.path.with_file_name(".");
        let number = |name: &str| name.strip_prefix("data.")?.parse::<u16>().ok();
        let names = fs::read_dir(&folder)
            .map_err(unreadable)?
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let last = names.filter_map(|name| number(&name)).max();
        let Some(last) = last.or(folder.join("kcore_dir").is_dir().then_some(u16::MAX)) else {
            fail!(
                "its records are in data.N files that are not beside it; name the folder that perf wrote"
            );
        };
        for number in 0..last.wrapping_add(1) {
            let path = folder.join(format!("data.{number}"));
            if !path.is_file() {
                fail!("data.{number} is missing from the folder; copy the whole folder again");
            }
            self.add_file(&path)?;
        }
        Ok(())
    }

    /// Counts bytes that were read, and now and then gives all pages back, so memory does not grow with the file.
    pub fn touch(&self, length: usize) {
        if self.touched.fetch_add(length, Relaxed) + length >= RESIDENT_BYTES {
            self.release();
        }
    }

    /// Whether a file was cut short under a read.
    pub fn is_cut(&self) -> bool {
        self.segments.iter().any(|segment| segment.bytes.is_cut())
    }

    pub fn release(&self) {
        self.touched.store(0, Relaxed);
        for segment in &self.segments {
            segment.bytes.release();
        }
    }

    pub fn digest(&self, progress: &Progress) -> Result<String> {
        let mut hasher = blake3::Hasher::new();
        for part in self
            .segments
            .iter()
            .flat_map(|segment| segment.bytes.chunks(COPY_BYTES))
        {
            progress.check()?;
            hasher.update(part);
            self.touch(part.len());
        }
        Ok(hasher.finalize().to_string())
    }
}
