//! A binary that a recording mapped. Its symbols, DWARF and unwind tables each load on first use.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use foldhash::HashMap;

use super::{
    cfi::{Rule, UnwindTables},
    dwarf::{DebugInfo, SourceFrame},
    elf::Elf,
    kernel::{self, KernelIdentity, KernelLists, SymbolList},
    plt,
    search::{Files, Provenance, Search, SymbolOptions, same_build},
    table::{Symbol, SymbolTable},
    unwind,
};

/// What identifies a binary. Recordings that agree on it share one [`Binary`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Origin {
    Built(Vec<u8>),
    Unidentified {
        path: String,
        provenance: Provenance,
    },
    /// A vdso without a build id, which is known only if the kernel is the running one.
    Vdso {
        is_running: bool,
    },
    Kernel(KernelIdentity),
    Module {
        kernel: KernelIdentity,
        name: String,
        build_id: Option<Vec<u8>>,
        start: u64,
        end: u64,
    },
}

impl Origin {
    pub fn file(
        path: &str,
        build_id: Option<&[u8]>,
        is_foreign: bool,
        machine: Option<&str>,
        written: Option<std::time::SystemTime>,
    ) -> Self {
        match build_id {
            Some(id) => Self::Built(id.into()),
            None => {
                let provenance = Provenance { is_foreign, machine: machine.map(str::to_owned), written };
                Self::Unidentified { path: path.into(), provenance }
            }
        }
    }
}

/// The binaries of all open recordings.
#[derive(Default)]
pub struct SymbolStore {
    options: Arc<SymbolOptions>,
    binaries: Mutex<HashMap<Origin, Arc<Binary>>>,
    kernel_lists: Mutex<HashMap<KernelIdentity, Arc<KernelLists>>>,
}

fn locked<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl SymbolStore {
    pub fn new(options: SymbolOptions) -> Self {
        Self { options: Arc::new(options), ..Self::default() }
    }

    pub fn options(&self) -> &SymbolOptions {
        &self.options
    }

    /// Whether a query has asked a binary that has no symbols.
    pub fn has_missed_any(&self) -> bool {
        locked(&self.binaries)
            .values()
            .any(|binary| binary.loaded.get().is_some() && binary.table().is_empty())
    }

    /// The binary of this origin, which may be at one of `places`.
    pub fn binary<'a>(&self, origin: Origin, places: impl Iterator<Item = &'a str>) -> Arc<Binary> {
        /// A binary run from ever new temporary folders need not be looked for in each.
        const MAX_PATHS: usize = 64;
        let mut binaries = locked(&self.binaries);
        let binary = binaries.entry(origin).or_insert_with_key(|origin| {
            let kernel_lists = match origin {
                Origin::Kernel(kernel) | Origin::Module { kernel, .. } => {
                    let create = || Arc::new(KernelLists::new(kernel, &self.options));
                    Some(Arc::clone(locked(&self.kernel_lists).entry(kernel.clone()).or_insert_with(create)))
                }
                _ => None,
            };
            Arc::new(Binary {
                origin: origin.clone(),
                options: Arc::clone(&self.options),
                kernel_lists,
                paths: Mutex::default(),
                prepared: Mutex::default(),
                loaded: OnceLock::new(),
                debug_info: OnceLock::new(),
                unwind_tables: OnceLock::new(),
            })
        });
        let mut paths = locked(&binary.paths);
        for path in places.filter(|path| path.starts_with('/')) {
            if paths.len() < MAX_PATHS && !paths.iter().any(|known| known == path) {
                paths.push(path.into());
            }
        }
        Arc::clone(binary)
    }
}

pub struct Binary {
    origin: Origin,
    options: Arc<SymbolOptions>,
    kernel_lists: Option<Arc<KernelLists>>,
    paths: Mutex<Vec<String>>,
    prepared: Mutex<Option<Detail>>,
    loaded: OnceLock<Loaded>,
    debug_info: OnceLock<Option<Mutex<DebugInfo>>>,
    unwind_tables: OnceLock<Option<UnwindTables>>,
}

