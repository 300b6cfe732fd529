//! Source lines and inlined functions from DWARF, whether compressed, split or shared.

use std::{cell::OnceCell, path::PathBuf, sync::Arc};

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use foldhash::HashMap;
use gimli::{
    DebugInfoOffset, Dwarf, DwarfPackage, DwarfSections, EndianReader, RunTimeEndian, SectionId,
};
use object::Object;

use super::{units, units::Units, variables::Variables};
use crate::{
    format::bytes::path,
    symbols::{
        elf::file::Elf,
        files::{blob::Blob, site::Site},
        names::demangle::demangle,
        search::finder::SymbolOptions,
    },
};

pub type Section = EndianReader<RunTimeEndian, Blob>;

#[derive(Clone, Default)]
pub struct SourceFrame {
    pub function: Option<Arc<str>>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

pub struct DebugInfo {
    sections: DwarfSections<Section>,
    dwarf: Arc<Dwarf<Section>>,
    units: Units,
    /// addr2line reads the head of every unit that it is given, so it gets one at a time where that works.
    unit_contexts: HashMap<DebugInfoOffset, Option<Context<Section>>>,
    whole_context: OnceCell<Option<Context<Section>>>,
    /// A function is inlined at many addresses, and demangled once.
    readable_names: HashMap<String, Arc<str>>,
    split: SplitFiles,
    variables: OnceCell<Variables>,
}

/// Finds the `.dwo` files, or the `.dwp` package, of a binary built with split DWARF.
struct SplitFiles {
    binary: Site,
    options: Arc<SymbolOptions>,
    package: OnceCell<Option<DwarfPackage<Section>>>,
}

fn section(elf: &Elf, id: SectionId, is_split: bool) -> gimli::Result<Section> {
    let is_little_endian = elf.object().is_none_or(|file| file.is_little_endian());
    // These can be large and compressed, and nothing here reads them. A package's index must find its own, though.
    let is_unused = matches!(
        id,
        SectionId::DebugLoc
            | SectionId::DebugLocLists
            | SectionId::DebugMacro
            | SectionId::DebugNames
    );
    let name = if is_split {
        id.dwo_name()
    } else {
        Some(id.name()).filter(|_| !is_unused)
    };
    let bytes = name
        .and_then(|name| elf.section(name))
        .unwrap_or_default()
        .1;
    Ok(Section::new(
        bytes,
        if is_little_endian {
            RunTimeEndian::Little
        } else {
            RunTimeEndian::Big
        },
    ))
}

impl DebugInfo {
    pub fn load(elf: &Elf, options: &Arc<SymbolOptions>) -> Option<Self> {
        let sections = DwarfSections::load(|id| section(elf, id, false)).ok()?;
        let mut dwarf = sections.borrow(Section::clone);
        if let Some(shared) = options.shared_dwarf(elf) {
            dwarf.load_sup(|id| section(&shared, id, false)).ok()?;
        }
        Some(Self {
            units: Units::index(&dwarf),
            sections,
            dwarf: Arc::new(dwarf),
            unit_contexts: HashMap::default(),
            whole_context: OnceCell::new(),
            readable_names: HashMap::default(),
            split: SplitFiles {
                binary: elf.site.clone(),
                options: Arc::clone(options),
                package: OnceCell::new(),
            },
            variables: OnceCell::new(),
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

    pub fn field_at(&self, address: u64) -> Option<String> {
        self.variables
            .get_or_init(|| Variables::index(&self.dwarf, |load| self.split.find(load)))
            .field_at(address)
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

impl SplitFiles {
    fn find(&self, load: &SplitDwarfLoad<Section>) -> Option<Arc<Dwarf<Section>>> {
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
