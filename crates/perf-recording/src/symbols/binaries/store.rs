//! The binaries of all open recordings. Recordings that agree on a binary's origin share it.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
};

use foldhash::HashMap;

use super::binary::Binary;
use crate::{
    locks::locked,
    mapping,
    symbols::{
        files::site::Site,
        kernel::lists::{KernelIdentity, KernelLists, ModuleIdentity},
        search::{finder::SymbolOptions, provenance::Provenance},
    },
};

/// What identifies a binary.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Origin {
    Built(Vec<u8>),
    Unidentified {
        path: PathBuf,
        provenance: Provenance,
    },
    /// A vdso without a build id, which is known only if the kernel is the running one.
    Vdso {
        is_running: bool,
    },
    Kernel(KernelIdentity),
    Module(KernelIdentity, ModuleIdentity),
}

pub struct SymbolStore {
    cuts_at_start: usize,
    options: Arc<SymbolOptions>,
    binaries: Mutex<HashMap<Origin, Arc<Binary>>>,
    kernel_lists: Mutex<HashMap<KernelIdentity, Arc<KernelLists>>>,
}

impl Default for SymbolStore {
    fn default() -> Self {
        Self::new(SymbolOptions::default())
    }
}

impl SymbolStore {
    pub fn new(options: SymbolOptions) -> Self {
        Self {
            options: Arc::new(options),
            cuts_at_start: mapping::shared_cuts(),
            binaries: Mutex::default(),
            kernel_lists: Mutex::default(),
        }
    }

    /// Whether a binary was cut short since this store was made. It may have been one of another store.
    pub fn may_be_cut(&self) -> bool {
        mapping::shared_cuts() != self.cuts_at_start
    }

    pub fn options(&self) -> &Arc<SymbolOptions> {
        &self.options
    }

    /// Whether a query has asked a binary that has no symbols.
    pub fn has_missed_any(&self) -> bool {
        locked(&self.binaries)
            .values()
            .any(|binary| binary.was_asked_in_vain())
    }

    /// Drops the binaries that no recording has any more, if there are many. A few are likely to run again.
    pub fn drop_unused(&self) {
        const MAX_UNUSED: usize = 128;
        let mut binaries = locked(&self.binaries);
        let is_used = |binary: &Arc<Binary>| Arc::strong_count(binary) > 1;
        if binaries.values().filter(|binary| !is_used(binary)).count() > MAX_UNUSED {
            binaries.retain(|_, binary| is_used(binary));
        }
    }

    /// The binary of this origin, which may be at one of `sites`.
    pub fn binary(&self, origin: Origin, sites: impl Iterator<Item = Site>) -> Arc<Binary> {
        let mut binaries = locked(&self.binaries);
        let binary = binaries.entry(origin).or_insert_with_key(|origin| {
            let kernel_lists = match origin {
                Origin::Kernel(kernel) | Origin::Module(kernel, _) => {
                    let create = || Arc::new(KernelLists::new(kernel, &self.options));
                    Some(Arc::clone(
                        locked(&self.kernel_lists)
                            .entry(kernel.clone())
                            .or_insert_with(create),
                    ))
                }
                _ => None,
            };
            Arc::new(Binary::new(
                origin.clone(),
                Arc::clone(&self.options),
                kernel_lists,
            ))
        });
        binary.add_sites(sites);
        Arc::clone(binary)
    }
}
