//! Telling the file that was mapped from another at its path, where no build id does.

use std::{
    fs::{self, File},
    os::{fd::AsRawFd, unix::fs::MetadataExt},
    time::{Duration, SystemTime},
};

use object::Architecture;

use super::finder::SymbolOptions;
use crate::{format::record::Inode, symbols::elf::file::Elf};

/// How long after its last write perf may still be filling its build-id cache.
pub const CACHING_TIME: Duration = Duration::from_secs(2);

/// A file as it is now.
pub struct FileState {
    inode: Inode,
    /// Whether the device is the one that the kernel records. Overlays and btrfs show one of their own.
    has_true_device: bool,
    pub modified: SystemTime,
    /// Unlike the time of modification, this one also moves when a file is renamed or linked.
    pub changed: SystemTime,
    links: u64,
}

impl FileState {
    pub fn of(file: &File) -> Option<Self> {
        const TMPFS_MAGIC: u32 = 0x0102_1994;
        let metadata = file.metadata().ok()?;
        let (major, minor) = (
            rustix::fs::major(metadata.dev()),
            rustix::fs::minor(metadata.dev()),
        );
        let is_tmpfs =
            || rustix::fs::fstatfs(file).is_ok_and(|system| system.f_type as u32 == TMPFS_MAGIC);
        let since_epoch = Duration::new(
            metadata.ctime().try_into().ok()?,
            metadata.ctime_nsec() as u32,
        );
        Some(Self {
            inode: Inode {
                major,
                minor,
                number: metadata.ino(),
                generation: generation(file),
            },
            has_true_device: major != 0 || is_tmpfs(),
            modified: metadata.modified().ok()?,
            changed: SystemTime::UNIX_EPOCH.checked_add(since_epoch)?,
            links: metadata.nlink(),
        })
    }

    pub fn is_on_other_device(&self, recorded: Inode) -> bool {
        self.has_true_device
            && (self.inode.major, self.inode.minor) != (recorded.major, recorded.minor)
    }

    pub fn is(&self, recorded: Inode) -> bool {
        let own = self.inode;
        // An overlay keeps the number of its layer in the high bits.
        own.number as u32 == recorded.number as u32
            && match (own.generation, recorded.generation) {
                (0, _) | (_, 0) => !self.is_on_other_device(recorded),
                (own, recorded) => own == recorded,
            }
    }
}

/// What tells apart the files that have had one inode number, or 0 if the file system does not say.
fn generation(file: &File) -> u64 {
    let mut word = [0u32; 2];
    // SAFETY: the request writes at most a `long` to the pointer, and the array has room for one.
    let status =
        unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, word.as_mut_ptr()) };
    if status == 0 { word[0].into() } else { 0 }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Doubt {
    /// The path has led to other files too, so only the inode can vouch for one.
    Contested,
    /// The file was written to after this mapping of it was made.
    Overwritten,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Provenance {
    pub is_foreign: bool,
    pub machine: Option<String>,
    pub written: Option<SystemTime>,
    pub inode: Option<Inode>,
    pub doubt: Option<Doubt>,
}

impl Provenance {
    /// Why `elf`, which was read from `file`, is not the recorded one.
    pub(crate) fn objection(
        &self,
        elf: &Elf,
        file: &File,
        options: &SymbolOptions,
    ) -> Option<&'static str> {
        let family = match elf.architecture {
            Architecture::X86_64 | Architecture::I386 => ["x86", "i"],
            Architecture::Aarch64 | Architecture::Arm => ["aarch64", "arm"],
            _ => ["", ""],
        };
        if self
            .machine
            .as_ref()
            .is_some_and(|machine| !family.iter().any(|prefix| machine.starts_with(prefix)))
        {
            return Some("is for another architecture");
        }
        let Some(state) = FileState::of(file) else {
            return Some("cannot be examined");
        };
        let is_mapped = self.inode.map(|inode| state.is(inode));
        let is_of_process = elf.site.process.is_some();
        match self.doubt {
            Some(Doubt::Overwritten) => return Some("was overwritten after it was mapped"),
            Some(Doubt::Contested) if is_mapped != Some(true) => {
                return Some(
                    "may not be the file that was mapped, since the path has led to others",
                );
            }
            _ if options.symfs.is_some() && !is_of_process => return None,
            _ => {}
        }
        let is_foreign = self.is_foreign && !is_of_process;
        let system_folders = ["/usr", "/lib", "/lib64", "/bin", "/sbin"];
        if is_foreign
            && system_folders
                .iter()
                .any(|folder| elf.site.path.starts_with(folder))
        {
            return Some(
                "belongs to this machine, but the recording is from another and has no build id for it",
            );
        }
        if !is_foreign && is_mapped == Some(false) {
            return Some(
                "is not the inode that was mapped, and no build id tells more (--symfs / trusts it)",
            );
        }
        let written = self.written.filter(|&written| state.changed > written)?;
        let is_only_relinked = is_mapped == Some(true)
            && state.modified <= written
            && (state.links == 0 || (state.links > 1 && was_cached(elf, &state, written, options)));
        (!is_only_relinked).then_some(
            "changed after the recording, which has no build id for it (--symfs / trusts it)",
        )
    }
}

/// Whether perf linked this build into its cache as it ended, which counts as a change of the file.
fn was_cached(elf: &Elf, state: &FileState, written: SystemTime, options: &SymbolOptions) -> bool {
    let Some(build_id) = &elf.build_id else {
        return false;
    };
    let mut entries = options
        .cache_entries(build_id)
        .into_iter()
        .filter_map(|entry| fs::metadata(entry.join("elf")).ok());
    let path = elf.site.path.strip_prefix("/").unwrap_or(&elf.site.path);
    if options
        .caches()
        .iter()
        .any(|cache| cache.join(path).is_dir())
    {
        entries.any(|entry| entry.ino() == state.inode.number)
    } else {
        // Another user's cache, as after sudo.
        state.changed <= written + CACHING_TIME
    }
}