#[derive(Default)]
struct Loaded {
    files: Files,
    table: SymbolTable,
    list: Option<Arc<SymbolList>>,
    /// For kernel code: added to a recorded address to get the symbol source's.
    shift: Option<u64>,
    status: String,
}

/// How much of a binary is needed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    Symbols,
    /// Its DWARF too.
    Sources,
}

/// A recorded address, and the mapping that holds it.
#[derive(Clone, Copy)]
pub struct Placement {
    pub address: u64,
    pub map_start: u64,
    pub map_length: u64,
    pub page_offset: u64,
}

impl Binary {
    fn loaded(&self) -> &Loaded {
        self.loaded.get_or_init(|| self.load())
    }

    /// Starts to load, on another thread, what a later call would.
    pub fn prepare(self: &Arc<Self>, detail: Detail) {
        // A second thread would only wait for the first, and keep other binaries waiting.
        if locked(&self.prepared).replace(detail) >= Some(detail) {
            return;
        }
        let binary = Arc::clone(self);
        rayon::spawn(move || {
            binary.loaded();
            if detail == Detail::Sources {
                binary.with_debug_info(|_| ());
            }
        });
    }

    fn load(&self) -> Loaded {
        let paths = locked(&self.paths).clone();
        let unknown = Provenance::default();
        let search = |build_id| Search { options: &self.options, build_id, provenance: &unknown };
        match &self.origin {
            Origin::Built(id) => {
                let vdso = paths.is_empty().then(kernel::own_vdso).flatten();
                let vdso = vdso.filter(|vdso| vdso.build_id.as_ref().is_some_and(|own| same_build(id, own)));
                Loaded::from_files(search(Some(id)).run(&paths, vdso))
            }
            Origin::Unidentified { provenance, .. } => {
                Loaded::from_files(Search { provenance, ..search(None) }.run(&paths, None))
            }
            Origin::Vdso { is_running: true } => {
                Loaded::from_files(search(None).run(&[], kernel::own_vdso()))
            }
            Origin::Vdso { .. } => Loaded::absent(
                "no symbols: the vdso of another kernel; record with --buildid-all and use perf archive",
            ),
            Origin::Kernel(identity) => self.load_kernel(identity, &search(identity.build_id.as_deref())),
            Origin::Module { name, build_id, start, end, .. } => {
                // Modules land elsewhere on each load, so a list counts only if it has this one in the same place.
                let has_module = |list: &Arc<SymbolList>| {
                    let table = list.symbols.modules.get(name).filter(|_| list.shift == 0);
                    table.is_some_and(|table| {
                        table.iter().any(|symbol| (*start..*end).contains(&symbol.start))
                    })
                };
                if let Some(list) = self.kernel_lists.iter().flat_map(|lists| lists.iter()).find(has_module) {
                    return Loaded::from_list(list);
                }
                let files =
                    build_id.as_deref().map(|id| search(Some(id)).run(&paths, None)).unwrap_or_default();
                match files.symbols {
                    Some(_) => Loaded {
                        shift: Some(start.wrapping_neg()),
                        ..Loaded::from_files(Files { dwarf: None, ..files })
                    },
                    None => Loaded::absent(
                        "no symbols: pass --kallsyms with the list of the recorded boot, or --symfs with the module",
                    ),
                }
            }
        }
    }

