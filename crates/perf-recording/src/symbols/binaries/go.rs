//! The table of functions that every Go program keeps for its own tracebacks, stripped or not.

use std::ops::Range;

use object::{Architecture, Object};

use crate::{
    format::bytes::Endian,
    symbols::{
        dwarf::cfi::Rule,
        elf::file::Elf,
        files::blob::Blob,
        names::table::{Binding, SymbolEntry, SymbolTable},
    },
};

const GO_1_2: u32 = 0xffff_fffb;
const GO_1_16: u32 = 0xffff_fffa;
const GO_1_18: u32 = 0xffff_fff0;
const GO_1_20: u32 = 0xffff_fff1;

pub struct GoTable {
    names: Blob,
    /// The tables that give a value for each instruction.
    values: Blob,
    /// By address.
    functions: Vec<GoFunction>,
    /// Bytes in the shortest instruction.
    quantum: u64,
}

struct GoFunction {
    addresses: Range<u64>,
    name: u32,
    frame_sizes: u32,
}

impl GoTable {
    pub fn find(elf: &Elf) -> Option<Self> {
        /// The byte strings that look like the table's start but are not, before the search ends.
        const MAX_FALSE_STARTS: usize = 16;
        let named = [".gopclntab", ".data.rel.ro.gopclntab"]
            .into_iter()
            .find_map(|name| elf.section(name));
        if let Some((address, _)) = named {
            return Self::parse(elf, address);
        }
        // An external linker merges the table into another section. The Go note lies among the first.
        memchr::memmem::find(&elf.bytes[..elf.bytes.len().min(8192)], b"\x04\0\0\0Go\0\0")?;
        let starts = elf.segments.iter().flat_map(|segment| {
            let bytes = elf.bytes_at(segment.addresses.start).unwrap_or_default();
            let after_version =
                memchr::memmem::find_iter(bytes, b"\xff\xff\xff\0\0").filter(|&at| at % 4 == 1);
            let is_header = move |&at: &usize| bytes.get(at + 6) == Some(&(elf.word_size as u8));
            after_version
                .filter(is_header)
                .map(|at| segment.addresses.start.wrapping_add(at as u64 - 1))
        });
        starts
            .take(MAX_FALSE_STARTS)
            .find_map(|address| Self::parse(elf, address))
    }

    fn parse(elf: &Elf, address: u64) -> Option<Self> {
        let (bytes, endian) = (elf.bytes_at(address)?, elf.endian);
        let (version, quantum) = (endian.u32(bytes, 0)?, *bytes.get(6)?);
        let header = |index| elf.word(bytes.get(8..)?, index);
        let part = |index| bytes.get(usize::try_from(header(index)?).ok()?..);
        // Since Go 1.18, addresses are 32-bit offsets into the code.
        let (names, values, records, index, text) = match version {
            GO_1_2 => (bytes, bytes, bytes, bytes.get(8 + elf.word_size..)?, None),
            GO_1_16 => (part(2)?, part(5)?, part(6)?, part(6)?, None),
            GO_1_18 | GO_1_20 => {
                let text = header(2)
                    .filter(|&text| text != 0)
                    .or_else(|| text_start(elf, address))?;
                (part(3)?, part(6)?, part(7)?, part(7)?, Some(text))
            }
            _ => return None,
        };
        let width = if text.is_some() { 4 } else { elf.word_size };
        let indexed = |at: usize| {
            if width == 4 {
                endian.u32(index, 4 * at).map(u64::from)
            } else {
                elf.word(index, at)
            }
        };
        let start = |number: usize| indexed(2 * number)?.checked_add(text.unwrap_or(0));
        let function = |number| {
            let record = records
                .get(usize::try_from(indexed(2 * number + 1)?).ok()?..)?
                .get(width..)?;
            let addresses = start(number)?..start(number + 1)?;
            let (name, frame_sizes) = (endian.u32(record, 0)?, endian.u32(record, 12)?);
            (addresses.start <= addresses.end).then_some(GoFunction {
                addresses,
                name,
                frame_sizes,
            })
        };
        let functions: Vec<_> = (0..usize::try_from(header(0)?).ok()?)
            .map(function)
            .collect::<Option<_>>()?;
        let first = functions.first()?.addresses.start;
        elf.segments
            .iter()
            .find(|segment| segment.is_executable && segment.addresses.contains(&first))?;
        let (names, values) = (elf.bytes.share(names), elf.bytes.share(values));
        Some(Self {
            names,
            values,
            functions,
            quantum: quantum.into(),
        })
    }

