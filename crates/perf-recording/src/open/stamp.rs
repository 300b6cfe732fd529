//! What tells a file from a later state of it.

use std::{
    fs::{self, File},
    hash::BuildHasher,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

#[derive(Debug, Clone)]
pub struct Stamp {
    pub path: PathBuf,
    identity: (u64, u64),
    size: u64,
    pub modified: Option<SystemTime>,
    /// A hash of the last bytes, which stay if the file only grows.
    ending: Option<u64>,
}

fn ending(path: &Path, size: u64) -> Option<u64> {
    let mut bytes = vec![0; size.min(4096) as usize];
    let start = size - bytes.len() as u64;
    File::open(path)
        .and_then(|file| file.read_exact_at(&mut bytes, start))
        .ok()?;
    Some(foldhash::quality::FixedState::default().hash_one(bytes))
}

/// The path that stays right if the process changes its folder, as a notebook may. `-` stays standard input.
pub fn anchored(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path)
        .ok()
        .filter(|_| path != Path::new("-"));
    absolute.unwrap_or_else(|| path.into())
}

impl Stamp {
    pub fn new(path: &Path, file: &fs::Metadata) -> Self {
        let ending = file.is_file().then(|| ending(path, file.len())).flatten();
        Self {
            path: anchored(path),
            identity: (file.dev(), file.ino()),
            size: file.len(),
            modified: file.modified().ok(),
            ending,
        }
    }

    pub fn is_current(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|now| self.is_same_file(&now) && self.is_unwritten(&now))
    }

    /// Whether the bytes that were opened are still there: the file is unchanged, has grown, or has been replaced whole.
    pub fn is_intact(&self) -> bool {
        let Some(now) = fs::metadata(&self.path)
            .ok()
            .filter(|now| self.is_same_file(now))
        else {
            return true;
        };
        self.is_unwritten(&now)
            || (now.len() > self.size && ending(&self.path, self.size) == self.ending)
    }

    pub fn is_same_file(&self, file: &fs::Metadata) -> bool {
        self.identity == (file.dev(), file.ino())
    }

    fn is_unwritten(&self, now: &fs::Metadata) -> bool {
        now.len() == self.size && now.modified().ok() == self.modified
    }
}
