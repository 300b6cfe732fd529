//! Finding the files that hold a binary's code, symbols and DWARF, and refusing those of another build.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use object::Object;

use super::{debuginfod::Debuginfod, provenance::Provenance, sources::SourceOptions};
use crate::{
    format::bytes::{hex, path},
    symbols::{code::instruction::Syntax, elf::file::Elf, files::site::Site},
};

const DEBUG_ROOT: &str = "/usr/lib/debug";

/// Where to look for symbols and sources, and how to spell instructions.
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
    pub sources: SourceOptions,
    pub syntax: Syntax,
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

    /// A path of the recorded machine, as seen from the root that `site` starts from.
    pub(crate) fn beside(&self, site: &Site, path: impl AsRef<Path>) -> Site {
        if site.process.is_some() {
            site.with_path(path.as_ref())
        } else {
            self.rooted(path).into()
        }
    }

    pub(crate) fn caches(&self) -> Vec<PathBuf> {
        match (&self.build_id_dir, &self.symfs) {
            (Some(cache), _) => vec![cache.clone()],
            (None, Some(root)) => vec![root.join(".debug"), root.clone()],
            (None, None) => {
                let named = std::env::var_os("PERF_BUILDID_DIR").map(PathBuf::from);
                named
                    .or_else(|| Some(std::env::home_dir()?.join(".debug")))
                    .into_iter()
                    .collect()
            }
        }
    }

    /// The entries for `build_id` in each build-id cache: folders, or files in old caches.
    pub(crate) fn cache_entries(&self, build_id: &[u8]) -> Vec<PathBuf> {
        let mut names = vec![by_build_id(build_id), by_build_id(unpadded(build_id))];
        names.push(by_build_id(&build_id[..build_id.len().min(20)]));
        names.dedup();
        self.caches()
            .iter()
            .flat_map(|cache| names.iter().map(|name| cache.join(name)))
            .collect()
    }

    /// The file into which `dwz` moved what the DWARF of `elf` has in common with that of other binaries.
    pub(crate) fn shared_dwarf(&self, elf: &Elf) -> Option<Elf> {
        let (link, build_id) = elf.object()?.gnu_debugaltlink().ok()??;
        let (link, site) = (path(link), &elf.site);
        let linked = match site.process {
            _ if link.is_absolute() => self.beside(site, link),
            None => site.path.canonicalize().ok()?.with_file_name(link).into(),
            Some(_) => site.with_path(site.path.with_file_name(link)),
        };
        let open = |site: Site| {
            Elf::open(site).filter(|shared| shared.build_id.as_deref() == Some(build_id))
        };
        open(linked)
            .or_else(|| open(self.beside(site, installed_debug_file(build_id))))
            .or_else(|| {
                open(
                    self.debuginfod
                        .as_ref()?
                        .fetch(build_id, "debuginfo")
                        .ok()?
                        .into(),
                )
            })
    }
}

/// Where a distribution's package puts the debug file of `build_id`.
fn installed_debug_file(build_id: &[u8]) -> PathBuf {
    Path::new(DEBUG_ROOT).join(by_build_id(build_id) + ".debug")
}

/// Where a distribution's package puts the debug files of what is at `path`.
fn mirrored(path: &Path) -> PathBuf {
    Path::new(DEBUG_ROOT).join(path.strip_prefix("/").unwrap_or(path))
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
    let length = [8, 16]
        .into_iter()
        .find(|&length| build_id.len() == 20 && is_padding(&build_id[length..]));
    &build_id[..length.unwrap_or(build_id.len())]
}

/// A recording holds at most 20 bytes of an id, and may pad a shorter one with zeros.
pub fn same_build(recorded: &[u8], actual: &[u8]) -> bool {
    !actual.is_empty()
        && recorded
            .strip_prefix(&actual[..actual.len().min(20)])
            .is_some_and(is_padding)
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
    pub is_module: bool,
}

