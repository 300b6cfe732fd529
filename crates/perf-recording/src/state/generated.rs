//! The code that each process generated or inherited, and where its runtime describes it.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use foldhash::HashSet;

use crate::{
    format::record::Inode,
    symbols::{
        files::{
            blob::Blob,
            site::{RunningProcess, Site},
        },
        jit::{
            code::{DumpFile, JitCode, JitFunction},
            jitdump::JitDump,
        },
        search::{finder::SymbolOptions, provenance::FileState},
    },
};

/// A day of a busy runtime gives a jitdump of a few gigabytes.
const MAX_FILE_BYTES: u64 = 16 << 30;
/// How many forks back inherited code is looked for.
const MAX_ANCESTORS: usize = 64;

/// What the runtimes of one recording have in common.
pub(crate) struct Surroundings {
    pub options: Arc<SymbolOptions>,
    /// Where the recording lies.
    pub folders: Vec<PathBuf>,
    pub is_foreign: bool,
    pub has_monotonic_clock: bool,
    /// The pids that several recorded processes had, each in its own container.
    pub shared_pids: HashSet<i32>,
}

/// The jitdump that a process mapped.
#[derive(Clone)]
pub(crate) struct MappedDump {
    pub path: PathBuf,
    pub inode: Option<Inode>,
}

/// The pid that a runtime puts in the names of its files. In a container it is not the recorded one.
pub(crate) fn inner_pid(
    process: Option<&RunningProcess>,
    dump: Option<&MappedDump>,
) -> Option<i32> {
    let of_dump = || {
        dump?
            .path
            .file_stem()?
            .to_str()?
            .strip_prefix("jit-")?
            .parse()
            .ok()
    };
    process.and_then(RunningProcess::inner_pid).or_else(of_dump)
}

pub struct Runtime {
    pub(crate) pid: i32,
    /// The runtime that it was forked from, and when.
    parent: Option<(Arc<Runtime>, u64)>,
    ancestors: usize,
    mapped_dump: Option<MappedDump>,
    inner_pid: Option<i32>,
    process: Option<Arc<RunningProcess>>,
    surroundings: Arc<Surroundings>,
    dump: OnceLock<Option<(Site, JitDump)>>,
    map: OnceLock<Option<(Site, JitCode)>>,
}

impl Runtime {
    pub(crate) fn new(
        pid: i32,
        parent: Option<(Arc<Self>, u64)>,
        mapped_dump: Option<MappedDump>,
        process: Option<Arc<RunningProcess>>,
        surroundings: Arc<Surroundings>,
    ) -> Self {
        let parent = parent.filter(|(parent, _)| parent.ancestors < MAX_ANCESTORS);
        let ancestors = parent
            .as_ref()
            .map_or(0, |(parent, _)| parent.ancestors + 1);
        Self {
            pid,
            parent,
            ancestors,
            inner_pid: inner_pid(process.as_deref(), mapped_dump.as_ref()),
            mapped_dump,
            process,
            surroundings,
            dump: OnceLock::new(),
            map: OnceLock::new(),
        }
    }

    /// With a pid of its own, a process had another /tmp too, or shares its files' names with other containers.
    fn is_contained(&self) -> bool {
        self.inner_pid.is_some_and(|inner| inner != self.pid)
    }

    /// The first readable one of the file at `path` and the copies of it, which may be called `own_name`.
    fn read<T>(
        &self,
        path: &Path,
        own_name: &str,
        inode: Option<Inode>,
        parse: impl Fn(&[u8], DumpFile) -> Option<T>,
    ) -> Option<(Site, T)> {
        let Surroundings {
            options,
            folders,
            is_foreign,
            shared_pids,
            ..
        } = &*self.surroundings;
        let is_shared = self
            .inner_pid
            .is_some_and(|inner| shared_pids.contains(&inner));
        let names = |with_inner: bool| {
            [own_name.as_ref()]
                .into_iter()
                .chain(path.file_name().filter(|_| with_inner && !is_shared))
        };
        let given = (options.symfs.iter())
            .flat_map(|_| names(true).map(|name| options.rooted(path.with_file_name(name))));
        let in_root = self
            .process
            .iter()
            .map(|process| Site::inside(process, path));
        let is_mapped = || {
            let state = FileState::of(&Site::from(path.to_owned()).open()?)?;
            Some(state.is(inode?))
        };
        let is_ours = options.symfs.is_none()
            && !is_foreign
            && (!self.is_contained() || is_mapped() == Some(true));
        let here = is_ours.then(|| path.to_owned());
        // A container that runs has shown what it has, so a file under its inner pid is another's.
        let is_running = self
            .process
            .as_ref()
            .is_some_and(|process| process.inner_pid().is_some());
        let beside = (folders.iter())
            .flat_map(|folder| names(!is_running).map(|name| folder.join(name)))
            .filter(|copy| copy != path || !self.is_contained());
        let sites = given
            .map(Site::from)
            .chain(in_root)
            .chain(here.into_iter().chain(beside).map(Site::from));
        { sites }.find_map(|site| {
            let file = site.open()?;
            // A file of /proc claims to be empty, and may never end.
            let state = file.metadata().ok()?;
            let size = Some(state.len()).filter(|size| (1..MAX_FILE_BYTES).contains(size))?;
            let origin = DumpFile {
                site: site.clone(),
                modified: state.modified().ok(),
            };
            Some((site, parse(&Blob::read(file, size)?, origin)?))
        })
    }

