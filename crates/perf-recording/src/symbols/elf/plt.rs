//! Names such as `malloc@plt` for the stubs through which a binary calls other binaries.

use foldhash::HashMap;
use object::{
    Architecture, Endianness, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, SymbolIndex,
    elf,
    read::elf::{ElfFile, FileHeader, Rel, Rela, SectionHeader},
};

use super::file::Elf;
use crate::symbols::names::table::{Binding, SymbolEntry, SymbolTable};

/// Adds the stubs of `elf` to `table`, which has all other symbols and must be finished after this.
pub fn add_stubs(elf: &Elf, table: &mut SymbolTable) -> Option<()> {
    let file = elf.object()?;
    let symbols = file.dynamic_symbol_table();
    let stubs = match elf.architecture {
        Architecture::X86_64 => decoded_stubs(&file),
        _ => counted_stubs(&file)?,
    };
    let targets = match &file {
        object::File::Elf32(file) => targets(file, &stubs),
        object::File::Elf64(file) => targets(file, &stubs),
        _ => return None,
    };
    if targets
        .iter()
        .any(|(_, target)| matches!(target, Target::Resolver(_)))
    {
        table.finish();
    }
    let (mut names, mut named) = (Vec::new(), Vec::new());
    for (stub, target) in targets {
        let name = match target {
            Target::Symbol(index) => symbols
                .as_ref()
                .and_then(|symbols| symbols.symbol_by_index(index).ok()?.name_bytes().ok()),
            Target::Resolver(address) => table.at(address).map(|resolver| resolver.raw_name()),
        };
        if let Some(name) = name.filter(|name| !name.is_empty()) {
            named.push((stub, names.len() as u32));
            names.extend([name, b"@plt\0"].concat());
        }
    }
    // The code before the first stub, which calls the dynamic linker, goes by its section's name.
    let header = file.section_by_name(".plt").map(|section| {
        let (start, end) = (
            section.address(),
            section.address().saturating_add(section.size()),
        );
        let first_stub = named
            .iter()
            .map(|(stub, _)| stub.address)
            .filter(|address| (start..end).contains(address))
            .min();
        Stub {
            address: start,
            size: first_stub.unwrap_or(end) - start,
            slot: 0,
        }
    });
    named.extend(header.as_ref().map(|header| (header, names.len() as u32)));
    names.extend(b".plt\0");
    let pool = table.add_pool(names.into());
    for (stub, name_offset) in named {
        let (start, end) = (stub.address, stub.address.saturating_add(stub.size));
        table.push(SymbolEntry {
            start,
            end,
            is_sized: true,
            is_typed: true,
            binding: Binding::Global,
            pool,
            name_offset,
        });
    }
    Some(())
}

struct Stub {
    address: u64,
    size: u64,
    /// The GOT entry through which it jumps.
    slot: u64,
}

enum Target {
    Symbol(SymbolIndex),
    /// The slot of an ifunc is filled by calling the function at this address.
    Resolver(u64),
}

