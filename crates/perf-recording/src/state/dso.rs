//! What a mapping shows, and where its symbols come from.

use std::{ops::Range, path::PathBuf, sync::Arc};

use super::{generated::Runtime, identity::Identity};
use crate::symbols::binaries::binary::Binary;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum DsoKind {
    File,
    Anonymous,
    /// Executable memory of this pid that is no file on a disk.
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
    /// The same as it was recorded, which need not be text.
    pub(crate) file: PathBuf,
    pub identity: Identity,
    pub kind: DsoKind,
    pub binary: Option<Arc<Binary>>,
    /// For generated code, the runtime that mapped it.
    pub(crate) runtime: Option<Arc<Runtime>>,
}

impl Dso {
    pub(crate) fn new(file: PathBuf, identity: Identity, kind: DsoKind) -> Self {
        let path = file.to_string_lossy().into_owned();
        let base_name = path.rsplit('/').next().unwrap_or_default();
        let name = match &kind {
            DsoKind::Jit(pid) if path.starts_with("/tmp/") => format!("[JIT] tid {pid}"),
            DsoKind::Module(_) if path.starts_with('/') => {
                format!(
                    "[{}]",
                    base_name
                        .split(".ko")
                        .next()
                        .unwrap_or_default()
                        .replace('-', "_")
                )
            }
            _ if path.starts_with('[') => path.clone(),
            _ => base_name.to_owned(),
        };
        Self {
            name,
            path,
            file,
            identity,
            kind,
            binary: None,
            runtime: None,
        }
    }

    /// Whether a runtime may name what is in it. .NET does so for its precompiled libraries, which are not ELF.
    #[inline]
    pub(crate) fn may_be_generated(&self) -> bool {
        matches!(self.kind, DsoKind::Jit(_))
            || (self.kind == DsoKind::File && self.identity.build_id.is_none())
    }

    pub(crate) fn is_one_function(&self) -> bool {
        self.kind == DsoKind::KernelSymbol
    }

    pub fn symbol_file(&self) -> Option<PathBuf> {
        match &self.binary {
            Some(binary) => binary.symbol_file(),
            None => self.runtime.as_ref()?.symbol_file(),
        }
    }

    /// Why it has or lacks symbols, and what to do.
    pub fn status(&self) -> &str {
        match (&self.binary, &self.runtime) {
            (Some(binary), _) => binary.status(),
            (_, Some(runtime)) => runtime.status(),
            _ if self.kind == DsoKind::KernelSymbol => "ok",
            _ => "no symbols: memory that is not a file",
        }
    }
}
