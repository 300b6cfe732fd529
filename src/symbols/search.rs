//! Finding the files that hold a binary's code, symbols and DWARF, and refusing those of another build.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use object::{Architecture, Object};

use super::{debuginfod::Debuginfod, elf::Elf};
use crate::format::bytes::hex;

const DEBUG_ROOT: &str = "/usr/lib/debug";

/// Where to look for symbols.
#[derive(Debug, Clone, Default)]
pub struct SymbolOptions {
    /// A folder that stands in for the recorded machine's root.
    pub symfs: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    pub vmlinux: Option<PathBuf>,
    /// perf's build-id cache, or an unpacked `perf archive`. `~/.debug` by default.
    pub build_id_dir: Option<PathBuf>,
    /// Without it, nothing touches the network.
    pub debuginfod: Option<Arc<Debuginfod>>,
}

impl SymbolOptions {
    /// A path of the recorded machine, on this one.
    pub(crate) fn rooted(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        match &self.symfs {
            Some(root) => root.join(path.strip_prefix("/").unwrap_or(path)),
            None => path.into(),
        }
    }

    /// The entries for `build_id` in each build-id cache: folders, or files in old caches.
    pub(super) fn cache_entries(&self, build_id: &[u8]) -> Vec<PathBuf> {
        let caches = match (&self.build_id_dir, &self.symfs) {
            (Some(cache), _) => vec![cache.clone()],
            (None, Some(root)) => vec![root.join(".debug"), root.clone()],
            (None, None) => {
                let named = std::env::var_os("PERF_BUILDID_DIR").map(PathBuf::from);
                named.or_else(|| Some(std::env::home_dir()?.join(".debug"))).into_iter().collect()
            }
        };
        let mut names = vec![by_build_id(build_id), by_build_id(unpadded(build_id))];
        names.push(by_build_id(&build_id[..build_id.len().min(20)]));
        names.dedup();
        caches.iter().flat_map(|cache| names.iter().map(|name| cache.join(name))).collect()
    }

    /// Where a distribution's package puts the debug file of `build_id`.
    fn installed_debug_file(&self, build_id: &[u8]) -> PathBuf {
        self.rooted(DEBUG_ROOT).join(by_build_id(build_id) + ".debug")
    }

    /// The file into which `dwz` moved what the DWARF of `elf` has in common with that of other binaries.
    pub(super) fn shared_dwarf(&self, elf: &Elf) -> Option<Elf> {
        let (link, build_id) = elf.object()?.gnu_debugaltlink().ok()??;
        let link = Path::new(str::from_utf8(link).ok()?);
        let linked = match link.is_absolute() {
            true => self.rooted(link),
            false => elf.path.canonicalize().ok()?.with_file_name(link),
        };
        let open =
            |path: PathBuf| Elf::open(&path).filter(|shared| shared.build_id.as_deref() == Some(build_id));
        open(linked)
            .or_else(|| open(self.installed_debug_file(build_id)))
            .or_else(|| open(self.debuginfod.as_ref()?.fetch(build_id, "debuginfo").ok()?))
    }
}

fn by_build_id(build_id: &[u8]) -> String {
    let (first, rest) = build_id.split_at(build_id.len().min(1));
    format!(".build-id/{}/{}", hex(first), hex(rest))
}

fn is_padding(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}

/// Old recordings pad an id to 20 bytes and do not say how long it was.
fn unpadded(build_id: &[u8]) -> &[u8] {
    let length = [8, 16].into_iter().find(|&length| build_id.len() == 20 && is_padding(&build_id[length..]));
    &build_id[..length.unwrap_or(build_id.len())]
}

/// A recording holds at most 20 bytes of an id, and may pad a shorter one with zeros.
pub fn same_build(recorded: &[u8], actual: &[u8]) -> bool {
    !actual.is_empty() && recorded.strip_prefix(&actual[..actual.len().min(20)]).is_some_and(is_padding)
}

/// What can tell a wrong file from the right one when no build id was recorded.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Provenance {
    pub is_foreign: bool,
    pub machine: Option<String>,
    pub written: Option<SystemTime>,
}

impl Provenance {
    fn objection(&self, elf: &Elf, options: &SymbolOptions) -> Option<&'static str> {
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
        if options.symfs.is_some() {
            return None;
        }
        let is_system_file =
            ["/usr", "/lib", "/lib64", "/bin", "/sbin"].iter().any(|folder| elf.path.starts_with(folder));
        if self.is_foreign && is_system_file {
            return Some(
                "belongs to this machine, but the recording is from another and has no build id for it",
            );
        }
        // Unlike the time of modification, this one also moves when a file is renamed into place.
        let changed = |file: fs::Metadata| {
            SystemTime::UNIX_EPOCH
                .checked_add(Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec() as u32))
        };
        let modified = fs::metadata(&elf.path).ok().and_then(changed);
        let is_newer = self.written.zip(modified).is_some_and(|(written, modified)| modified > written);
        is_newer.then_some("changed after the recording, which has no build id for it (--symfs / trusts it)")
    }
}

