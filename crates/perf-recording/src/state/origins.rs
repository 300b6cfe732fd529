//! Ties the dsos of one recording to their sources of symbols, without opening any.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use foldhash::{HashMap, HashSet};

use super::{
    dso::{Dso, DsoKind},
    generated::{Runtime, Surroundings, inner_pid},
    maps::Maps,
    tasks::Tasks,
};
use crate::{
    format::attr::Flag,
    open::{data::Storage, metadata::Metadata},
    symbols::{
        binaries::store::{Origin, SymbolStore},
        files::site::{RunningProcess, Site, boot_time},
        kernel::lists::{KernelIdentity, ModuleIdentity, ThisMachine},
        search::provenance::{Doubt, Provenance},
    },
};

/// How many running processes a binary is looked for through.
const MAX_PROCESS_SITES: usize = 8;
const MAX_LANDMARKS: usize = 16;

#[derive(Default)]
struct Running {
    /// By index in [`Tasks::processes`].
    all: HashMap<u32, Arc<RunningProcess>>,
    /// Those that see other files or pids than we do.
    contained: HashMap<u32, Arc<RunningProcess>>,
}

pub(crate) struct OriginFinder<'a> {
    pub metadata: &'a Metadata,
    pub tasks: &'a Tasks,
    pub stored: &'a Storage,
    pub store: &'a SymbolStore,
}

/// The path that a file had before it was deleted.
fn former_path(path: &Path) -> Option<&Path> {
    Some(Path::new(OsStr::from_bytes(
        path.as_os_str().as_bytes().strip_suffix(b" (deleted)")?,
    )))
}