    pub fn add_symbols(&self, table: &mut SymbolTable) {
        let pool = table.add_pool(self.names.clone());
        for GoFunction {
            addresses, name, ..
        } in &self.functions
        {
            let (start, end, binding) = (addresses.start, addresses.end, Binding::Global);
            table.push(SymbolEntry {
                start,
                end,
                is_sized: true,
                is_typed: true,
                binding,
                pool,
                name_offset: *name,
            });
        }
    }

    pub fn unwind_rule(&self, architecture: Architecture, address: u64) -> Option<Rule> {
        let size = self
            .frame_size(address)
            .filter(|size| (0..1 << 32).contains(size))?;
        // Where there is a link register, a function with a frame keeps it at the bottom.
        let linked = |sp, link| Rule::of_fixed_frame(sp, size, link, (size > 0).then_some(-size));
        Some(match architecture {
            Architecture::X86_64 => Rule::of_fixed_frame(7, size + 8, 16, Some(-8)),
            Architecture::I386 => Rule::of_fixed_frame(4, size + 4, 8, Some(-4)),
            Architecture::Aarch64 => linked(31, 30),
            Architecture::Arm => linked(13, 14),
            Architecture::Riscv64 => linked(2, 1),
            _ => return None,
        })
    }

    /// How far the function at `address` has moved the stack pointer by then.
    fn frame_size(&self, address: u64) -> Option<i64> {
        let after = self
            .functions
            .partition_point(|function| function.addresses.start <= address);
        let function = self.functions[..after]
            .last()
            .filter(|function| function.frame_sizes != 0)?;
        let mut steps = gimli::EndianSlice::new(
            self.values.get(function.frame_sizes as usize..)?,
            gimli::LittleEndian,
        );
        let mut next = || gimli::leb128::read::unsigned(&mut steps).ok();
        // Each step is a change of the value, with its sign in the lowest bit, and the code for which it holds.
        let (mut size, mut end) = (-1i64, function.addresses.start);
        while end <= address {
            let change = next().filter(|&change| change != 0)?;
            size = size.checked_add((change >> 1) as i64 ^ -((change & 1) as i64))?;
            end = end.checked_add(next()?.checked_mul(self.quantum)?)?;
        }
        Some(size)
    }
}

/// Newer tables, and those of relocatable programs, leave the start of the code to the runtime's description of
/// the module. That begins with a pointer to the table, and its next field points into the table.
fn text_start(elf: &Elf, table: u64) -> Option<u64> {
    const TEXT_FIELD: u64 = 22;
    const MAX_POINTERS: usize = 64;
    let (file, size) = (elf.object()?, elf.word_size as u64);
    let relocations = || {
        let all = file.dynamic_relocations().into_iter().flatten();
        all.map(|(place, relocation)| (place, relocation.addend() as u64))
            .filter(|(_, value)| *value != 0)
    };
    let read = |place: u64| {
        let stored = elf.word_at(place).filter(|&word| word != 0);
        stored.or_else(|| Some(relocations().find(|relocation| relocation.0 == place)?.1))
    };
    let pointer = match elf.endian {
        Endian::Little => table.to_le_bytes()[..elf.word_size].to_vec(),
        Endian::Big => table.to_be_bytes()[8 - elf.word_size..].to_vec(),
    };
    let stored = elf.segments.iter().rev().flat_map(|segment| {
        let bytes = elf.bytes_at(segment.addresses.start).unwrap_or_default();
        memchr::memmem::find_iter(bytes, &pointer)
            .map(|at| segment.addresses.start.wrapping_add(at as u64))
    });
    let relocated = relocations()
        .filter(|relocation| relocation.1 == table)
        .map(|relocation| relocation.0);
    let names = table.checked_add(elf.word(elf.bytes_at(table)?.get(8..)?, 3)?)?;
    let mut places = relocated.chain(stored).take(MAX_POINTERS);
    let module = places.find(|place| read(place.wrapping_add(size)) == Some(names))?;
    read(module.checked_add(TEXT_FIELD * size)?)
}
