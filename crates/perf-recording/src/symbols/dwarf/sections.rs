//! DWARF's sections, as gimli reads them.

use gimli::{EndianReader, RunTimeEndian, SectionId};

use crate::{
    format::bytes::Endian,
    symbols::{elf::file::Elf, files::blob::Blob},
};

pub type Section = EndianReader<RunTimeEndian, Blob>;

/// Empty if the file lacks it.
pub fn named_section(elf: &Elf, name: Option<&str>) -> Section {
    let (_, bytes) = name.and_then(|name| elf.section(name)).unwrap_or_default();
    let endian = match elf.endian {
        Endian::Little => RunTimeEndian::Little,
        Endian::Big => RunTimeEndian::Big,
    };
    Section::new(bytes, endian)
}

/// Sections that source lines do not need are left empty, since they can be large and compressed.
pub fn section(elf: &Elf, id: SectionId, is_split: bool) -> gimli::Result<Section> {
    use SectionId::*;
    let name = match id {
        // A package's index must find all of its own.
        _ if is_split => id.dwo_name(),
        DebugLoc | DebugLocLists | DebugMacro | DebugNames => None,
        _ => Some(id.name()),
    };
    Ok(named_section(elf, name))
}