/// What the relocations put into the slots of the stubs.
fn targets<'a, H>(file: &ElfFile<H>, stubs: &'a [Stub]) -> Vec<(&'a Stub, Target)>
where
    H: FileHeader<Endian = Endianness>,
{
    let (endian, data) = (file.endian(), file.data());
    let is_mips64el = file.elf_header().is_mips64el(endian);
    let relocations = |section: &H::SectionHeader| {
        let with_addends = section
            .rela(endian, data)
            .ok()
            .flatten()
            .map_or(&[][..], |it| it.0);
        let with_addends = with_addends.iter().map(move |it| {
            let addend: i64 = it.r_addend(endian).into();
            (
                it.r_offset(endian).into(),
                it.symbol(endian, is_mips64el),
                addend as u64,
            )
        });
        let plain = section
            .rel(endian, data)
            .ok()
            .flatten()
            .map_or(&[][..], |it| it.0);
        with_addends.chain(
            plain
                .iter()
                .map(move |it| (it.r_offset(endian).into(), it.symbol(endian), 0)),
        )
    };
    let sections = file.elf_section_table().iter();
    let loaded = sections.filter(|section| section.sh_flags(endian).contains(elf::SHF_ALLOC));
    let mut wanted: HashMap<u64, &Stub> = stubs.iter().map(|stub| (stub.slot, stub)).collect();
    let count = wanted.len();
    // Linkers put these last, after what can be a million relative ones.
    let found = loaded
        .flat_map(relocations)
        .rev()
        .filter_map(|(slot, symbol, addend)| {
            Some((
                wanted.remove(&slot)?,
                symbol.map_or(Target::Resolver(addend), Target::Symbol),
            ))
        });
    found.take(count).collect()
}

/// Reads each stub's jump, which holds for every linker's layout.
fn decoded_stubs(file: &object::File) -> Vec<Stub> {
    const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
    const JUMP_THROUGH_RIP: [u8; 2] = [0xff, 0x25];
    /// The code that calls the dynamic linker starts so, and is no stub.
    const PUSH_THROUGH_RIP: [u8; 2] = [0xff, 0x35];
    let mut stubs = Vec::new();
    for name in [".plt", ".plt.sec", ".plt.got", ".iplt"] {
        let Some(section) = file.section_by_name(name) else {
            continue;
        };
        let code = section.data().unwrap_or_default();
        let size = if code.get(6..8) == Some(&[0x66, 0x90]) {
            8
        } else {
            16
        };
        stubs.extend(
            code.chunks_exact(size)
                .enumerate()
                .filter(|(_, stub)| !stub.starts_with(&PUSH_THROUGH_RIP))
                .filter_map(|(index, stub)| {
                    let address = section.address().wrapping_add((index * size) as u64);
                    let prefix = if stub.starts_with(&ENDBR64) { 4 } else { 0 };
                    let jump = prefix + memchr::memmem::find(&stub[prefix..], &JUMP_THROUGH_RIP)?;
                    let distance = i32::from_le_bytes(*stub[jump + 2..].first_chunk()?);
                    let slot = address
                        .wrapping_add(jump as u64 + 6)
                        .wrapping_add_signed(distance.into());
                    Some(Stub {
                        address,
                        size: size as u64,
                        slot,
                    })
                }),
        );
    }
    stubs
}

/// Elsewhere, stubs of one size follow a header in the order of their relocations.
fn counted_stubs(file: &object::File) -> Option<Vec<Stub>> {
    let (header, size) = match file.architecture() {
        Architecture::I386 => (16, 16),
        Architecture::Arm => (20, 12),
        Architecture::S390x => (32, 32),
        Architecture::Aarch64 | Architecture::Riscv64 | Architecture::LoongArch64 => (32, 16),
        _ => return None,
    };
    let (section, header) = match file.section_by_name(".plt.sec") {
        Some(section) => (section, 0),
        None => (file.section_by_name(".plt")?, header),
    };
    let word = if file.is_64() { 8 } else { 4 };
    let (relocations, words) = match file.section_by_name(".rela.plt") {
        Some(relocations) => (relocations, 3),
        None => (file.section_by_name(".rel.plt")?, 2),
    };
    let slots = relocations
        .data()
        .ok()?
        .chunks_exact(word * words)
        .map(|relocation| {
            let push = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
            let slot = relocation[..word].iter();
            if file.is_little_endian() {
                slot.rfold(0, push)
            } else {
                slot.fold(0, push)
            }
        });
    // Stubs with pointer authentication are longer. Without the exact size, a name could be wrong.
    let spare = section
        .size()
        .checked_sub(header + size * slots.len() as u64)?;
    let stub = |(index, slot)| Stub {
        address: section.address().wrapping_add(header + size * index as u64),
        size,
        slot,
    };
    (spare <= 32).then(|| slots.enumerate().map(stub).collect())
}
