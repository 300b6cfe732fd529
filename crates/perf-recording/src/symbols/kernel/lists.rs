//! Symbols of the kernel and its modules, from a source that is known to be the recorded kernel's.

use std::{
    fs,
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, OnceLock},
};

use super::kallsyms::Kallsyms;
use crate::symbols::{
    elf::file::Elf,
    files::{
        blob::{Blob, open_regular},
        site::Site,
    },
    search::finder::{SymbolOptions, same_build},
};

const RUNNING_LIST: &str = "/proc/kallsyms";

/// What a recording says about its kernel.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct KernelIdentity {
    pub build_id: Option<Vec<u8>>,
    pub release: Option<String>,
    /// Whether the host name and release are this machine's.
    pub seems_local: bool,
    /// A symbol and its address while recording, which together undo KASLR.
    pub reference_symbol: String,
    pub reference_address: Option<u64>,
    /// Whether the recording was made since this machine last started.
    pub is_of_this_boot: bool,
    /// The list that `perf record --kcore` saved with the recording.
    pub own_list: Option<PathBuf>,
}

pub struct ThisMachine {
    pub hostname: Option<String>,
    pub release: Option<String>,
    kernel_build_id: Option<Vec<u8>>,
}

impl ThisMachine {
    pub fn get() -> &'static Self {
        static THIS: LazyLock<ThisMachine> = LazyLock::new(|| {
            let setting = |name| {
                Some(
                    fs::read_to_string(format!("/proc/sys/kernel/{name}"))
                        .ok()?
                        .trim()
                        .to_owned(),
                )
            };
            ThisMachine {
                hostname: setting("hostname"),
                release: setting("osrelease"),
                kernel_build_id: noted_build_id("/sys/kernel/notes"),
            }
        });
        &THIS
    }
}

fn noted_build_id(path: &str) -> Option<Vec<u8>> {
    use object::{Endianness, elf, read::elf::NoteIterator};
    let (notes, endian) = (fs::read(path).ok()?, Endianness::default());
    let notes = NoteIterator::<elf::FileHeader32<Endianness>>::new(endian, 4, &notes).ok()?;
    let mut notes = notes.map_while(Result::ok);
    Some(
        notes
            .find(|note| {
                note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID
            })?
            .desc()
            .to_vec(),
    )
}

impl KernelIdentity {
    pub fn is_running(&self) -> bool {
        match (&self.build_id, &ThisMachine::get().kernel_build_id) {
            (Some(recorded), Some(running)) => same_build(recorded, running),
            _ => self.seems_local,
        }
    }
}

/// The vdso that the running kernel maps into this process.
pub fn own_vdso() -> Option<Elf> {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let (start, rest) = maps
        .lines()
        .find(|line| line.ends_with("[vdso]"))?
        .split_once('-')?;
    let [start, end] =
        [start, rest.split(' ').next()?].map(|address| u64::from_str_radix(address, 16).ok());
    let mut image = vec![0; (end? - start?) as usize];
    fs::File::open("/proc/self/mem")
        .ok()?
        .read_exact_at(&mut image, start?)
        .ok()?;
    Elf::parse(PathBuf::from("[vdso]").into(), image.into())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ListSource {
    /// Named by the user, or saved with the recording.
    Given,
    /// perf caches one list for each build of the kernel, at whichever boot it first needs one.
    Cached,
    Running,
}

pub struct SymbolList {
    pub path: PathBuf,
    pub source: ListSource,
    pub symbols: Kallsyms,
    /// Added to a recorded address to get the list's.
    pub shift: u64,
}

/// What a recording says about a module.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ModuleIdentity {
    /// In brackets.
    pub name: String,
    pub build_id: Option<Vec<u8>>,
    pub addresses: Range<u64>,
    /// Whether it was installed with the kernel, whose build id then stands for it too.
    pub is_in_tree: bool,
}

impl SymbolList {
    /// Modules land elsewhere on each load, and may be rebuilt between two.
    pub fn describes(&self, module: &ModuleIdentity) -> bool {
        const PAGE: u64 = 4096;
        let Some(table) = self
            .symbols
            .modules
            .get(&module.name)
            .filter(|_| self.shift == 0)
        else {
            return false;
        };
        let has_symbol_in =
            |range: Range<u64>| table.iter().any(|symbol| range.contains(&symbol.start));
        let start = module.addresses.start;
        let is_in_place = has_symbol_in(start..start.saturating_add(PAGE))
            && !has_symbol_in(start.saturating_sub(PAGE)..start);
        match (self.source, &module.build_id) {
            (ListSource::Given, _) => has_symbol_in(module.addresses.clone()),
            (_, None) => is_in_place,
            (ListSource::Cached, Some(_)) => is_in_place && module.is_in_tree,
            (ListSource::Running, Some(recorded)) => {
                let name = module.name.trim_matches(['[', ']']);
                let loaded =
                    noted_build_id(&format!("/sys/module/{name}/notes/.note.gnu.build-id"));
                is_in_place && loaded.is_some_and(|loaded| same_build(recorded, &loaded))
            }
        }
    }
}

