//! Source lines and inlined functions from DWARF, whether compressed, split or shared.

use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
    sync::Arc,
};

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, DwarfPackage, EndianReader, RunTimeEndian, SectionId};
use object::Object;

use super::{blob::Blob, demangle::demangle, elf::Elf, search::SymbolOptions, variables::Variables};

pub type Section = EndianReader<RunTimeEndian, Blob>;

#[derive(Clone, Default)]
pub struct SourceFrame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

pub struct DebugInfo {
    dwarf: Arc<Dwarf<Section>>,
    context: Context<Section>,
    split: SplitFiles,
    variables: OnceCell<Variables>,
}

/// Finds the `.dwo` files, or the `.dwp` package, of a binary built with split DWARF.
struct SplitFiles {
    binary: PathBuf,
    options: Arc<SymbolOptions>,
    package: OnceCell<Option<DwarfPackage<Section>>>,
}

fn section(elf: &Elf, id: SectionId, is_split: bool) -> gimli::Result<Section> {
    let is_little_endian = elf.object().is_none_or(|file| file.is_little_endian());
    // These can be large and compressed, and nothing here reads them.
    let is_unused = matches!(
        id,
        SectionId::DebugLoc | SectionId::DebugLocLists | SectionId::DebugMacro | SectionId::DebugNames
    );
    let name = if is_split { id.dwo_name() } else { Some(id.name()) };
    let bytes = name.filter(|_| !is_unused).and_then(|name| elf.section(name)).unwrap_or_default().1;
    Ok(Section::new(bytes, if is_little_endian { RunTimeEndian::Little } else { RunTimeEndian::Big }))
}

impl DebugInfo {
    pub fn load(elf: &Elf, options: &Arc<SymbolOptions>) -> Option<Self> {
        let mut dwarf = Dwarf::load(|id| section(elf, id, false)).ok()?;
        if let Some(shared) = shared_file(elf, options) {
            dwarf.load_sup(|id| section(&shared, id, false)).ok()?;
        }
        let dwarf = Arc::new(dwarf);
        let split =
            SplitFiles { binary: elf.path.clone(), options: Arc::clone(options), package: OnceCell::new() };
        Some(Self {
            context: Context::from_arc_dwarf(Arc::clone(&dwarf)).ok()?,
            dwarf,
            split,
            variables: OnceCell::new(),
        })
    }

    pub fn frames(&self, address: u64) -> Vec<SourceFrame> {
        let mut lookup = self.context.find_frames(address);
        let mut frames = loop {
            match lookup {
                LookupResult::Output(Ok(frames)) => break frames,
                LookupResult::Output(Err(_)) => return Vec::new(),
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.split.find(&load))
                }
            }
        };
        let frames = std::iter::from_fn(|| frames.next().ok()?).map(|frame| SourceFrame {
            function: frame.function.and_then(|name| Some(demangle(&name.raw_name().ok()?).into_owned())),
            file: frame.location.as_ref().and_then(|place| place.file).map(str::to_owned),
            line: frame.location.and_then(|place| place.line).filter(|&line| line != 0),
        });
        frames.collect()
    }

    pub fn field_at(&self, address: u64) -> Option<String> {
        self.variables
            .get_or_init(|| Variables::index(&self.dwarf, |load| self.split.find(load)))
            .field_at(address)
    }
}

/// The file into which `dwz` moved what several binaries have in common.
fn shared_file(elf: &Elf, options: &SymbolOptions) -> Option<Elf> {
    let (path, build_id) = elf.object()?.gnu_debugaltlink().ok()??;
    let path = Path::new(str::from_utf8(path).ok()?);
    let path = if path.is_absolute() {
        options.rooted(path)
    } else {
        elf.path.canonicalize().ok()?.with_file_name(path)
    };
    Elf::open(&path).filter(|shared| shared.build_id.as_deref() == Some(build_id))
}

impl SplitFiles {
    fn find(&self, load: &SplitDwarfLoad<Section>) -> Option<Arc<Dwarf<Section>>> {
        let package = self.package.get_or_init(|| {
            let elf = Elf::open(&self.binary.with_added_extension("dwp"))?;
            DwarfPackage::load(|id| section(&elf, id, true), section(&elf, SectionId::DebugLoc, true).ok()?)
                .ok()
        });
        if let Some(dwarf) =
            package.as_ref().and_then(|package| package.find_cu(load.dwo_id, &load.parent).ok()?)
        {
            return Some(Arc::new(dwarf));
        }
        let as_path = |bytes: &Section| PathBuf::from(&*String::from_utf8_lossy(bytes));
        let name = as_path(load.path.as_ref()?);
        let as_built = load.comp_dir.as_ref().map(as_path).unwrap_or_default().join(&name);
        [self.options.rooted(as_built), self.binary.with_file_name(name.file_name()?)].iter().find_map(
            |path| {
                let elf = Elf::open(path)?;
                let mut dwarf = Dwarf::load(|id| section(&elf, id, true)).ok()?;
                dwarf.make_dwo(&load.parent);
                let mut units = dwarf.units();
                let ids =
                    std::iter::from_fn(|| units.next().ok()?).map(|header| dwarf.unit(header).ok()?.dwo_id);
                let is_same_build = { ids }.any(|id| id == Some(load.dwo_id));
                is_same_build.then(|| Arc::new(dwarf))
            },
        )
    }
}
