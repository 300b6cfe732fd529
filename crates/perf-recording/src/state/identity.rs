//! Which file a mapping showed, when its record has an inode in place of a build id.
//!
//! The header then lists build ids by path. perf reads them as it ends, from whatever is at the path by then.

use std::{
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use foldhash::{HashMap, HashSet};

use crate::{
    format::{
        abi,
        bytes::path,
        record::{Inode, Mmap},
    },
    open::{data::Storage, metadata::Metadata},
    symbols::{
        elf::file::Elf,
        files::site::{CLOCK_SLACK, Site},
        search::{
            finder::same_build,
            provenance::{CACHING_TIME, Doubt, FileState},
        },
    },
};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Identity {
    pub build_id: Option<Vec<u8>>,
    /// These two stand in for a missing build id.
    pub inode: Option<Inode>,
    pub doubt: Option<Doubt>,
}

impl Identity {
    pub fn built(build_id: Option<&[u8]>) -> Self {
        Self {
            build_id: build_id.map(Into::into),
            ..Self::default()
        }
    }
}

/// The files that were mapped from one path.
struct MappedFiles {
    last: Inode,
    /// Empty if there was only one.
    earlier: HashSet<Inode>,
    /// Whether they were on several devices, as a host's and a container's are. Otherwise each replaced the one before.
    are_side_by_side: bool,
    /// Whether the header shows one build for the path, which is then what all containers have.
    has_one_build: bool,
    has_code: bool,
    /// Whether a process that mapped it still ran at the end, so that perf could look into its container.
    is_outlived: bool,
    present: Option<Present>,
}

/// The file that is at the path now.
struct Present {
    state: FileState,
    /// Its build id, if the header lists that one. Only read where it matters.
    listed_id: Option<Vec<u8>>,
    /// Whether the header's build id is known to come from this file, whichever was mapped.
    was_read: bool,
}

pub(crate) struct Identities<'a> {
    metadata: &'a Metadata,
    /// When the recording was last written to, and the time of its last record. A copy only seems later.
    end: Option<(SystemTime, u64)>,
    by_path: HashMap<PathBuf, MappedFiles>,
}

impl MappedFiles {
    /// Each container sees an image's files on a device of its own, with a major number of 0. So does each tmpfs,
    /// whose inode numbers repeat, so the number alone is not enough.
    fn is_last(&self, inode: Inode) -> bool {
        let last = self.last;
        let is_same_generation = last.generation == inode.generation;
        let is_vouched_for = self.has_one_build || (is_same_generation && inode.generation != 0);
        (last.number, last.major) == (inode.number, inode.major)
            && (is_same_generation || last.generation == 0 || inode.generation == 0)
            && (last.minor == inode.minor || (inode.major == 0 && is_vouched_for))
    }
}