    fn dump(&self) -> Option<&(Site, JitDump)> {
        let parse =
            |bytes: &[u8], file| JitDump::parse(bytes, self.surroundings.has_monotonic_clock, file);
        let read = || {
            let MappedDump { path, inode } = self.mapped_dump.as_ref()?;
            self.read(path, &format!("jit-{}.dump", self.pid), *inode, parse)
        };
        self.dump.get_or_init(read).as_ref()
    }

    fn map(&self) -> Option<&(Site, JitCode)> {
        let read = || {
            let name = |pid| format!("perf-{pid}.map");
            let path = Path::new("/tmp").join(name(self.inner_pid.unwrap_or(self.pid)));
            self.read(&path, &name(self.pid), None, |bytes, _| {
                Some(JitCode::from_map(bytes))
            })
        };
        self.map.get_or_init(read).as_ref()
    }

    /// Its code in its own jitdump or in one that it inherited, and whether that file is whole.
    fn dumped(&self) -> Option<(&JitCode, bool)> {
        if let Some((_, dump)) = self.dump() {
            return Some((&dump.own, dump.is_whole));
        }
        let mut ancestors =
            std::iter::successors(self.parent.as_ref(), |(parent, _)| parent.parent.as_ref());
        let (_, dump) = ancestors.find_map(|(ancestor, _)| ancestor.dump())?;
        Some((
            dump.of_children.get(&self.inner_pid.unwrap_or(self.pid))?,
            dump.is_whole,
        ))
    }

    /// How many functions it had generated by `time`, as far as that is known.
    pub(crate) fn epoch(&self, time: u64) -> u32 {
        self.dumped().map_or(0, |(code, _)| code.epoch(time))
    }

    /// Like [`JitCode::function_at`], among the functions that this process itself generated.
    fn own_function_at(&self, address: u64, epoch: u32) -> Option<Option<&JitFunction>> {
        let in_map = || self.map()?.1.function_at(address, 0);
        let Some((code, is_whole)) = self.dumped() else {
            return in_map();
        };
        match code.function_at(address, epoch) {
            // What could not be read may have replaced it, which the map would show.
            Some(_) if !is_whole && code.is_last_epoch(epoch) && matches!(in_map(), Some(None)) => {
                Some(None)
            }
            Some(found) => Some(found),
            // The map has no times, so it would name the address after code that came later.
            None if code.function_at(address, u32::MAX).is_some() => None,
            None => in_map(),
        }
    }

    /// `mapper` is the pid that mapped the memory. A process and its parent each fill their own copy of it after
    /// the fork, so the parent is asked only about what the process does not claim.
    pub(crate) fn function_at(
        &self,
        address: u64,
        epoch: u32,
        mapper: i32,
    ) -> Option<&JitFunction> {
        self.own_function_at(address, epoch).unwrap_or_else(|| {
            let (parent, forked) = self.parent.as_ref().filter(|_| self.pid != mapper)?;
            // Its own map may lie in the container, under a pid that is no longer known.
            let is_silent =
                self.inner_pid.is_none() && parent.is_contained() && self.map().is_none();
            if is_silent && parent.dumped().is_none() {
                return None;
            }
            parent.function_at(address, parent.epoch(*forked), mapper)
        })
    }

    pub(crate) fn symbol_file(&self) -> Option<PathBuf> {
        self.dump()
            .map(|(site, _)| site)
            .or_else(|| Some(&self.map()?.0))
            .map(Site::shown)
    }

    pub(crate) fn status(&self) -> &'static str {
        match self.symbol_file() {
            Some(_)
                if self.dump().is_some_and(|(_, dump)| !dump.is_whole) && self.map().is_none() =>
            {
                "some symbols: its jitdump breaks off; have the runtime write a perf map too, as DOTNET_PerfMapEnabled=1 does"
            }
            Some(_) => "ok",
            None if self.surroundings.is_foreign => {
                "no symbols: generated code of another host; put its perf map or jitdump beside the recording, or pass --symfs"
            }
            None => {
                "no symbols: generated code without a perf map or jitdump; have the runtime write one, as node --perf-basic-prof does, or put a container's beside the recording"
            }
        }
    }
}
