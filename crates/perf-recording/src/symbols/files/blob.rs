//! Bytes that are cheap to share: part of a mapped file, or of a buffer.

use std::{
    fmt,
    fs::{self, File},
    io::Read,
    ops::{Deref, Range},
    path::Path,
    sync::Arc,
};

use crate::mapping::Mapping;

enum Backing {
    Mapped(Mapping),
    Owned(Vec<u8>),
}

#[derive(Clone)]
pub struct Blob {
    backing: Arc<Backing>,
    range: Range<usize>,
}

/// Paths come from recordings. Opening a FIFO blocks and opening a device can act, so look first.
pub fn open_regular(path: &Path) -> Option<File> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    File::open(path).ok()
}

impl Blob {
    pub fn map(file: &File) -> Option<Self> {
        let map = Mapping::shared(file).ok()?;
        Some(Self {
            range: 0..map.len(),
            backing: Arc::new(Backing::Mapped(map)),
        })
    }

    /// For files in /proc, which cannot be mapped, and for files that are still being written.
    pub fn read(file: File, limit: u64) -> Option<Self> {
        let mut bytes = Vec::new();
        file.take(limit).read_to_end(&mut bytes).ok()?;
        Some(bytes.into())
    }

    /// Gives back the pages of its file that were read.
    pub fn release(&self) {
        if let Backing::Mapped(map) = &*self.backing {
            map.release();
        }
    }

    /// `part`, which must be a slice of this blob, as a blob.
    pub fn share(&self, part: &[u8]) -> Self {
        let start = self.range.start
            + part
                .first()
                .and_then(|first| self.element_offset(first))
                .unwrap_or(0);
        Self {
            backing: Arc::clone(&self.backing),
            range: start..start + part.len(),
        }
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Self {
            range: 0..bytes.len(),
            backing: Arc::new(Backing::Owned(bytes)),
        }
    }
}

impl Default for Blob {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl Deref for Blob {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &*self.backing {
            Backing::Mapped(map) => &map[self.range.clone()],
            Backing::Owned(bytes) => &bytes[self.range.clone()],
        }
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}

// SAFETY: the bytes sit behind an Arc and are never changed, so they stay put when a blob moves.
unsafe impl gimli::StableDeref for Blob {}
// SAFETY: a clone shares the Arc and the range, so it points at the same bytes.
unsafe impl gimli::CloneStableDeref for Blob {}