impl Search<'_> {
    /// Looks for a binary that the recorded machine had at `sites`. `known` is taken to be it.
    /// The search goes on until a copy of the same build has DWARF.
    pub fn run(&self, sites: &[Site], known: Option<Elf>) -> Files {
        let (options, mut files) = (self.options, Files::default());
        known.into_iter().for_each(|elf| files.take(elf));
        let as_recorded = sites.iter().map(|site| match site.process {
            Some(_) => site.clone(),
            None => options.rooted(&site.path).into(),
        });
        for site in as_recorded {
            let own_id = files.runtime.as_ref().and_then(|elf| elf.build_id.clone());
            if files.runtime.is_none() || (files.dwarf.is_none() && own_id.is_some()) {
                self.consider(site, self.build_id.or(own_id.as_deref()), &mut files);
            }
        }
        let own_id = files.runtime.as_ref().and_then(|elf| elf.build_id.clone());
        if let Some(id) = self.build_id.or(own_id.as_deref()) {
            let names = sites.iter().filter_map(|site| site.path.file_name());
            let flat = names.filter_map(|name| Some(options.symfs.as_ref()?.join(name)));
            for copy in self.cached(id, &["elf", "vdso"]).chain(flat) {
                if files.runtime.is_none() || files.dwarf.is_none() {
                    self.consider(copy.into(), Some(id), &mut files);
                }
            }
        }
        if files.dwarf.is_none() {
            self.follow_debug_link(sites, &mut files);
        }
        let own_id = files.runtime.as_ref().and_then(|elf| elf.build_id.clone());
        if let Some(id) = own_id.as_deref().or(self.build_id.map(unpadded)) {
            self.find_debug_file(id, sites, &mut files);
            self.download(id, &mut files);
        }
        files
    }

    fn cached(&self, id: &[u8], names: &'static [&str]) -> impl Iterator<Item = PathBuf> + use<> {
        self.options
            .cache_entries(id)
            .into_iter()
            .flat_map(move |entry| {
                names
                    .iter()
                    .map(|name| entry.join(name))
                    .chain([entry.clone()])
                    .collect::<Vec<_>>()
            })
    }

    fn find_debug_file(&self, id: &[u8], sites: &[Site], files: &mut Files) {
        let installed = sites.iter().flat_map(|site| {
            let mut with_suffix = OsString::from(mirrored(&site.path));
            with_suffix.push(".debug");
            let paths = [
                with_suffix.into(),
                mirrored(&site.path),
                installed_debug_file(id),
            ];
            paths.map(|path| self.options.beside(site, path))
        });
        let without_site = sites
            .is_empty()
            .then(|| self.options.rooted(installed_debug_file(id)).into());
        for site in self
            .cached(id, &["debug"])
            .map(Site::from)
            .chain(installed)
            .chain(without_site)
        {
            if files.dwarf.is_none() {
                self.consider(site, Some(id), files);
            }
        }
    }

    fn download(&self, id: &[u8], files: &mut Files) {
        let Some(client) = &self.options.debuginfod else {
            return;
        };
        for artifact in ["executable", "debuginfo"] {
            let is_missing = if artifact == "executable" {
                files.runtime.is_none()
            } else {
                files.dwarf.is_none()
            };
            match is_missing.then(|| client.fetch(id, artifact)) {
                Some(Ok(path)) => _ = self.consider(path.into(), Some(id), files),
                Some(Err(cause)) => _ = files.download_failure.get_or_insert(cause),
                None => {}
            }
        }
    }

    fn consider(&self, site: Site, build_id: Option<&[u8]>, files: &mut Files) -> Option<()> {
        let file = site.open()?;
        let elf = if self.is_module {
            Elf::read_module(&file, site)
        } else {
            Elf::read(&file, site)
        }?;
        let objection = match (build_id, &elf.build_id) {
            (Some(recorded), Some(actual))
                if same_build(&recorded[..recorded.len().min(20)], actual) =>
            {
                None
            }
            (Some(_), _) => Some("has another build id"),
            (None, _) => self.provenance.objection(&elf, &file, self.options),
        };
        match objection {
            Some(objection) => {
                _ = files
                    .refusal
                    .get_or_insert(format!("{} {objection}", elf.site.shown().display()))
            }
            None => files.take(elf),
        }
        Some(())
    }

    fn follow_debug_link(&self, sites: &[Site], files: &mut Files) -> Option<()> {
        let runtime = files.runtime.clone()?;
        let (name, checksum) = runtime.object()?.gnu_debuglink().ok()??;
        let name = path(name).file_name()?;
        let candidates = sites
            .iter()
            .filter_map(|site| Some((site, site.path.parent()?)))
            .flat_map(|(site, folder)| {
                [folder.into(), folder.join(".debug"), mirrored(folder)]
                    .map(|folder| self.options.beside(site, folder.join(name)))
            });
        files.take(
            candidates
                .filter_map(Elf::open)
                .find(|elf| match &runtime.build_id {
                    Some(_) => {
                        elf.build_id == runtime.build_id && (elf.symbol_count > 0 || elf.has_dwarf)
                    }
                    None => crc32fast::hash(&elf.bytes) == checksum,
                })?,
        );
        Some(())
    }
}

impl Files {
    fn take(&mut self, elf: Elf) {
        // A partly stripped copy has a symbol table too, without the local symbols.
        if elf.symbol_count > self.symbols.as_ref().map_or(0, |known| known.symbol_count) {
            self.symbols = Some(elf.clone());
        }
        for (role, fits) in [
            (&mut self.runtime, elf.has_code),
            (&mut self.dwarf, elf.has_dwarf),
        ] {
            if fits {
                role.get_or_insert_with(|| elf.clone());
            }
        }
    }
}