#[derive(Default)]
pub struct Files {
    /// The file that ran, with its code.
    pub runtime: Option<Elf>,
    pub symbols: Option<Elf>,
    pub dwarf: Option<Elf>,
    /// A file that was found but is not the recorded one.
    pub refusal: Option<String>,
    /// Why debuginfod did not supply a file that was missing.
    pub download_failure: Option<String>,
}

pub struct Search<'a> {
    pub options: &'a SymbolOptions,
    pub build_id: Option<&'a [u8]>,
    pub provenance: &'a Provenance,
}

impl Search<'_> {
    /// Looks for a binary known by `paths` on the recorded machine. `known` is taken to be it.
    pub fn run(&self, paths: &[String], known: Option<Elf>) -> Files {
        let mut files = Files::default();
        known.into_iter().for_each(|elf| files.take(elf));
        let cached = |id, names: &'static [&str]| {
            let entries = self.options.cache_entries(id).into_iter();
            entries.flat_map(move |entry| {
                names.iter().map(|name| entry.join(name)).chain([entry.clone()]).collect::<Vec<_>>()
            })
        };

        let mut candidates: Vec<PathBuf> = paths.iter().map(|path| self.options.rooted(path)).collect();
        if let Some(id) = self.build_id {
            candidates.extend(cached(id, &["elf", "vdso"]));
            let base_names = paths.iter().filter_map(|path| Path::new(path).file_name());
            candidates.extend(base_names.filter_map(|name| Some(self.options.symfs.as_ref()?.join(name))));
        }
        for candidate in candidates {
            if files.runtime.is_none() {
                self.consider(&candidate, self.build_id, &mut files);
            }
        }

        let own_id = files.runtime.as_ref().and_then(|elf| elf.build_id.clone());
        let build_id = own_id.as_deref().or(self.build_id);
        if files.dwarf.is_none() {
            self.follow_debug_link(paths, &mut files);
        }
        let Some(id) = build_id.map(unpadded) else { return files };
        let debug_root = self.options.rooted(DEBUG_ROOT);
        let mirrors = paths.iter().flat_map(|path| [format!("{path}.debug"), path.clone()]);
        let mirrors = mirrors.map(|path| debug_root.join(path.trim_start_matches('/')));
        for candidate in cached(build_id.unwrap_or(id), &["debug"])
            .chain(mirrors)
            .chain([self.options.installed_debug_file(id)])
        {
            if files.dwarf.is_none() {
                self.consider(&candidate, Some(&id[..id.len().min(20)]), &mut files);
            }
        }
        for artifact in ["executable", "debuginfo"] {
            let is_missing =
                if artifact == "executable" { files.runtime.is_none() } else { files.dwarf.is_none() };
            match self
                .options
                .debuginfod
                .as_ref()
                .filter(|_| is_missing)
                .map(|client| client.fetch(id, artifact))
            {
                Some(Ok(path)) => self.consider(&path, Some(&id[..id.len().min(20)]), &mut files),
                Some(Err(cause)) => _ = files.download_failure.get_or_insert(cause),
                None => {}
            }
        }
        files
    }

    fn consider(&self, path: &Path, build_id: Option<&[u8]>, files: &mut Files) {
        let Some(elf) = Elf::open(path) else { return };
        let objection = match (build_id, &elf.build_id) {
            (Some(recorded), Some(actual)) if same_build(recorded, actual) => None,
            (Some(_), _) => Some("has another build id"),
            (None, _) => self.provenance.objection(&elf, self.options),
        };
        match objection {
            Some(objection) => _ = files.refusal.get_or_insert(format!("{} {objection}", path.display())),
            None => files.take(elf),
        }
    }

    fn follow_debug_link(&self, paths: &[String], files: &mut Files) -> Option<()> {
        let runtime = files.runtime.clone()?;
        let (name, checksum) = runtime.object()?.gnu_debuglink().ok()??;
        let name = Path::new(str::from_utf8(name).ok()?).file_name()?;
        let folders = paths.iter().filter_map(|path| Path::new(path).parent()).flat_map(|folder| {
            let mirror = Path::new(DEBUG_ROOT).join(folder.strip_prefix("/").unwrap_or(folder));
            [folder.into(), folder.join(".debug"), mirror]
        });
        let mut candidates = folders.filter_map(|folder| Elf::open(&self.options.rooted(folder.join(name))));
        files.take(candidates.find(|elf| match &runtime.build_id {
            Some(_) => elf.build_id == runtime.build_id && (elf.has_symbol_table || elf.has_dwarf),
            None => crc32fast::hash(&elf.bytes) == checksum,
        })?);
        Some(())
    }
}

impl Files {
    fn take(&mut self, elf: Elf) {
        let roles = [
            (&mut self.runtime, elf.has_code),
            (&mut self.symbols, elf.has_symbol_table),
            (&mut self.dwarf, elf.has_dwarf),
        ];
        for (role, _) in roles.into_iter().filter(|(_, fits)| *fits) {
            role.get_or_insert_with(|| elf.clone());
        }
        // A separate debug file has the local symbols that a partly stripped binary lacks.
        if elf.has_symbol_table && !elf.has_code {
            self.symbols = Some(elf);
        }
    }
}
