//! 32-bit Arm's own unwind tables, which its distributions have in place of call frame information.
//!
//! An entry undoes a function's whole prologue, so it is wrong for an instruction within the prologue or epilogue.

use object::elf::PT_ARM_EXIDX;

use crate::symbols::{
    dwarf::cfi::{Recipe, Rule},
    elf::{file::Elf, sectionless},
};

const CANNOT_UNWIND: u32 = 1;
const SP: u16 = 13;
const LR: u16 = 14;
const PC: u16 = 15;

fn word(elf: &Elf, address: u64) -> Option<u32> {
    elf.endian.u32(elf.bytes_at(address)?, 0)
}

/// The address that the 31-bit offset at `place` leads to.
fn target(elf: &Elf, place: u64) -> Option<u64> {
    place.checked_add_signed(((word(elf, place)? << 1) as i32 >> 1).into())
}

pub fn rule_at(elf: &Elf, address: u64) -> Option<Rule> {
    let index = sectionless::segment(elf, PT_ARM_EXIDX)?;
    let (mut low, mut high) = (0, (index.end - index.start) / 8);
    while low < high {
        let middle = low.midpoint(high);
        (low, high) = if target(elf, index.start + 8 * middle)? <= address {
            (middle + 1, high)
        } else {
            (low, middle)
        };
    }
    let place = index.start + 8 * low.checked_sub(1)? + 4;
    let inline = word(elf, place).filter(|&word| word != CANNOT_UNWIND)?;
    rule_of(&instructions(
        elf,
        if inline >> 31 == 1 {
            place
        } else {
            target(elf, place)?
        },
    )?)
}

fn instructions(elf: &Elf, entry: u64) -> Option<Vec<u8>> {
    let first = word(elf, entry)?;
    // The word that holds the first instructions, how many bytes precede them, and how many words follow.
    let (start, skipped, more) = match first >> 24 {
        0x80 => (entry, 1, 0),
        0x81 | 0x82 => (entry, 2, first >> 16 & 0xff),
        0x83.. => return None,
        // The address of a personality routine. Those of GCC and LLVM go on in this way.
        _ => (entry + 4, 1, word(elf, entry + 4)? >> 24),
    };
    let words = (0..=u64::from(more))
        .map(|index| word(elf, start + 4 * index))
        .collect::<Option<Vec<_>>>()?;
    Some(
        words
            .into_iter()
            .flat_map(u32::to_be_bytes)
            .skip(skipped)
            .collect(),
    )
}

fn rule_of(instructions: &[u8]) -> Option<Rule> {
    let mut rest = gimli::EndianSlice::new(instructions, gimli::LittleEndian);
    let next = |rest: &mut gimli::EndianSlice<_>| gimli::Reader::read_u8(rest).ok().map(u16::from);
    // The caller's stack pointer is `base` plus `offset`.
    let (mut base, mut offset, mut saved) = (SP, 0i64, Vec::new());
    while let Some(code) = next(&mut rest).filter(|&code| code != 0xb0) {
        let (mut popped, count) = (0u16, |bits: u16| i64::from(bits) + 1);
        match code {
            0x00..=0x3f => offset += 4 * count(code),
            0x40..=0x7f => offset -= 4 * count(code & 0x3f),
            0x80..=0x8f => {
                popped = Some((code << 8 | next(&mut rest)?) << 4).filter(|&mask| mask != 0)?
            }
            0x90..=0x9f if saved.is_empty() => (base, offset) = (code & 15, 0),
            0xa0..=0xaf => popped = ((2 << (code & 7)) - 1) << 4 | (code >> 3 & 1) << LR,
            0xb1 => popped = next(&mut rest)? & 15,
            0xb2 => {
                offset += 0x204
                    + 4 * i64::from(
                        u32::try_from(gimli::leb128::read::unsigned(&mut rest).ok()?).ok()?,
                    )
            }
            // Floating-point registers, which only take up room.
            0xb3 => offset += 8 * count(next(&mut rest)? & 15) + 4,
            0xb8..=0xbf => offset += 8 * count(code & 7) + 4,
            0xc8 | 0xc9 => offset += 8 * count(next(&mut rest)? & 15),
            0xd0..=0xd7 => offset += 8 * count(code & 7),
            _ => return None,
        }
        for register in (0..16).filter(|register| popped >> register & 1 == 1) {
            saved.push((register, offset));
            offset += 4;
        }
    }
    let return_register = if saved.iter().any(|saved| saved.0 == PC) {
        PC
    } else {
        LR
    };
    saved.iter_mut().for_each(|(_, place)| *place -= offset);
    Some(Rule {
        frame_address: Recipe::Sum(Some(base), offset),
        saved,
        others: Vec::new(),
        return_register,
        is_exact: false,
    })
}
