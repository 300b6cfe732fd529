//! Telling whether perf is still writing a file.

use std::{
    fs::File,
    io,
    os::{fd::AsRawFd, unix::fs::FileExt},
    path::Path,
    time::Duration,
};

use crate::{
    error::Result,
    format::header::{EXTENT_BYTES, Extent},
};

/// A file that nobody has open for writing is taken as ended after so long without a change.
pub(super) const PATIENCE: Duration = Duration::from_secs(3);

pub(super) fn extent(file: &File) -> Result<Option<Extent>> {
    let mut start = [0; EXTENT_BYTES];
    let length = file.read_at(&mut start, 0)?;
    Extent::of(&start[..length])
}

/// The kernel grants a lease for reading only while nobody has the file open for writing. `None` where it grants none at
/// all, as on another user's file.
fn has_writer(file: &File) -> Option<bool> {
    const F_SETSIG: libc::c_int = 10;
    // SAFETY: these requests take only numbers. A writer who comes during the lease causes a signal, so that is made one
    // which is ignored.
    unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG);
        if libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) != 0 {
            return (io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock)
                .then_some(true);
        }
        libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_UNLCK);
    }
    Some(false)
}

/// Whether its recorder was killed, or wrote a stream, which has no mark at its end.
pub(super) fn is_abandoned(file: &File) -> bool {
    let modified = file.metadata().and_then(|file| file.modified());
    let is_recent = modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < PATIENCE));
    !is_recent && has_writer(file) == Some(false)
}

/// Whether `path` is standard input, a pipe, or a file that may get more records.
pub fn is_growing(path: &Path) -> bool {
    let is_unfinished = |file: File| {
        let is_open = |extent: Option<Extent>| extent.is_none_or(|extent| extent.end.is_none());
        extent(&file).is_ok_and(is_open) && !is_abandoned(&file)
    };
    match path.metadata() {
        _ if path == Path::new("-") => true,
        Ok(file) if file.is_file() => File::open(path).is_ok_and(is_unfinished),
        other => other.is_ok_and(|file| !file.is_dir()),
    }
}