impl OriginFinder<'_> {
    pub fn link(&self, maps: &mut Maps) {
        let kernel = self.kernel_identity(maps);
        // A killed recorder and an old pipe name no host, so only their kernel's build id can vouch for them.
        let is_foreign = !self
            .metadata
            .is_local()
            .unwrap_or_else(|| kernel.is_running());
        let running = self.running_processes(maps);
        let mut sites = self.sites_through(&running, maps);
        maps.runtimes = self.runtimes(maps, &running, is_foreign);
        let by_pid: HashMap<_, _> = maps
            .runtimes
            .iter()
            .flatten()
            .map(|runtime| (runtime.pid, runtime))
            .collect();
        for (index, dso) in (0..).zip(&mut maps.dsos) {
            if let DsoKind::Jit(pid) = dso.kind {
                dso.runtime = by_pid.get(&pid).copied().cloned();
            } else if let Some(origin) = self.origin(dso, &kernel, is_foreign) {
                let sites = self
                    .own_sites(dso)
                    .chain(sites.remove(&index).unwrap_or_default());
                dso.binary = Some(self.store.binary(origin, sites));
            }
        }
    }

    fn kernel_identity(&self, maps: &Maps) -> KernelIdentity {
        let (reference_symbol, reference_address) = maps.reference.clone();
        let seems_local = self.metadata.is_local() == Some(true);
        let has_started_since =
            |boot: SystemTime| self.stored.created.is_some_and(|created| created > boot);
        let own_list = self
            .stored
            .folders
            .get(1)
            .map(|_| self.stored.folders[0].join("kcore_dir/kallsyms"));
        KernelIdentity {
            build_id: maps
                .kernel_dso()
                .and_then(|dso| dso.identity.build_id.clone()),
            release: self.metadata.features.kernel_release.clone(),
            seems_local,
            is_of_this_boot: reference_address.is_none()
                && seems_local
                && self.stored.is_original()
                && boot_time().is_some_and(has_started_since),
            own_list: own_list.filter(|list| list.is_file()),
            reference_symbol,
            reference_address,
        }
    }

    fn origin(&self, dso: &Dso, kernel: &KernelIdentity, is_foreign: bool) -> Option<Origin> {
        let identity = &dso.identity;
        Some(match (&dso.kind, identity.build_id.clone()) {
            (DsoKind::Anonymous | DsoKind::KernelSymbol | DsoKind::Jit(_), _) => return None,
            (DsoKind::Vdso { is_32_bit }, None) => Origin::Vdso {
                is_running: !is_32_bit && kernel.is_running(),
            },
            (DsoKind::File | DsoKind::Vdso { .. }, Some(build_id)) => Origin::Built(build_id),
            (DsoKind::File, None) => Origin::Unidentified {
                path: dso.file.clone(),
                provenance: Provenance {
                    is_foreign,
                    machine: self.metadata.features.machine().map(str::to_owned),
                    written: self.stored.written,
                    inode: identity.inode,
                    doubt: identity
                        .doubt
                        .or(former_path(&dso.file).map(|_| Doubt::Contested)),
                },
            },
            (DsoKind::Kernel, _) => Origin::Kernel(kernel.clone()),
            (DsoKind::Module(addresses), build_id) => {
                let is_in_tree = dso.path.contains("/modules/") && dso.path.contains("/kernel/");
                let (name, addresses) = (dso.name.clone(), addresses.clone());
                Origin::Module(
                    kernel.clone(),
                    ModuleIdentity {
                        name,
                        build_id,
                        addresses,
                        is_in_tree,
                    },
                )
            }
        })
    }

    /// A copy beside the recording counts too, where a build id can vouch for it.
    fn own_sites(&self, dso: &Dso) -> impl Iterator<Item = Site> {
        let path = former_path(&dso.file).unwrap_or(&dso.file);
        let name = path
            .file_name()
            .filter(|_| path.is_absolute() && dso.identity.build_id.is_some());
        let beside = self
            .stored
            .folders
            .iter()
            .filter_map(move |folder| Some(folder.join(name?)));
        let literal = (path != dso.file).then(|| dso.file.clone());
        [path.to_owned()]
            .into_iter()
            .chain(literal)
            .chain(beside)
            .map(Site::from)
    }

    /// The processes that may still run.
    fn running_processes(&self, maps: &Maps) -> Running {
        let release = &self.metadata.features.kernel_release;
        if release.is_some() && *release != ThisMachine::get().release {
            return Running::default();
        }
        // A pipe has just ended, or the mappings tell.
        let recorded_by = self
            .stored
            .written
            .unwrap_or_else(|| SystemTime::now() + Duration::from_secs(1));
        let mut running = Running::default();
        for (index, process) in (0..).zip(&self.tasks.processes) {
            let main = &self.tasks.threads[process.main_thread as usize];
            let is_contained = main
                .end_time
                .is_none()
                .then(|| RunningProcess::is_contained(main.pid));
            let Some(is_contained) = is_contained.flatten() else {
                continue;
            };
            let landmarks = maps
                .last_of(process)
                .into_iter()
                .rev()
                .filter_map(|(range, map)| {
                    let dso = maps
                        .dso_of(map)
                        .filter(|dso| matches!(dso.kind, DsoKind::File | DsoKind::Vdso { .. }))?;
                    maps.all[map as usize]
                        .is_executable
                        .then(|| (range.start, dso.file.clone()))
                });
            let found = Arc::new(RunningProcess::new(
                main.pid,
                recorded_by,
                landmarks.take(MAX_LANDMARKS).collect(),
            ));
            running
                .contained
                .extend(is_contained.then(|| (index, Arc::clone(&found))));
            running.all.insert(index, found);
        }
        running
    }

    /// By dso. A file that is found must still have the right build id or inode, so a process that has exited
    /// may borrow the root of one that forked it.
    fn sites_through(&self, running: &Running, maps: &Maps) -> HashMap<u32, Vec<Site>> {
        let mut sites = HashMap::<u32, Vec<Site>>::default();
        if running.all.is_empty() {
            return sites;
        }
        let mut add = |map: u32, site: &dyn Fn(&Path) -> Site| {
            let Some(index) = maps.all[map as usize]
                .dso
                .filter(|&dso| maps.dsos[dso as usize].kind == DsoKind::File)
            else {
                return;
            };
            let (known, site) = (
                sites.entry(index).or_default(),
                site(&maps.dsos[index as usize].file),
            );
            if known.len() < MAX_PROCESS_SITES && !known.contains(&site) {
                known.push(site);
            }
        };
        let mut roots = Vec::<Option<&Arc<RunningProcess>>>::new();
        for (index, process) in (0..).zip(&self.tasks.processes) {
            let own = running.contained.get(&index);
            roots.push(own.or_else(|| *roots.get(process.forked?.0 as usize)?));
            let Some(own) = own else { continue };
            for (range, map) in maps.last_of(process) {
                add(map, &|path| match former_path(path) {
                    Some(_) => Site::mapped_by(own, range.start),
                    None => Site::inside(own, path),
                });
            }
        }
        for (index, map) in (0..).zip(&maps.all) {
            if let Some(root) = map
                .thread
                .and_then(|thread| roots[self.tasks.threads[thread as usize].process as usize])
            {
                add(index, &|path| Site::inside(root, path));
            }
        }
        // A file may have been replaced since it was recorded.
        for (index, process) in (0..).zip(&self.tasks.processes) {
            let Some(own) = running.all.get(&index) else {
                continue;
            };
            let code = maps
                .last_of(process)
                .into_iter()
                .filter(|(_, map)| maps.all[*map as usize].is_executable);
            code.for_each(|(range, map)| add(map, &|_| Site::mapped_by(own, range.start)));
        }
        sites
    }

    /// By process. Empty if none generated code.
    fn runtimes(
        &self,
        maps: &Maps,
        running: &Running,
        is_foreign: bool,
    ) -> Vec<Option<Arc<Runtime>>> {
        let mut attrs = self
            .metadata
            .layouts
            .all()
            .iter()
            .map(|layout| &layout.attr);
        let pid_of = |index: u32| {
            self.tasks.threads[self.tasks.processes[index as usize].main_thread as usize].pid
        };
        let (mut owners, mut shared_pids) = (HashMap::default(), HashSet::default());
        for (&index, dump) in &maps.generators {
            let inner = inner_pid(
                running.contained.get(&index).map(|process| &**process),
                dump.as_ref(),
            );
            let is_shared =
                |inner: &i32| *owners.entry(*inner).or_insert(pid_of(index)) != pid_of(index);
            shared_pids.extend(inner.filter(is_shared));
        }
        let surroundings = Arc::new(Surroundings {
            options: Arc::clone(self.store.options()),
            folders: self.stored.folders.clone(),
            is_foreign,
            shared_pids,
            has_monotonic_clock: attrs
                .all(|attr| attr.has(Flag::UseClockId) && attr.clock_id == libc::CLOCK_MONOTONIC),
        });
        let mut runtimes = Vec::<Option<Arc<Runtime>>>::new();
        for (index, process) in (0..)
            .zip(&self.tasks.processes)
            .take_while(|_| !maps.generators.is_empty())
        {
            let parent = process
                .forked
                .and_then(|(parent, time)| Some((runtimes.get(parent as usize)?.clone()?, time)));
            let dump = maps.generators.get(&index);
            runtimes.push((parent.is_some() || dump.is_some()).then(|| {
                let (pid, dump) = (pid_of(index), dump.cloned().flatten());
                Arc::new(Runtime::new(
                    pid,
                    parent,
                    dump,
                    running.contained.get(&index).cloned(),
                    Arc::clone(&surroundings),
                ))
            }));
        }
        runtimes
    }
}
