//! The symbols of an ELF file that name code or data.

use object::{
    Endianness, Object, ObjectKind, elf,
    read::elf::{ElfFile, FileHeader, SectionHeader, Sym},
};

use super::{file::Elf, sectionless};
use crate::symbols::names::table::{Binding, SymbolEntry, SymbolTable};

impl Elf {
    /// Adds `.symtab`, or `.dynsym` if `dynamic`.
    pub fn add_symbols(&self, dynamic: bool, table: &mut SymbolTable) -> Option<()> {
        match self.object()? {
            object::File::Elf32(file) => self.add_symbols_of(&file, dynamic, table),
            object::File::Elf64(file) => self.add_symbols_of(&file, dynamic, table),
            _ => None,
        }
    }

    fn add_symbols_of<H>(
        &self,
        file: &ElfFile<H>,
        dynamic: bool,
        table: &mut SymbolTable,
    ) -> Option<()>
    where
        H: FileHeader<Endian = Endianness>,
    {
        let (endian, sections) = (file.endian(), file.elf_section_table());
        if sections.is_empty() && dynamic {
            return self.add_exported_symbols(file, table);
        }
        let symbols = if dynamic {
            file.elf_dynamic_symbol_table()
        } else {
            file.elf_symbol_table()
        };
        let names = sections
            .section(symbols.string_section())
            .ok()?
            .data(endian, file.data())
            .ok()?;
        let pool = table.add_pool(self.bytes.share(names));
        let module_layout = (file.kind() == ObjectKind::Relocatable).then(|| module_layout(file));
        let entry = |(index, symbol): (_, &H::Sym)| {
            let section_index = symbols.symbol_section(endian, symbol, index).ok()??;
            let section = sections.section(section_index).ok()?;
            let section_name = || {
                String::from_utf8_lossy(sections.section_name(endian, section).unwrap_or_default())
            };
            // Reading every name's first byte would bring in all pages of the names.
            let name = names
                .get(symbol.st_name(endian) as usize..)
                .filter(|name| !name.is_empty())?;
            let is_label = || {
                symbol.st_type() == elf::STT_NOTYPE
                    && !matches!(symbol.st_visibility(), elf::STV_HIDDEN | elf::STV_INTERNAL)
                    && !matches!(name[0], 0 | b'$' | b'.')
                    && (section_name().contains("text") || section_name().contains("data"))
            };
            let is_loaded = section.sh_flags(endian).contains(elf::SHF_ALLOC);
            if symbol.st_name(endian) == 0 || !is_loaded || !(is_typed(symbol) || is_label()) {
                return None;
            }
            let section_end = section
                .sh_addr(endian)
                .into()
                .saturating_add(section.sh_size(endian).into());
            let mut entry = self.entry_of(symbol, endian, section_end, pool);
            if let Some(layout) = &module_layout {
                let start = (*layout.get(section_index.0)?)?;
                (entry.start, entry.end) = (
                    entry.start.checked_add(start)?,
                    entry.end.checked_add(start)?,
                );
            }
            Some(entry)
        };
        table.reserve(symbols.len());
        symbols
            .enumerate()
            .filter_map(entry)
            .for_each(|entry| table.push(entry));
        Some(())
    }

    /// For a file without section headers.
    fn add_exported_symbols<H>(&self, file: &ElfFile<H>, table: &mut SymbolTable) -> Option<()>
    where
        H: FileHeader<Endian = Endianness>,
    {
        let (endian, (symbols, names)) = (file.endian(), sectionless::dynamic_symbols(self, file)?);
        let pool = table.add_pool(self.bytes.share(names));
        let is_named = |symbol: &&H::Sym| {
            let is_defined =
                !symbol.is_undefined(endian) && symbol.st_shndx(endian) != elf::SHN_ABS;
            is_defined && is_typed(*symbol) && symbol.st_size(endian).into() > 0
        };
        symbols
            .iter()
            .filter(is_named)
            .for_each(|symbol| table.push(self.entry_of(symbol, endian, 0, pool)));
        Some(())
    }

    /// A symbol without a size may reach as far as `limit`.
    fn entry_of<S: Sym<Endian = Endianness>>(
        &self,
        symbol: &S,
        endian: Endianness,
        limit: u64,
        pool: u8,
    ) -> SymbolEntry {
        let is_thumb_marked = self.architecture == object::Architecture::Arm && is_function(symbol);
        let start = symbol.st_value(endian).into() & !u64::from(is_thumb_marked);
        let size: u64 = symbol.st_size(endian).into();
        let binding = match symbol.st_bind() {
            elf::STB_WEAK => Binding::Weak,
            elf::STB_GLOBAL => Binding::Global,
            _ => Binding::Local,
        };
        let end = if size > 0 {
            start.saturating_add(size)
        } else {
            limit
        };
        let name_offset = symbol.st_name(endian);
        SymbolEntry {
            start,
            end,
            is_sized: size > 0,
            is_typed: is_typed(symbol),
            binding,
            pool,
            name_offset,
        }
    }
}

fn is_function(symbol: &impl Sym) -> bool {
    matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC)
}

fn is_typed(symbol: &impl Sym) -> bool {
    is_function(symbol) || symbol.st_type() == elf::STT_OBJECT
}

/// By section, how far from a kernel module's start its code is loaded. The kernel lays the sections out in the
/// file's order, and puts those that it frees after start-up elsewhere.
fn module_layout<H: FileHeader<Endian = Endianness>>(file: &ElfFile<H>) -> Vec<Option<u64>> {
    /// The kernel gives these their size as it loads the module.
    const GROWING: [&[u8]; 4] = [b".plt", b".plt.idx", b".stubs", b".text.ftrace_trampoline"];
    let (endian, sections) = (file.endian(), file.elf_section_table());
    let mut next = Some(0u64);
    let place = |section: &H::SectionHeader| {
        let (name, flags) = (
            sections.section_name(endian, section).ok()?,
            section.sh_flags(endian),
        );
        next = next.filter(|_| !GROWING.contains(&name));
        if !flags.contains(elf::SHF_ALLOC)
            || !flags.contains(elf::SHF_EXECINSTR)
            || name.starts_with(b".init")
        {
            return None;
        }
        let alignment = section.sh_addralign(endian).into().max(1);
        let start = next.and_then(|next| next.checked_next_multiple_of(alignment));
        next = start.and_then(|start| start.checked_add(section.sh_size(endian).into()));
        start
    };
    sections.iter().map(place).collect()
}
