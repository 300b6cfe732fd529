//! Where an aarch64 instruction leads.

use super::instruction::{Flow, Instruction, bits, signed_bits};

pub(super) fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let word = u32::from_le_bytes(*bytes.first_chunk()?);
    let target = |first, width| address.wrapping_add_signed(signed_bits(word, first, width) * 4);
    let flow = match word >> 24 {
        // b, bl
        0x14..=0x17 => Flow::Jump(Some(target(0, 26))),
        0x94..=0x97 => Flow::Call(Some(target(0, 26))),
        // b.cond, cbz and cbnz, tbz and tbnz
        0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => Flow::Branch(target(5, 19)),
        0x36 | 0x37 | 0xb6 | 0xb7 => Flow::Branch(target(5, 14)),
        // br, blr, ret and eret, with or without authentication
        0xd6 | 0xd7 => match bits(word, 21, 3) {
            0 => Flow::Jump(None),
            1 => Flow::Call(None),
            _ => Flow::Return,
        },
        // brk, udf
        0xd4 if bits(word, 21, 3) == 1 => Flow::Trap,
        0 => Flow::Trap,
        _ => Flow::Next,
    };
    Some(Instruction::new(address, 4, flow))
}
