//! Files and folders that must not outlive unfinished work, whether it fails or a signal ends the process.

use std::{
    collections::BTreeMap,
    fs, io,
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

impl Scratch {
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
        let outcome = step().map(|()| all.iter().for_each(|scratch| _ = pending.1.remove(&scratch.0)));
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
    std::mem::take(&mut pending.1).into_values().rev().for_each(remove);
    end();
}
