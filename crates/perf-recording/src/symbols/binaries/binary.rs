//! A binary that a recording mapped. Its symbols, DWARF and unwind tables each load on first use.

use std::{
    path::PathBuf,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use super::{go::GoTable, load::Loaded, store::Origin};
use crate::{
    locks::locked,
    symbols::{
        dwarf::{
            cfi::UnwindTables,
            debug_info::{DebugInfo, SourceFrame},
        },
        elf::{file::Elf, got::Got},
        files::site::Site,
        kernel::lists::KernelLists,
        names::table::{Symbol, SymbolTable},
        search::finder::SymbolOptions,
        types::data_types::DataTypes,
    },
};

pub struct Binary {
    origin: Origin,
    pub(super) options: Arc<SymbolOptions>,
    kernel_lists: Option<Arc<KernelLists>>,
    sites: Mutex<Vec<Site>>,
    prepared: Mutex<Option<Detail>>,
    has_begun_loading: AtomicBool,
    /// Whether an address was looked up while it has no symbols. Listing it in `dsos` does not count.
    was_asked_in_vain: AtomicBool,
    loaded: OnceLock<Loaded>,
    debug_info: OnceLock<Option<Mutex<DebugInfo>>>,
    unwind_tables: OnceLock<Option<UnwindTables>>,
    pub(super) got: OnceLock<Option<Got>>,
    pub(super) data_types: OnceLock<Option<Mutex<DataTypes>>>,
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
    pub(crate) fn new(
        origin: Origin,
        options: Arc<SymbolOptions>,
        kernel_lists: Option<Arc<KernelLists>>,
    ) -> Self {
        Self {
            origin,
            options,
            kernel_lists,
            sites: Mutex::default(),
            prepared: Mutex::default(),
            has_begun_loading: AtomicBool::new(false),
            was_asked_in_vain: AtomicBool::new(false),
            loaded: OnceLock::new(),
            debug_info: OnceLock::new(),
            unwind_tables: OnceLock::new(),
            got: OnceLock::new(),
            data_types: OnceLock::new(),
        }
    }

    pub(crate) fn add_sites(&self, more: impl Iterator<Item = Site>) {
        /// A binary run from ever new temporary folders need not be looked for in each.
        const MAX_SITES: usize = 64;
        let mut sites = locked(&self.sites);
        for site in more.filter(|site| site.path.is_absolute() || site.process.is_some()) {
            if sites.len() < MAX_SITES && !sites.contains(&site) {
                sites.push(site);
            }
        }
    }

    pub(super) fn loaded(&self) -> &Loaded {
        self.loaded.get_or_init(|| {
            self.has_begun_loading.store(true, Relaxed);
            let sites = locked(&self.sites).clone();
            Loaded::new(
                &self.origin,
                &sites,
                &self.options,
                self.kernel_lists.as_deref(),
            )
        })
    }

    /// Whether asking for a symbol would wait for another thread.
    pub(crate) fn is_loading(&self) -> bool {
        self.loaded.get().is_none() && self.has_begun_loading.load(Relaxed)
    }

    pub(crate) fn was_asked_in_vain(&self) -> bool {
        self.was_asked_in_vain.load(Relaxed)
    }

    /// The file that ran.
    pub fn code(&self) -> Option<&Elf> {
        self.loaded().files.runtime.as_ref()
    }

    /// Whether any of its files was found.
    pub fn is_found(&self) -> bool {
        self.code().is_some() || !self.table().is_empty()
    }

    pub(super) fn is_of_kernel(&self) -> bool {
        self.kernel_lists.is_some()
    }

    pub fn is_64_bit(&self) -> bool {
        self.code()
            .or(self.loaded().files.symbols.as_ref())
            .is_some_and(|elf| elf.word_size == 8)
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

    /// The address in the binary's own terms, as its symbols and objdump have it.
    pub fn address_of(&self, place: Placement) -> Option<u64> {
        const PAGE: u64 = 4096;
        let loaded = self.loaded();
        if loaded.list.is_none() && loaded.table.is_empty() && !self.was_asked_in_vain() {
            self.was_asked_in_vain.store(true, Relaxed);
        }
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
                runtime.segments.iter().rfind(|segment| {
                    segment.offsets.start < mapped.end && mapped.start < segment.offsets.end
                })
            })?;
            let address = segment
                .addresses
                .start
                .wrapping_add(offset.wrapping_sub(segment.offsets.start));
            return runtime
                .segments
                .iter()
                .any(|segment| segment.addresses.contains(&address))
                .then_some(address);
        }
        // A debug file has lost its file offsets, but a mapping as long as the code segment is that segment.
        let mut code = loaded
            .files
            .symbols
            .as_ref()?
            .segments
            .iter()
            .filter(|segment| segment.is_executable);
        let segment = code.next().filter(|_| code.next().is_none())?;
        let start = segment.addresses.start & !(PAGE - 1);
        ((segment.addresses.end - start).checked_next_multiple_of(PAGE)? == place.map_length)
            .then(|| start.wrapping_add(into_map))
    }

    pub(super) fn table(&self) -> &SymbolTable {
        let loaded = self.loaded();
        match (&loaded.list, &self.origin) {
            (Some(list), Origin::Module(_, module)) => list
                .symbols
                .modules
                .get(&module.name)
                .unwrap_or(&loaded.table),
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
            (symbol.start, symbol.end) = (
                symbol.start.wrapping_sub(shift),
                symbol.end.wrapping_sub(shift),
            );
            symbol
        })
    }

    /// Whether addresses from [`Self::address_of`] are those of an ELF file, not of a symbol list.
    pub fn is_file(&self) -> bool {
        self.loaded().list.is_none()
    }

    pub(super) fn with_debug_info<T: Default>(&self, read: impl FnOnce(&mut DebugInfo) -> T) -> T {
        let load =
            || DebugInfo::load(self.loaded().files.dwarf.as_ref()?, &self.options).map(Mutex::new);
        self.debug_info
            .get_or_init(load)
            .as_ref()
            .map(|info| read(&mut locked(info)))
            .unwrap_or_default()
    }

    /// The functions at `address`, innermost first. All but the last were inlined.
    pub fn source_frames(&self, address: u64) -> Vec<SourceFrame> {
        self.with_debug_info(|info| info.frames(address))
    }

    pub(crate) fn unwind_tables(&self) -> Option<&UnwindTables> {
        let load = || {
            Some(UnwindTables::load(
                self.code()?,
                self.loaded().files.dwarf.as_ref(),
            ))
        };
        self.unwind_tables.get_or_init(load).as_ref()
    }

    pub(crate) fn go_table(&self) -> Option<&GoTable> {
        self.loaded().go.as_ref()
    }

    pub fn symbol_file(&self) -> Option<PathBuf> {
        let Loaded { files, list, .. } = self.loaded();
        let elf = files.symbols.as_ref().or(files.runtime.as_ref());
        list.as_ref()
            .map(|list| list.path.clone())
            .or(elf.map(|elf| elf.site.shown()))
    }

    /// Why it has or lacks symbols, and what to do.
    pub fn status(&self) -> &str {
        &self.loaded().status
    }
}
