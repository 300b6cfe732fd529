//! Source lines and inlined functions from DWARF, whether compressed, split or shared.

use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
    sync::Arc,
};

use addr2line::{Context, LookupContinuation, LookupResult};
use foldhash::HashMap;
use gimli::{DebugInfoOffset, Dwarf, DwarfSections, LocationLists};

use super::{
    definitions::Definitions,
    entries::Entries,
    sections::{Section, named_section, section},
    split::SplitFiles,
    units,
    units::Units,
};
use crate::{
    format::bytes::path,
    symbols::{elf::file::Elf, names::demangle::demangle, search::finder::SymbolOptions},
};

#[derive(Clone, Default)]
pub struct SourceFrame {
    pub function: Option<Arc<str>>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

pub struct DebugInfo {
    sections: DwarfSections<Section>,
    dwarf: Arc<Dwarf<Section>>,
    units: Arc<Units>,
    /// addr2line reads the head of every unit that it is given, so it gets one at a time where that works.
    unit_contexts: HashMap<DebugInfoOffset, Option<Context<Section>>>,
    whole_context: OnceCell<Option<Context<Section>>>,
    /// A function is inlined at many addresses, and demangled once.
    readable_names: HashMap<String, Arc<str>>,
    split: Arc<SplitFiles>,
}

impl DebugInfo {
    pub fn load(elf: &Elf, options: &Arc<SymbolOptions>) -> Option<Self> {
        let sections = DwarfSections::load(|id| section(elf, id, false)).ok()?;
        let mut dwarf = sections.borrow(Section::clone);
        if let Some(shared) = options.shared_dwarf(elf) {
            dwarf.load_sup(|id| section(&shared, id, false)).ok()?;
        }
        Some(Self {
            units: Units::index(&dwarf).into(),
            sections,
            dwarf: Arc::new(dwarf),
            unit_contexts: HashMap::default(),
            whole_context: OnceCell::new(),
            readable_names: HashMap::default(),
            split: SplitFiles::new(elf, options).into(),
        })
    }

    pub fn frames(&mut self, address: u64) -> Vec<SourceFrame> {
        let frames = |unit| {
            let alone = || {
                Context::from_dwarf(units::alone(self.sections.borrow(Section::clone), unit)?).ok()
            };
            let whole = || Context::from_arc_dwarf(Arc::clone(&self.dwarf)).ok();
            // Each context would read all of a shared file again.
            let own = self
                .unit_contexts
                .entry(unit)
                .or_insert_with(|| self.dwarf.sup.is_none().then(alone)?);
            let context = own
                .as_ref()
                .or_else(|| self.whole_context.get_or_init(whole).as_ref())?;
            Some(frames_in(
                context,
                address,
                &self.split,
                &mut self.readable_names,
            ))
            .filter(|frames| !frames.is_empty())
        };
        self.units
            .at(address)
            .into_iter()
            .find_map(frames)
            .unwrap_or_default()
    }

    /// The same DWARF by its entries, with the locations of variables. `elf` is the file that this was loaded from.
    pub(crate) fn definitions(&self, elf: &Elf) -> Definitions {
        let mut dwarf = self.sections.borrow(Section::clone);
        dwarf.sup.clone_from(&self.dwarf.sup);
        dwarf.locations = LocationLists::new(
            named_section(elf, Some(".debug_loc")).into(),
            named_section(elf, Some(".debug_loclists")).into(),
        );
        let entries = Entries::new(dwarf.into(), Arc::clone(&self.split));
        Definitions::new(entries, Arc::clone(&self.units))
    }

    /// The MD5 sum that the unit with the code at `address` has for a source file.
    pub fn checksum(&self, address: u64, wanted: &Path) -> Option<[u8; 16]> {
        self.units.at(address).into_iter().find_map(|offset| {
            let unit = self.dwarf.unit(self.dwarf.unit_header(offset).ok()?).ok()?;
            let header = unit.line_program.as_ref()?.header();
            let part = |name| {
                Some(PathBuf::from(path(
                    &self.dwarf.attr_string(&unit, name).ok()?,
                )))
            };
            let path_of = |file: &gimli::FileEntry<Section>| {
                let mut whole = PathBuf::from(unit.comp_dir.as_deref().map_or(Path::new(""), path));
                // Folder 0 is that of the compilation.
                let folder = file
                    .directory(header)
                    .filter(|_| file.directory_index() != 0);
                whole.extend(folder.and_then(part));
                Some(whole.join(part(file.path_name())?))
            };
            let mut files = header.file_names().iter().filter(|_| header.file_has_md5());
            let file = files.find(|file| path_of(file).as_deref() == Some(wanted))?;
            Some(*file.md5())
        })
    }
}

fn frames_in(
    context: &Context<Section>,
    address: u64,
    split: &SplitFiles,
    names: &mut HashMap<String, Arc<str>>,
) -> Vec<SourceFrame> {
    let mut readable = |raw: &str| {
        names
            .get(raw)
            .cloned()
            .unwrap_or_else(|| Arc::clone(names.entry(raw.into()).or_insert(demangle(raw).into())))
    };
    let mut lookup = context.find_frames(address);
    let mut frames = loop {
        match lookup {
            LookupResult::Output(Ok(frames)) => break frames,
            LookupResult::Output(Err(_)) => return Vec::new(),
            LookupResult::Load { load, continuation } => {
                lookup = continuation.resume(split.find(&load))
            }
        }
    };
    let frames = std::iter::from_fn(|| frames.next().ok()?).map(|frame| SourceFrame {
        function: frame
            .function
            .and_then(|name| Some(readable(&name.raw_name().ok()?))),
        file: frame
            .location
            .as_ref()
            .and_then(|place| place.file)
            .map(str::to_owned),
        line: frame
            .location
            .and_then(|place| place.line)
            .filter(|&line| line != 0),
    });
    frames.collect()
}