    fn load_kernel(&self, identity: &KernelIdentity, search: &Search) -> Loaded {
        let files = match (&self.options.vmlinux, &identity.build_id) {
            _ if self.options.kallsyms.is_some() => Files::default(),
            (Some(given), recorded) => {
                let is_recorded = |elf: &Elf| match (recorded, &elf.build_id) {
                    (Some(recorded), actual) => {
                        actual.as_ref().is_some_and(|actual| same_build(recorded, actual))
                    }
                    (None, _) => true,
                };
                match Elf::open(given).filter(is_recorded) {
                    Some(elf) => search.run(&[], Some(elf)),
                    None => Files {
                        refusal: Some(format!("{} has another build id", given.display())),
                        ..Files::default()
                    },
                }
            }
            (None, Some(_)) => search.run(&kernel::vmlinux_paths(identity), None),
            (None, None) => Files::default(),
        };
        if let Some(vmlinux) = &files.symbols {
            let shift = kernel::shift(vmlinux.symbol_address(&identity.reference_symbol), identity);
            return Loaded { shift: Some(shift), ..Loaded::from_files(files) };
        }
        let Some(lists) = &self.kernel_lists else { return Loaded::default() };
        match (lists.iter().next(), files.refusal.filter(|_| self.options.vmlinux.is_some())) {
            (Some(list), _) => Loaded::from_list(list),
            (None, Some(refusal)) => {
                Loaded::absent(&format!("no symbols: {refusal}; pass the recorded kernel's vmlinux"))
            }
            (None, None) => {
                let download = files.download_failure.map(|cause| format!("; debuginfod: {cause}"));
                Loaded::absent(&format!("{}{}", lists.explain_absence(), download.unwrap_or_default()))
            }
        }
    }

    /// The address in the binary's own terms, as its symbols and objdump have it.
    pub fn address_of(&self, place: Placement) -> Option<u64> {
        const PAGE: u64 = 4096;
        let loaded = self.loaded();
        if let Some(shift) = loaded.shift {
            return Some(place.address.wrapping_add(shift));
        }
        let into_map = place.address.wrapping_sub(place.map_start);
        if let Some(runtime) = &loaded.files.runtime {
            let offset = into_map.wrapping_add(place.page_offset);
            let stored = runtime
                .segments
                .iter()
                .find(|segment| segment.offsets.contains(&offset) && into_map < place.map_length);
            // Zero-filled data has no bytes in the file. It keeps its distance from the segment that was mapped.
            let mapped = place.page_offset..place.page_offset.saturating_add(place.map_length);
            let segment = stored.or_else(|| {
                runtime
                    .segments
                    .iter()
                    .rfind(|segment| segment.offsets.start < mapped.end && mapped.start < segment.offsets.end)
            })?;
            let address = segment.addresses.start.wrapping_add(offset.wrapping_sub(segment.offsets.start));
            return runtime
                .segments
                .iter()
                .any(|segment| segment.addresses.contains(&address))
                .then_some(address);
        }
        // A debug file has lost its file offsets, but a mapping as long as the code segment is that segment.
        let mut code = loaded.files.symbols.as_ref()?.segments.iter().filter(|segment| segment.is_executable);
        let segment = code.next().filter(|_| code.next().is_none())?;
        let start = segment.addresses.start & !(PAGE - 1);
        ((segment.addresses.end - start).checked_next_multiple_of(PAGE)? == place.map_length)
            .then(|| start.wrapping_add(into_map))
    }

    fn table(&self) -> &SymbolTable {
        let loaded = self.loaded();
        match (&loaded.list, &self.origin) {
            (Some(list), Origin::Module { name, .. }) => {
                list.symbols.modules.get(name).unwrap_or(&loaded.table)
            }
            (Some(list), _) => &list.symbols.core,
            (None, _) => &loaded.table,
        }
    }

