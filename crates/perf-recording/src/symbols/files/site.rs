//! Where a file may be opened: on this machine, or through a recorded process that still runs.

use std::{
    fs::{self, File},
    os::{
        fd::AsRawFd,
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use rustix::fs::{Mode, OFlags, ResolveFlags};

use super::blob::open_regular;

#[derive(Clone, Default)]
pub struct Site {
    pub path: PathBuf,
    /// The process whose root the path starts from.
    pub process: Option<Arc<RunningProcess>>,
    /// Whether the path is one of the process's `map_files`, which lead to a file even after it is deleted.
    is_mapping: bool,
}

impl Site {
    pub fn inside(process: &Arc<RunningProcess>, path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            process: Some(Arc::clone(process)),
            is_mapping: false,
        }
    }

    /// The file that the process has mapped at `address`, whatever became of its name.
    pub fn mapped_by(process: &Arc<RunningProcess>, address: u64) -> Self {
        Self {
            is_mapping: true,
            ..Self::inside(process, address.to_string())
        }
    }

    /// Another path from the same root.
    pub fn with_path(&self, path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            process: self.process.clone(),
            is_mapping: false,
        }
    }

    pub fn open(&self) -> Option<File> {
        match &self.process {
            None => open_regular(&self.path),
            Some(process) if self.is_mapping => {
                process.open_mapping(self.path.to_str()?.parse().ok()?)
            }
            Some(process) => process.open(&self.path),
        }
    }

    /// The path as a user of this machine would type it.
    pub fn shown(&self) -> PathBuf {
        match &self.process {
            None => self.path.clone(),
            Some(process) if self.is_mapping => process.entry("map_files"),
            Some(process) => process
                .entry("root")
                .join(self.path.strip_prefix("/").unwrap_or(&self.path)),
        }
    }
}

impl From<PathBuf> for Site {
    fn from(path: PathBuf) -> Self {
        Self {
            path,
            ..Self::default()
        }
    }
}

impl PartialEq for Site {
    fn eq(&self, other: &Self) -> bool {
        let pid = |site: &Self| site.process.as_ref().map(|process| process.pid);
        self.path == other.path && pid(self) == pid(other)
    }
}

/// A process of this machine that has a recorded pid. Nothing is read through it unless it is the recorded one.
pub struct RunningProcess {
    pid: i32,
    /// When the recording ended.
    recorded_by: SystemTime,
    /// Addresses at which the recorded process had files.
    landmarks: Vec<(u64, PathBuf)>,
    /// Its start time, if it is the recorded process.
    verified: OnceLock<Option<u64>>,
}

struct Region {
    addresses: std::ops::Range<u64>,
    path: Vec<u8>,
}

impl RunningProcess {
    pub fn new(pid: i32, recorded_by: SystemTime, landmarks: Vec<(u64, PathBuf)>) -> Self {
        Self {
            pid,
            recorded_by,
            landmarks,
            verified: OnceLock::new(),
        }
    }

    /// Whether the process with this pid sees other files or pids than we do. `None` if we cannot look into one.
    pub fn is_contained(pid: i32) -> Option<bool> {
        let identity = |path: String| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        let differs = |entry| {
            Some(
                identity(format!("/proc/{pid}/{entry}"))?
                    != identity(format!("/proc/self/{entry}"))?,
            )
        };
        Some(differs("root")? || differs("ns/mnt")? || differs("ns/pid") == Some(true))
    }

    fn entry(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid).into()
    }

    /// In hundredths of a second since the boot.
    fn start_time(&self) -> Option<u64> {
        const FIELD_AFTER_NAME: usize = 19;
        let stat = fs::read(self.entry("stat")).ok()?;
        let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        after_name
            .split_whitespace()
            .nth(FIELD_AFTER_NAME)?
            .parse()
            .ok()
    }

    fn regions(&self) -> Vec<Region> {
        let region = |line: &[u8]| {
            let mut words = line.splitn(6, |&byte| byte == b' ');
            let (start, end) = str::from_utf8(words.next()?).ok()?.split_once('-')?;
            let addresses =
                u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
            Some(Region {
                addresses,
                path: words.nth(4)?.trim_ascii_start().into(),
            })
        };
        fs::read(self.entry("maps"))
            .unwrap_or_default()
            .split(|&byte| byte == b'\n')
            .filter_map(region)
            .collect()
    }

    /// A process that started before the recording ended had this pid then. A copy of a recording looks younger
    /// than it is, and perf may have counted pids in another namespace, so the mappings must agree too.
    fn verify(&self) -> Option<u64> {
        let started = self.start_time()?;
        let start = boot_time()? + Duration::from_millis(started * 10);
        (start <= self.recorded_by + CLOCK_SLACK).then_some(())?;
        let regions = self.regions();
        let is_there = |(address, path): &&(u64, PathBuf)| {
            let name = path.file_name().unwrap_or_default().as_bytes();
            let holds = |region: &Region| memchr::memmem::find(&region.path, name).is_some();
            regions
                .iter()
                .any(|region| region.addresses.contains(address) && holds(region))
        };
        (2 * self.landmarks.iter().filter(is_there).count() > self.landmarks.len())
            .then_some(started)
    }

    /// The start time is read after `value`, so that a pid which was reused meanwhile is noticed.
    fn if_recorded<T>(&self, value: impl FnOnce() -> Option<T>) -> Option<T> {
        let started = (*self.verified.get_or_init(|| self.verify()))?;
        value().filter(|_| self.start_time() == Some(started))
    }

    /// Its pid as it sees it.
    pub fn inner_pid(&self) -> Option<i32> {
        self.if_recorded(|| {
            let status = fs::read(self.entry("status")).ok()?;
            let status = String::from_utf8_lossy(&status);
            status
                .lines()
                .find_map(|line| line.strip_prefix("NSpid:"))?
                .split_whitespace()
                .last()?
                .parse()
                .ok()
        })
    }

    /// The kernel resolves the path as the process would, so no symbolic link leads out of its root.
    fn open(&self, path: &Path) -> Option<File> {
        self.if_recorded(|| {
            let flags = OFlags::PATH | OFlags::CLOEXEC;
            let root = rustix::fs::open(self.entry("root"), flags, Mode::empty()).ok()?;
            let within = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
            let found = rustix::fs::openat2(root, path, flags, Mode::empty(), within).ok()?;
            open_regular(Path::new(&format!("/proc/self/fd/{}", found.as_raw_fd())))
        })
    }

    fn open_mapping(&self, address: u64) -> Option<File> {
        self.if_recorded(|| {
            let Region { addresses, path } = self
                .regions()
                .into_iter()
                .find(|it| it.addresses.contains(&address))?;
            // Only root may open `map_files`, but a process's owner may open its program.
            let is_program = fs::read_link(self.entry("exe"))
                .is_ok_and(|exe| exe.as_os_str().as_bytes() == path);
            let name = format!("map_files/{:x}-{:x}", addresses.start, addresses.end);
            open_regular(&self.entry(if is_program { "exe" } else { &name }))
        })
    }
}

/// The times of files and processes count in ticks of up to 10 ms.
pub const CLOCK_SLACK: Duration = Duration::from_millis(20);

pub fn boot_time() -> Option<SystemTime> {
    let seconds = fs::read_to_string("/proc/uptime")
        .ok()?
        .split(' ')
        .next()?
        .parse()
        .ok()?;
    SystemTime::now().checked_sub(Duration::try_from_secs_f64(seconds).ok()?)
}
