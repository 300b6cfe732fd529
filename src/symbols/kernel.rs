//! Symbols of the kernel and its modules, from a source that is known to be the recorded kernel's.

use std::{
    fs,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, OnceLock},
};

use super::{
    blob::{Blob, open_regular},
    elf::Elf,
    kallsyms::Kallsyms,
    search::{SymbolOptions, same_build},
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
}

pub struct ThisMachine {
    pub hostname: Option<String>,
    pub release: Option<String>,
    kernel_build_id: Option<Vec<u8>>,
}

impl ThisMachine {
    pub fn get() -> &'static Self {
        static THIS: LazyLock<ThisMachine> = LazyLock::new(|| {
            let setting =
                |name| Some(fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().to_owned());
            ThisMachine {
                hostname: setting("hostname"),
                release: setting("osrelease"),
                kernel_build_id: running_build_id(),
            }
        });
        &THIS
    }
}

fn running_build_id() -> Option<Vec<u8>> {
    use object::{Endianness, elf, read::elf::NoteIterator};
    let (notes, endian) = (fs::read("/sys/kernel/notes").ok()?, Endianness::default());
    let notes = NoteIterator::<elf::FileHeader32<Endianness>>::new(endian, 4, &notes).ok()?;
    let mut notes = notes.map_while(Result::ok);
    Some(
        notes
            .find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID)?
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
    let (start, rest) = maps.lines().find(|line| line.ends_with("[vdso]"))?.split_once('-')?;
    let [start, end] = [start, rest.split(' ').next()?].map(|address| u64::from_str_radix(address, 16).ok());
    let mut image = vec![0; (end? - start?) as usize];
    fs::File::open("/proc/self/mem").ok()?.read_exact_at(&mut image, start?).ok()?;
    Elf::parse(Path::new("[vdso]"), image.into())
}

pub struct SymbolList {
    pub path: PathBuf,
    pub symbols: Kallsyms,
    /// Added to a recorded address to get the list's.
    pub shift: u64,
}

/// The symbol lists that may describe one recorded kernel, each read at most once.
pub struct KernelLists {
    identity: KernelIdentity,
    candidates: Vec<(PathBuf, OnceLock<Option<Arc<SymbolList>>>)>,
    is_given: bool,
}

impl KernelLists {
    pub fn new(identity: &KernelIdentity, options: &SymbolOptions) -> Self {
        let cached = identity
            .build_id
            .iter()
            .flat_map(|id| options.cache_entries(id))
            .map(|entry| entry.join("kallsyms"));
        let paths: Vec<PathBuf> = match &options.kallsyms {
            Some(given) => vec![given.clone()],
            None => cached.chain(identity.is_running().then(|| RUNNING_LIST.into())).collect(),
        };
        let candidates = paths.into_iter().map(|path| (path, OnceLock::new())).collect();
        Self { identity: identity.clone(), candidates, is_given: options.kallsyms.is_some() }
    }

    pub fn iter(&self) -> impl Iterator<Item = Arc<SymbolList>> {
        self.candidates.iter().filter_map(|(path, list)| list.get_or_init(|| self.read(path)).clone())
    }

    fn read(&self, path: &Path) -> Option<Arc<SymbolList>> {
        // Names are read from the text later. A user's file may be rewritten by then, and /proc cannot be mapped.
        let is_cached = !self.is_given && path != RUNNING_LIST;
        let text = if is_cached { Blob::map(&open_regular(path)?) } else { Blob::read(path) }?;
        let symbols = Kallsyms::parse(text, &self.identity.reference_symbol);
        let shift = shift(symbols.reference, &self.identity);
        // Without a build id, only the same addresses show that this is still the recorded kernel.
        let is_vouched = self.is_given || self.identity.build_id.is_some() || shift == 0;
        (is_vouched && !symbols.core.is_empty())
            .then(|| Arc::new(SymbolList { path: path.into(), symbols, shift }))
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
    reference.zip(identity.reference_address).map_or(0, |(listed, recorded)| listed.wrapping_sub(recorded))
}

/// Where distributions and kernel builds leave a vmlinux.
pub fn vmlinux_paths(identity: &KernelIdentity) -> Vec<String> {
    let patterns = [
        "/boot/vmlinux-*",
        "/usr/lib/debug/boot/vmlinux-*",
        "/lib/modules/*/build/vmlinux",
        "/usr/lib/debug/lib/modules/*/vmlinux",
    ];
    let paths =
        identity.release.iter().flat_map(|release| patterns.map(|pattern| pattern.replace('*', release)));
    paths.chain(["/boot/vmlinux".into()]).collect()
}
