//! An ELF file: its build id, segments, sections and symbols.

use std::{
    borrow::Cow,
    fs::File,
    io::Write,
    ops::Range,
    path::{Path, PathBuf},
};

use object::{
    Endianness, Object, ObjectKind, ObjectSection, ObjectSegment, elf,
    read::elf::{ElfFile, FileHeader, SectionHeader, Sym},
};

use super::{
    blob::{Blob, open_regular},
    table::{Binding, Entry, SymbolTable},
};

/// `.gnu_debugdata` holds only a symbol table; a browser's is some 50 MB.
const MAX_MINI_DEBUG_INFO: usize = 512 << 20;

#[derive(Clone)]
pub struct Elf {
    pub path: PathBuf,
    pub bytes: Blob,
    pub build_id: Option<Vec<u8>>,
    pub architecture: object::Architecture,
    pub entry: u64,
    pub segments: Vec<Segment>,
    /// A separate debug file keeps the headers of the code but not its bytes.
    pub has_code: bool,
    pub has_symbol_table: bool,
    pub has_dwarf: bool,
}

#[derive(Clone)]
pub struct Segment {
    pub offsets: Range<u64>,
    pub addresses: Range<u64>,
    pub is_executable: bool,
}

impl Elf {
    pub fn open(path: &Path) -> Option<Self> {
        Self::parse(path, Blob::map(&open_regular(path)?)?)
    }

    pub fn build_id_of(file: &File) -> Option<Vec<u8>> {
        Some(object::File::parse(&*Blob::map(file)?).ok()?.build_id().ok()??.to_vec())
    }

    pub fn parse(path: &Path, bytes: Blob) -> Option<Self> {
        let file = object::File::parse(&*bytes).ok()?;
        let segments = file.segments().map(|segment| {
            let (offset, length) = segment.file_range();
            Segment {
                offsets: offset..offset.saturating_add(length),
                addresses: segment.address()..segment.address().saturating_add(segment.size()),
                is_executable: segment.permissions().executable(),
            }
        });
        let is_stored = |name| file.section_by_name(name).map(|section| section.file_range().is_some());
        Some(Self {
            path: path.into(),
            build_id: file.build_id().ok().flatten().map(<[u8]>::to_vec),
            architecture: file.architecture(),
            entry: file.entry(),
            segments: segments.collect(),
            has_code: is_stored(".text").unwrap_or(true),
            has_symbol_table: file.symbol_table().is_some(),
            has_dwarf: is_stored(".debug_info").unwrap_or(false),
            bytes: bytes.clone(),
        })
    }

    pub fn object(&self) -> Option<object::File<'_>> {
        object::File::parse(&*self.bytes).ok()
    }

    /// A section's address and its bytes, decompressed if need be.
    pub fn section(&self, name: &str) -> Option<(u64, Blob)> {
        let file = self.object()?;
        let section = file.section_by_name(name)?;
        let bytes = match section.uncompressed_data().ok()? {
            Cow::Borrowed(bytes) => self.bytes.share(bytes),
            Cow::Owned(bytes) => bytes.into(),
        };
        (!bytes.is_empty()).then(|| (section.address(), bytes))
    }

    /// The code or data that is loaded at `address`, to the end of its segment.
    pub fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        let segment = self.segments.iter().find(|segment| segment.addresses.contains(&address))?;
        let start = segment.offsets.start.checked_add(address - segment.addresses.start)?;
        self.bytes.get(start.try_into().ok()?..segment.offsets.end.try_into().ok()?)
    }

    /// The small ELF file of symbols that some distributions embed in stripped binaries.
    pub fn mini_debug_info(&self) -> Option<Self> {
        let mut inflated = Capped(Vec::new());
        lzma_rs::xz_decompress(&mut &*self.section(".gnu_debugdata")?.1, &mut inflated).ok()?;
        Self::parse(&self.path, inflated.0.into())
    }

    pub fn symbol_address(&self, name: &str) -> Option<u64> {
        Some(object::ObjectSymbol::address(&self.object()?.symbol_by_name(name)?))
    }

    /// Adds `.symtab`, or `.dynsym` if `dynamic`.
    pub fn add_symbols(&self, dynamic: bool, table: &mut SymbolTable) -> Option<()> {
        match self.object()? {
            object::File::Elf32(file) => self.add_symbols_of(&file, dynamic, table),
            object::File::Elf64(file) => self.add_symbols_of(&file, dynamic, table),
            _ => None,
        }
    }

    fn add_symbols_of<H>(&self, file: &ElfFile<H>, dynamic: bool, table: &mut SymbolTable) -> Option<()>
    where
        H: FileHeader<Endian = Endianness>,
    {
        let (endian, sections) = (file.endian(), file.elf_section_table());
        let symbols = if dynamic { file.elf_dynamic_symbol_table() } else { file.elf_symbol_table() };
        let names = sections.section(symbols.string_section()).ok()?.data(endian, file.data()).ok()?;
        let pool = table.add_pool(self.bytes.share(names));
        // A kernel module has no addresses yet. Its .text is loaded first, so offsets into that are known.
        let is_module = file.kind() == ObjectKind::Relocatable;
        let is_arm = self.architecture == object::Architecture::Arm;
        let entry = |(index, symbol): (_, &H::Sym)| {
            let section = sections.section(symbols.symbol_section(endian, symbol, index).ok()??).ok()?;
            let section_name =
                || String::from_utf8_lossy(sections.section_name(endian, section).unwrap_or_default());
            let name_offset = symbol.st_name(endian);
            let initial = *names.get(name_offset as usize)?;
            let is_function = matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC);
            let is_typed = is_function || symbol.st_type() == elf::STT_OBJECT;
            let is_label = || {
                symbol.st_type() == elf::STT_NOTYPE
                    && !matches!(symbol.st_visibility(), elf::STV_HIDDEN | elf::STV_INTERNAL)
                    && !matches!(initial, b'$' | b'.')
                    && (section_name().contains("text") || section_name().contains("data"))
            };
            let is_loaded = section.sh_flags(endian).contains(elf::SHF_ALLOC);
            if initial == 0
                || !is_loaded
                || !(is_typed || is_label())
                || (is_module && section_name() != ".text")
            {
                return None;
            }
            let start = symbol.st_value(endian).into() & !u64::from(is_arm && is_function);
            let size: u64 = symbol.st_size(endian).into();
            let section_end = section.sh_addr(endian).into().saturating_add(section.sh_size(endian).into());
            let binding = match symbol.st_bind() {
                elf::STB_WEAK => Binding::Weak,
                elf::STB_GLOBAL => Binding::Global,
                _ => Binding::Local,
            };
            let end = if size > 0 { start.saturating_add(size) } else { section_end };
            Some(Entry { start, end, is_sized: size > 0, is_typed, binding, pool, name_offset })
        };
        symbols.enumerate().filter_map(entry).for_each(|entry| table.push(entry));
        Some(())
    }
}

struct Capped(Vec<u8>);

impl Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write(&bytes[..bytes.len().min(MAX_MINI_DEBUG_INFO - self.0.len())])
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
