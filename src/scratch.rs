//! Files and folders that must not outlive unfinished work, whether it fails or a signal ends the process.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

/// How many were made, and by that order each path and whether it goes with all that it holds.
type Pending = (u64, BTreeMap<u64, (PathBuf, bool)>);

static PENDING: Mutex<Pending> = Mutex::new((0, BTreeMap::new()));

fn pending() -> MutexGuard<'static, Pending> {
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

fn remove((path, with_contents): (PathBuf, bool)) {
    _ = if with_contents {
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path))
    } else {
        fs::remove_dir(path)
    };
}

/// Removes its path when dropped, unless it is kept.
pub struct Scratch(u64);

/// What a later run removes if this one is killed. While it is in use, it is locked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScratchKind {
    /// The file that becomes an export.
    Draft,
    /// The folder that queries spill into.
    Spill,
}

const RANDOM_LETTERS: usize = 12;

impl ScratchKind {
    fn prefix(self) -> &'static str {
        if self == Self::Draft {
            ".perf-sql-draft-"
        } else {
            "perf-sql-spill-"
        }
    }
}

pub fn is_own(file: &fs::Metadata) -> bool {
    // SAFETY: geteuid takes nothing and cannot fail.
    file.uid() == unsafe { libc::geteuid() }
}

/// Removes this user's leftovers from `folder`.
pub fn remove_abandoned(folder: &Path, kind: ScratchKind) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let letters = name
            .to_str()
            .and_then(|name| name.strip_prefix(kind.prefix()));
        let open = || {
            File::options()
                .read(true)
                .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
                .open(entry.path())
        };
        if letters.is_some_and(|letters| {
            letters.len() == RANDOM_LETTERS && letters.chars().all(char::is_alphanumeric)
        }) && let Ok(file) = open()
            && file
                .metadata()
                .is_ok_and(|found| is_own(&found) && found.is_dir() == (kind == ScratchKind::Spill))
            && file.try_lock().is_ok()
        {
            remove((entry.path(), true));
        }
    }
}

impl Scratch {
    /// Makes a file or a folder of a new name. It stays locked while the returned file is open.
    pub fn create(
        folder: &Path,
        kind: ScratchKind,
        mode: u32,
    ) -> io::Result<(PathBuf, File, Self)> {
        let make = |path: &Path| {
            let file = match kind {
                ScratchKind::Draft => Ok(File::options()
                    .write(true)
                    .create_new(true)
                    .mode(mode)
                    .open(path)?),
                ScratchKind::Spill => DirBuilder::new()
                    .mode(mode)
                    .create(path)
                    .map(|()| File::open(path))?,
            };
            // Without locks in this file system, no other run can remove it either.
            let file = file.inspect(|file| _ = file.lock());
            // Another run may have taken it for abandoned before it was locked. This error asks for a new name.
            if path.exists() {
                file
            } else {
                Err(io::ErrorKind::AlreadyExists.into())
            }
        };
        let made = tempfile::Builder::new()
            .prefix(kind.prefix())
            .rand_bytes(RANDOM_LETTERS)
            .disable_cleanup(true)
            .make_in(folder, make)?;
        let (file, path) = made.into_parts();
        Ok((path.to_path_buf(), file, Self::new(&path)))
    }

    pub fn new(path: &Path) -> Self {
        Self::register(path, true)
    }

    /// For a folder that is removed only if nothing is in it.
    pub fn empty_folder(path: &Path) -> Self {
        Self::register(path, false)
    }

    fn register(path: &Path, with_contents: bool) -> Self {
        let (count, paths) = &mut *pending();
        *count += 1;
        paths.insert(*count, (path.into(), with_contents));
        Self(*count)
    }

    pub fn keep(self) {
        pending().1.remove(&self.0);
    }

    /// Keeps them all if `step` succeeds. No signal's clean-up comes between the two.
    pub fn keep_all_after(all: Vec<Self>, step: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let mut pending = pending();
        let outcome = step().map(|()| {
            all.iter()
                .for_each(|scratch| _ = pending.1.remove(&scratch.0))
        });
        drop(pending);
        outcome
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        pending().1.remove(&self.0).into_iter().for_each(remove);
    }
}

/// Removes everything, and holds off further changes while `end` ends the process.
pub fn remove_all_and(end: impl FnOnce()) {
    let mut pending = pending();
    std::mem::take(&mut pending.1)
        .into_values()
        .rev()
        .for_each(remove);
    end();
}