struct ListCandidate {
    path: PathBuf,
    source: ListSource,
    list: OnceLock<Option<Arc<SymbolList>>>,
}

/// The symbol lists that may describe one recorded kernel, each read at most once.
pub struct KernelLists {
    identity: KernelIdentity,
    candidates: Vec<ListCandidate>,
    is_given: bool,
}

impl KernelLists {
    pub fn new(identity: &KernelIdentity, options: &SymbolOptions) -> Self {
        let given = options
            .kallsyms
            .iter()
            .chain(&identity.own_list)
            .map(|path| (path.clone(), ListSource::Given));
        let cached = identity
            .build_id
            .iter()
            .flat_map(|id| options.cache_entries(id));
        let cached = cached.map(|entry| (entry.join("kallsyms"), ListSource::Cached));
        let running = identity
            .is_running()
            .then(|| (RUNNING_LIST.into(), ListSource::Running));
        let is_given = options.kallsyms.is_some();
        let paths = given
            .chain(cached)
            .chain(running)
            .take(if is_given { 1 } else { usize::MAX });
        let candidates = paths
            .map(|(path, source)| ListCandidate {
                path,
                source,
                list: OnceLock::new(),
            })
            .collect();
        Self {
            identity: identity.clone(),
            candidates,
            is_given,
        }
    }

    /// The usable lists from these sources.
    pub fn from(&self, sources: &[ListSource]) -> impl Iterator<Item = Arc<SymbolList>> {
        let chosen = self
            .candidates
            .iter()
            .filter(|candidate| sources.contains(&candidate.source));
        chosen.filter_map(|it| {
            it.list
                .get_or_init(|| self.read(&it.path, it.source))
                .clone()
        })
    }

    fn read(&self, path: &Path, source: ListSource) -> Option<Arc<SymbolList>> {
        let (identity, file) = (&self.identity, open_regular(path)?);
        // Names are read from the text later. A user's file may be rewritten by then, and /proc cannot be mapped.
        let text = if source == ListSource::Cached {
            Blob::map(&file)
        } else {
            Blob::read(file, u32::MAX.into())
        }?;
        let symbols = Kallsyms::parse(text, &identity.reference_symbol);
        let shift = shift(symbols.reference, identity);
        let is_vouched = match (source, symbols.reference.and(identity.reference_address)) {
            (ListSource::Given, _) => true,
            // Without a build id, only the same addresses show that this is still the recorded kernel.
            (_, Some(_)) => identity.build_id.is_some() || shift == 0,
            // Each boot moves the kernel, and nothing says how far.
            (_, None) => source == ListSource::Running && identity.is_of_this_boot,
        };
        (is_vouched && !symbols.core.is_empty()).then(|| {
            Arc::new(SymbolList {
                path: path.into(),
                source,
                symbols,
                shift,
            })
        })
    }

    /// Why no list was found, and what to do.
    pub fn explain_absence(&self) -> &'static str {
        if self.is_given {
            "no symbols: the --kallsyms file has no usable line; save /proc/kallsyms as root on the recorded machine"
        } else if self.identity.is_running() {
            "no symbols: /proc/kallsyms hides its addresses or is of another boot; run as root, or pass --kallsyms or --vmlinux"
        } else {
            "no symbols: recorded on another kernel than the running one; pass --kallsyms or --vmlinux"
        }
    }
}

pub fn shift(reference: Option<u64>, identity: &KernelIdentity) -> u64 {
    reference
        .zip(identity.reference_address)
        .map_or(0, |(listed, recorded)| listed.wrapping_sub(recorded))
}

/// Where distributions and kernel builds leave a vmlinux.
pub fn vmlinux_sites(identity: &KernelIdentity) -> Vec<Site> {
    let patterns = [
        "/boot/vmlinux-*",
        "/usr/lib/debug/boot/vmlinux-*",
        "/lib/modules/*/build/vmlinux",
        "/usr/lib/debug/lib/modules/*/vmlinux",
    ];
    let paths = identity
        .release
        .iter()
        .flat_map(|release| patterns.map(|pattern| pattern.replace('*', release)));
    paths
        .chain(["/boot/vmlinux".into()])
        .map(|path| PathBuf::from(path).into())
        .collect()
}