    pub fn symbol_at(&self, address: u64) -> Option<Symbol<'_>> {
        self.table().at(address)
    }

    /// For the kernel and modules: every symbol, with the addresses that it had while recording.
    pub fn kernel_symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        let shift = self.loaded().shift.unwrap_or(0);
        self.table().iter().map(move |mut symbol| {
            (symbol.start, symbol.end) = (symbol.start.wrapping_sub(shift), symbol.end.wrapping_sub(shift));
            symbol
        })
    }

    /// Whether addresses from [`Self::address_of`] are those of an ELF file, not of a symbol list.
    pub fn is_file(&self) -> bool {
        self.loaded().list.is_none()
    }

    fn with_debug_info<T: Default>(&self, read: impl FnOnce(&mut DebugInfo) -> T) -> T {
        let load = || DebugInfo::load(self.loaded().files.dwarf.as_ref()?, &self.options).map(Mutex::new);
        self.debug_info.get_or_init(load).as_ref().map(|info| read(&mut locked(info))).unwrap_or_default()
    }

    /// The functions at `address`, innermost first. All but the last were inlined.
    pub fn source_frames(&self, address: u64) -> Vec<SourceFrame> {
        self.with_debug_info(|info| info.frames(address))
    }

    /// The member of a static object that `address` lies in.
    pub fn field_at(&self, address: u64) -> Option<String> {
        self.with_debug_info(|info| info.field_at(address))
    }

    /// Whether a signal handler returns to `address`. No call precedes such a return address.
    pub fn is_signal_return(&self, address: u64) -> bool {
        self.loaded()
            .files
            .runtime
            .as_ref()
            .and_then(|elf| elf.bytes_at(address))
            .is_some_and(unwind::is_signal_return)
    }

    /// Whether `address` is among the first instructions that a process of this binary runs.
    pub fn is_near_entry(&self, address: u64) -> bool {
        /// The dynamic linker's start-up code, which has no call frame information, is shorter.
        const LENGTH: u64 = 256;
        self.loaded().files.runtime.as_ref().is_some_and(|elf| address.wrapping_sub(elf.entry) < LENGTH)
    }

    /// How to unwind from `address`. The outer `None` means that the binary's code was not found.
    pub fn unwind_rule(&self, address: u64) -> Option<Option<Rule>> {
        let files = &self.loaded().files;
        let tables = self
            .unwind_tables
            .get_or_init(|| Some(UnwindTables::load(files.runtime.as_ref()?, files.dwarf.as_ref())));
        tables.as_ref().map(|tables| tables.rule_at(address))
    }

    pub fn symbol_file(&self) -> Option<PathBuf> {
        let Loaded { files, list, .. } = self.loaded();
        let elf = files.symbols.as_ref().or(files.runtime.as_ref());
        list.as_ref().map(|list| list.path.clone()).or(elf.map(|elf| elf.path.clone()))
    }

    /// Why it has or lacks symbols, and what to do.
    pub fn status(&self) -> &str {
        &self.loaded().status
    }
}

impl Loaded {
    fn absent(status: &str) -> Self {
        Self { status: status.into(), ..Self::default() }
    }

    fn from_list(list: Arc<SymbolList>) -> Self {
        Self { shift: Some(list.shift), list: Some(list), ..Self::absent("ok") }
    }

    fn from_files(files: Files) -> Self {
        let mut table = SymbolTable::default();
        let embedded = || files.runtime.as_ref()?.mini_debug_info();
        let full = files.symbols.clone().or_else(embedded);
        full.iter().for_each(|elf| _ = elf.add_symbols(false, &mut table));
        files.runtime.iter().for_each(|elf| _ = elf.add_symbols(true, &mut table));
        table.finish();
        if files.runtime.as_ref().and_then(|elf| plt::add_stubs(elf, &mut table)).is_some() {
            table.finish();
        }
        let download = match &files.download_failure {
            Some(cause) => format!("; debuginfod: {cause}"),
            None => ", or use --debuginfod".into(),
        };
        let remedy =
            format!("pass --symfs with a copy of the recorded file, unpack a perf archive{download}");
        let status = match (&full, &files.runtime, &files.refusal) {
            (Some(_), ..) => "ok".into(),
            (None, Some(_), _) => {
                format!("stripped: only exported symbols; install its debug symbols{download}")
            }
            (None, None, Some(refusal)) => format!("no symbols: {refusal}; {remedy}"),
            (None, None, None) => format!("no symbols: not found as a readable ELF file; {remedy}"),
        };
        Self { files, table, status, ..Self::default() }
    }
}
