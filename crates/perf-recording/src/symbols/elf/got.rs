//! The global offset table, through which position-independent code reaches functions and objects.

use std::ops::Range;

use foldhash::HashMap;
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

use super::file::Elf;

/// What a slot points at once the program is loaded.
#[derive(Clone)]
pub enum SlotTarget {
    Own(u64),
    /// A symbol of another binary, as it is mangled.
    Imported(String),
}

#[derive(Default)]
pub struct Got {
    sections: Vec<Range<u64>>,
    /// The slots whose bytes in the file do not tell their target.
    relocated: HashMap<u64, Option<SlotTarget>>,
}

impl Got {
    pub fn load(elf: &Elf) -> Option<Self> {
        let file = elf.object()?;
        let sections: Vec<_> = [".got", ".got.plt"]
            .into_iter()
            .filter_map(|name| file.section_by_name(name))
            .map(|section| section.address()..section.address().saturating_add(section.size()))
            .collect();
        let symbols = file.dynamic_symbol_table();
        let of_symbol = |index| {
            let symbol = symbols.as_ref()?.symbol_by_index(index).ok()?;
            match symbol.kind() {
                object::SymbolKind::Tls => None,
                _ if symbol.is_undefined() => {
                    Some(SlotTarget::Imported(symbol.name().ok()?.into()))
                }
                _ => Some(SlotTarget::Own(symbol.address())),
            }
        };
        let mut relocated = HashMap::default();
        for (slot, relocation) in file.dynamic_relocations().into_iter().flatten() {
            if sections.iter().any(|section| section.contains(&slot)) {
                let target = match relocation.target() {
                    RelocationTarget::Symbol(index) => of_symbol(index),
                    _ if !is_relative(elf, &relocation) => None,
                    _ if relocation.has_implicit_addend() => continue,
                    _ => Some(SlotTarget::Own(relocation.addend().cast_unsigned())),
                };
                relocated.insert(slot, target);
            }
        }
        Some(Self {
            sections,
            relocated,
        })
    }

    /// `None` too if `slot` is none.
    pub fn target(&self, elf: &Elf, slot: u64) -> Option<SlotTarget> {
        self.sections.iter().find(|it| it.contains(&slot))?;
        match self.relocated.get(&slot) {
            Some(target) => target.clone(),
            None => elf.word_at(slot).filter(|&it| it != 0).map(SlotTarget::Own),
        }
    }
}

/// Whether it only adds the load address. Others without a symbol are for thread-local data, or run a resolver.
fn is_relative(elf: &Elf, relocation: &object::Relocation) -> bool {
    use object::{Architecture, RelocationFlags, elf};
    let relative = match elf.architecture {
        Architecture::X86_64 => elf::R_X86_64_RELATIVE,
        Architecture::I386 => elf::R_386_RELATIVE,
        Architecture::Aarch64 => elf::R_AARCH64_RELATIVE,
        Architecture::Riscv32 | Architecture::Riscv64 => elf::R_RISCV_RELATIVE,
        _ => return false,
    };
    relocation.flags() == RelocationFlags::Elf { r_type: relative }
}
