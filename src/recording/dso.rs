//! What a mapping shows, and where its symbols come from.

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use super::{data::Whereabouts, metadata::Metadata};
use crate::{
    format::attr::Flag,
    symbols::{Binary, KernelIdentity, Origin, SymbolStore, jit::JitCode},
};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum DsoKind {
    File,
    Anonymous,
    /// Executable anonymous memory of this pid.
    Jit(i32),
    Vdso {
        is_32_bit: bool,
    },
    Kernel,
    Module(Range<u64>),
    /// A range that is one function, named like the dso.
    KernelSymbol,
}

pub struct Dso {
    /// As perf prints it.
    pub name: String,
    pub path: String,
    pub build_id: Option<Vec<u8>>,
    pub kind: DsoKind,
    pub binary: Option<Arc<Binary>>,
    jit_files: Option<JitFiles>,
    jit_code: OnceLock<Option<(PathBuf, JitCode)>>,
}

struct JitFiles {
    map: Option<PathBuf>,
    /// The places where its jitdump may be.
    dumps: Vec<PathBuf>,
    has_monotonic_clock: bool,
}

impl Dso {
    pub(super) fn new(path: String, build_id: Option<Vec<u8>>, kind: DsoKind) -> Self {
        let base_name = path.rsplit('/').next().unwrap_or_default();
        let name = match &kind {
            DsoKind::Jit(pid) => format!("[JIT] tid {pid}"),
            DsoKind::Module(_) if path.starts_with('/') => {
                format!("[{}]", base_name.split(".ko").next().unwrap_or_default().replace('-', "_"))
            }
            _ if path.starts_with('[') => path.clone(),
            _ => base_name.to_owned(),
        };
        Self { name, path, build_id, kind, binary: None, jit_files: None, jit_code: OnceLock::new() }
    }

    fn jit_source(&self) -> Option<&(PathBuf, JitCode)> {
        let files = self.jit_files.as_ref()?;
        let dumped =
            |path: &PathBuf| Some((path.clone(), JitCode::open_dump(path, files.has_monotonic_clock)?));
        let mapped = |path: &PathBuf| Some((path.clone(), JitCode::open_map(path)?));
        let open = || files.dumps.iter().find_map(dumped).or_else(|| files.map.as_ref().and_then(mapped));
        self.jit_code.get_or_init(open).as_ref()
    }

    pub fn jit_code(&self) -> Option<&JitCode> {
        self.jit_source().map(|source| &source.1)
    }

    pub fn symbol_file(&self) -> Option<PathBuf> {
        self.binary
            .as_ref()
            .map_or_else(|| self.jit_source().map(|source| source.0.clone()), |binary| binary.symbol_file())
    }

    /// Why it has or lacks symbols, and what to do.
    pub fn status(&self) -> &str {
        match (&self.binary, &self.kind) {
            (Some(binary), _) => binary.status(),
            (_, DsoKind::KernelSymbol) => "ok",
            (_, DsoKind::Jit(_)) if self.jit_code().is_some() => "ok",
            (_, DsoKind::Jit(_)) => {
                "no symbols: generated code without a perf map or jitdump; have the runtime write one, as node --perf-basic-prof does"
            }
            _ => "no symbols: memory that is not a file",
        }
    }
}

/// Ties the dsos of one recording to their sources of symbols, without opening any.
pub(super) struct Linker<'a> {
    metadata: &'a Metadata,
    kernel: KernelIdentity,
    stored: Whereabouts,
    store: &'a SymbolStore,
    has_monotonic_clock: bool,
}

impl<'a> Linker<'a> {
    pub fn new(
        metadata: &'a Metadata,
        build_id: Option<Vec<u8>>,
        (reference_symbol, reference_address): (String, Option<u64>),
        stored: Whereabouts,
        store: &'a SymbolStore,
    ) -> Self {
        let (release, seems_local) =
            (metadata.features.kernel_release.clone(), metadata.is_local() == Some(true));
        let kernel = KernelIdentity { build_id, release, seems_local, reference_symbol, reference_address };
        let mut attrs = metadata.layouts.all().iter().map(|layout| &layout.attr);
        let has_monotonic_clock =
            attrs.all(|attr| attr.has(Flag::UseClockId) && attr.clock_id == libc::CLOCK_MONOTONIC);
        Self { metadata, kernel, stored, store, has_monotonic_clock }
    }

    pub fn link(&self, dso: &mut Dso, jit_dump: Option<&str>) {
        // A killed recorder and an old pipe name no host, so only their kernel's build id can vouch for them.
        let is_foreign = !self.metadata.is_local().unwrap_or_else(|| self.kernel.is_running());
        let options = self.store.options();
        let origin = match (&dso.kind, &dso.build_id) {
            (DsoKind::Anonymous | DsoKind::KernelSymbol, _) => return,
            (DsoKind::Jit(_), _) => {
                let as_recorded =
                    |path| (!is_foreign || options.symfs.is_some()).then(|| options.rooted(path));
                // Runtimes write a jitdump into the working folder, so it often moves with the recording.
                let beside = |path| Some(self.stored.folder.as_ref()?.join(Path::new(path).file_name()?));
                let dumps =
                    jit_dump.and_then(as_recorded).into_iter().chain(jit_dump.and_then(beside)).collect();
                let map = as_recorded(&dso.path);
                dso.jit_files = Some(JitFiles { map, dumps, has_monotonic_clock: self.has_monotonic_clock });
                return;
            }
            (DsoKind::Vdso { is_32_bit }, None) => {
                Origin::Vdso { is_running: !is_32_bit && self.kernel.is_running() }
            }
            (DsoKind::File | DsoKind::Vdso { .. }, build_id) => Origin::file(
                &dso.path,
                build_id.as_deref(),
                is_foreign,
                self.metadata.features.machine(),
                self.stored.written,
            ),
            (DsoKind::Kernel, _) => Origin::Kernel(self.kernel.clone()),
            (DsoKind::Module(range), build_id) => Origin::Module {
                kernel: self.kernel.clone(),
                name: dso.name.clone(),
                build_id: build_id.clone(),
                start: range.start,
                end: range.end,
            },
        };
        // A copy beside the recording counts too, where a build id can vouch for it.
        let folder =
            self.stored.folder.as_ref().filter(|_| dso.kind == DsoKind::File && dso.build_id.is_some());
        let beside = folder.map(|folder| folder.join(&dso.name).to_string_lossy().into_owned());
        dso.binary = Some(self.store.binary(origin, [&*dso.path].into_iter().chain(beside.as_deref())));
    }
}
