//! The files of `perf record --switch-output`. The closing totals of the last one count the drops of them all.

use std::{
    ffi::OsStr,
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use super::metadata::Metadata;
use crate::{format::attr::Flag, symbols::files::site::Site};

/// Whether an earlier file holds the start of this run. perf 7.2 records no command line to tell.
pub(crate) fn is_continuation(path: &Path, metadata: &Metadata, starts_workload: bool) -> bool {
    let has_workload = metadata
        .layouts
        .all()
        .iter()
        .any(|layout| layout.attr.has(Flag::EnableOnExec));
    let by_options = || metadata.features.was_run_with("--switch-o");
    let by_neighbor = || {
        let own = events_of(path, metadata);
        own.is_some() && previous(path).and_then(|earlier| events_of(&earlier, metadata)) == own
    };
    !starts_workload
        && (has_workload
            || if timestamp(path).is_some() {
                by_neighbor()
            } else {
                by_options()
            })
}

fn timestamp(path: &Path) -> Option<&OsStr> {
    path.extension().filter(|suffix| {
        suffix.len() == 16 && suffix.as_encoded_bytes().iter().all(u8::is_ascii_digit)
    })
}

fn previous(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let neighbors = fs::read_dir(path.parent()?)
        .ok()?
        .flatten()
        .map(|entry| entry.path());
    neighbors
        .filter(|other| {
            other.file_stem() == path.file_stem() && timestamp(other).is_some() && *other < path
        })
        .max()
}

/// The bytes between the header and the data. They hold the events' ids, which no two runs of one boot share.
fn events_of(path: &Path, metadata: &Metadata) -> Option<Vec<u8>> {
    const HEADER_SIZE: usize = 104;
    const DATA_OFFSET_AT: usize = 40;
    const ENOUGH: usize = 4096;
    let mut start = Vec::new();
    Site::from(path.to_owned())
        .open()?
        .take(ENOUGH as u64)
        .read_to_end(&mut start)
        .ok()?;
    let end = metadata
        .endian
        .u64(&start, DATA_OFFSET_AT)?
        .min(ENOUGH as u64);
    Some(start.get(HEADER_SIZE..end as usize)?.to_vec())
}
