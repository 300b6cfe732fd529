//! The `.dwo` files, or the `.dwp` package, of a binary built with split DWARF.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use addr2line::SplitDwarfLoad;
use gimli::{Dwarf, DwarfPackage, RunTimeEndian};

use super::sections::{Section, section};
use crate::{
    format::bytes::path,
    symbols::{
        elf::file::Elf,
        files::{blob::Blob, site::Site},
        search::finder::SymbolOptions,
    },
};

pub struct SplitFiles {
    binary: Site,
    options: Arc<SymbolOptions>,
    package: OnceLock<Option<DwarfPackage<Section>>>,
}

impl SplitFiles {
    pub fn new(binary: &Elf, options: &Arc<SymbolOptions>) -> Self {
        Self {
            binary: binary.site.clone(),
            options: Arc::clone(options),
            package: OnceLock::new(),
        }
    }

    pub fn find(&self, load: &SplitDwarfLoad<Section>) -> Option<Arc<Dwarf<Section>>> {
        let package = self.package.get_or_init(|| {
            let elf = Elf::open(
                self.binary
                    .with_path(self.binary.path.with_added_extension("dwp")),
            )?;
            DwarfPackage::load(
                |id| section(&elf, id, true),
                Section::new(Blob::default(), RunTimeEndian::Little),
            )
            .ok()
        });
        if let Some(dwarf) = package
            .as_ref()
            .and_then(|package| package.find_cu(load.dwo_id, &load.parent).ok()?)
        {
            return Some(Arc::new(dwarf));
        }
        let as_path = |bytes: &Section| PathBuf::from(path(bytes));
        let name = as_path(load.path.as_ref()?);
        let as_built = load
            .comp_dir
            .as_ref()
            .map(as_path)
            .unwrap_or_default()
            .join(&name);
        let moved = self
            .binary
            .with_path(self.binary.path.with_file_name(name.file_name()?));
        [self.options.beside(&self.binary, as_built), moved]
            .into_iter()
            .find_map(|site| {
                let elf = Elf::open(site)?;
                let mut dwarf = Dwarf::load(|id| section(&elf, id, true)).ok()?;
                dwarf.make_dwo(&load.parent);
                let mut units = dwarf.units();
                let ids = std::iter::from_fn(|| units.next().ok()?)
                    .map(|header| dwarf.unit(header).ok()?.dwo_id);
                let is_same_build = { ids }.any(|id| id == Some(load.dwo_id));
                is_same_build.then(|| Arc::new(dwarf))
            })
    }
}