impl<'a> Identities<'a> {
    /// `mmaps` are in time order. With `may_look`, the paths are those of this machine.
    pub fn new<'m>(
        mmaps: impl Iterator<Item = Mmap<'m>>,
        exited: &HashSet<i32>,
        metadata: &'a Metadata,
        stored: &Storage,
        may_look: bool,
    ) -> Self {
        let mut by_path = HashMap::<PathBuf, MappedFiles>::default();
        for (mmap, inode) in mmaps.filter_map(|mmap| Some((mmap, mmap.inode?))) {
            let files = by_path
                .entry(path(mmap.path).into())
                .or_insert_with(|| MappedFiles {
                    last: inode,
                    earlier: HashSet::default(),
                    are_side_by_side: false,
                    has_one_build: metadata.features.build_id_of(path(mmap.path)).is_some(),
                    has_code: false,
                    is_outlived: false,
                    present: None,
                });
            files.has_code |= mmap.is_executable;
            files.is_outlived |= !exited.contains(&mmap.pid);
            if !files.is_last(inode) {
                files.are_side_by_side |=
                    (files.last.major, files.last.minor) != (inode.major, inode.minor);
                files
                    .earlier
                    .insert(std::mem::replace(&mut files.last, inode));
            } else if inode.generation != 0 {
                files.last = inode;
            }
        }
        let end = stored.written.zip(stored.span.map(|span| span.1));
        for (path, files) in by_path
            .iter_mut()
            .filter(|(path, files)| may_look && files.has_code && path.is_absolute())
        {
            files.present = Present::at(path, files, metadata, end.map(|end| end.0));
        }
        Self {
            metadata,
            end,
            by_path,
        }
    }

    pub fn of(&self, mmap: &Mmap, time: Option<u64>) -> Identity {
        let (path, features) = (path(mmap.path), &self.metadata.features);
        let Some((inode, files)) = mmap.inode.zip(self.by_path.get(path)) else {
            let has_several = features
                .build_ids
                .get(path)
                .is_some_and(|ids| ids.len() > 1);
            let build_id = mmap.build_id.or_else(|| features.build_id_of(path));
            let doubt = (build_id.is_none() && has_several).then_some(Doubt::Contested);
            return Identity {
                doubt,
                ..Identity::built(build_id)
            };
        };
        let is_last = files.is_last(inode);
        let unidentified = |doubt| Identity {
            build_id: None,
            inode: Some(if is_last { files.last } else { inode }),
            doubt,
        };
        let is_contested = !files.earlier.is_empty();
        let build_id = match &files.present {
            Some(present)
                if present.state.is(inode) && self.was_overwritten(&present.state, time) =>
            {
                return unidentified(Some(Doubt::Overwritten));
            }
            Some(present) if present.state.is(inode) && present.listed_id.is_some() => {
                present.listed_id.as_deref()
            }
            Some(present) if !present.state.is(inode) && present.was_read => None,
            _ => features
                .build_id_of(path)
                .filter(|_| is_last && !files.are_side_by_side),
        };
        let is_doubtful = is_contested && (!is_last || files.are_side_by_side);
        build_id.map_or_else(
            || unidentified(is_doubtful.then_some(Doubt::Contested)),
            |id| Identity::built(Some(id)),
        )
    }

    /// On a 64-bit machine, the header has the vdso of 32-bit programs under a name of its own.
    pub fn of_vdso(&self, mmap: &Mmap, is_32_bit: bool) -> Identity {
        let features = &self.metadata.features;
        let is_compat = is_32_bit
            && features
                .machine()
                .is_some_and(|machine| abi::compat(machine) != machine);
        Identity::built(mmap.build_id.or(features.build_id_of(if is_compat {
            "[vdso32]"
        } else {
            "[vdso]"
        })))
    }

    /// Whether the file was written to between `time` and the end of the recording.
    fn was_overwritten(&self, file: &FileState, time: Option<u64>) -> bool {
        let Some((time, (written, last_time))) = time.zip(self.end) else {
            return false;
        };
        // The recording's clock may run up to a thousandth faster than the time of day.
        let since = Duration::from_nanos(last_time.saturating_sub(time) / 1000 * 999);
        let mapped_by = written
            .checked_sub(since)
            .and_then(|latest| latest.checked_add(CLOCK_SLACK));
        mapped_by.is_some_and(|mapped_by| mapped_by < file.modified) && file.modified <= written
    }
}

impl Present {
    fn at(
        path: &Path,
        files: &MappedFiles,
        metadata: &Metadata,
        written: Option<SystemTime>,
    ) -> Option<Self> {
        let file = Site::from(path.to_owned()).open()?;
        let state = FileState::of(&file)?;
        let is_plain = files.earlier.is_empty() && state.is(files.last);
        let listed = metadata.features.build_ids.get(path).filter(|_| !is_plain);
        let listed_id = listed.and_then(|listed| {
            let own = Elf::build_id_of(&file)?;
            listed.iter().find(|id| same_build(id, &own)).cloned()
        });
        let was_mapped = files
            .earlier
            .iter()
            .chain([&files.last])
            .any(|&inode| state.is(inode));
        let was_there = written.is_some_and(|written| state.changed <= written + CACHING_TIME);
        let was_read_inside = files.is_outlived && state.is_on_other_device(files.last);
        let was_read = listed_id.is_some() && (was_mapped || (was_there && !was_read_inside));
        Some(Self {
            was_read,
            listed_id,
            state,
        })
    }
}
