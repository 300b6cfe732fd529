//! How long a RISC-V instruction is, and where it leads.

use super::instruction::{Flow, Instruction, Machine, bits, signed_bits};

const AUIPC: u32 = 0x17;
const BRANCH: u32 = 0x63;
const JALR: u32 = 0x67;
const JAL: u32 = 0x6f;
const RETURN_ADDRESS: u32 = 1;

/// An offset whose bits are scattered over the instruction: its sign, and then `(from, width, to)` for each part.
fn gathered(word: u32, (sign, sign_to): (u32, u32), parts: &[(u32, u32, u32)]) -> i64 {
    let part = |&(from, width, to): &(u32, u32, u32)| i64::from(bits(word, from, width) << to);
    (signed_bits(word, sign, 1) << sign_to) + parts.iter().map(part).sum::<i64>()
}

pub(super) fn decode(
    machine: Machine,
    before: &[u8],
    bytes: &[u8],
    address: u64,
) -> Option<Instruction> {
    let low = u32::from(u16::from_le_bytes(*bytes.first_chunk()?));
    if low & 3 != 3 {
        return Some(Instruction::new(
            address,
            2,
            compressed_flow(machine, low, address),
        ));
    }
    let word = u32::from_le_bytes(*bytes.first_chunk()?);
    let (link, base) = (bits(word, 7, 5), bits(word, 15, 5));
    let transfer = |target| match link {
        0 => Flow::Jump(target),
        _ => Flow::Call(target),
    };
    let target = |sign, parts| address.wrapping_add_signed(gathered(word, sign, parts));
    let mut reference = None;
    let flow = match bits(word, 0, 7) {
        BRANCH => Flow::Branch(target((31, 12), &[(7, 1, 11), (25, 6, 5), (8, 4, 1)])),
        JAL => transfer(Some(target(
            (31, 20),
            &[(12, 8, 12), (20, 1, 11), (21, 10, 1)],
        ))),
        JALR if link == 0 && base == RETURN_ADDRESS => Flow::Return,
        JALR => {
            // A far call is a pair, whose first half puts the upper bits of the target in the base register.
            let upper = before.last_chunk().map(|bytes| u32::from_le_bytes(*bytes));
            reference = upper
                .filter(|&upper| bits(upper, 0, 7) == AUIPC && bits(upper, 7, 5) == base)
                .map(|upper| (signed_bits(upper, 12, 20) << 12) + signed_bits(word, 20, 12) - 4)
                .map(|distance| address.wrapping_add_signed(distance));
            transfer(reference)
        }
        _ => Flow::Next,
    };
    Some(Instruction {
        reference,
        ..Instruction::new(address, 4, flow)
    })
}

fn compressed_flow(machine: Machine, half: u32, address: u64) -> Flow {
    let target = |sign, parts| address.wrapping_add_signed(gathered(half, sign, parts));
    let jump_parts = [
        (11, 1, 4),
        (9, 2, 8),
        (8, 1, 10),
        (7, 1, 6),
        (6, 1, 7),
        (3, 3, 1),
        (2, 1, 5),
    ];
    match (bits(half, 0, 2), bits(half, 13, 3)) {
        _ if half == 0 => Flow::Trap,
        // c.j, c.jal
        (1, 5) => Flow::Jump(Some(target((12, 11), &jump_parts[..]))),
        (1, 1) if machine == Machine::Riscv32 => Flow::Call(Some(target((12, 11), &jump_parts))),
        // c.beqz, c.bnez
        (1, 6 | 7) => Flow::Branch(target(
            (12, 8),
            &[(10, 2, 3), (5, 2, 6), (3, 2, 1), (2, 1, 5)],
        )),
        // c.ebreak, c.jr, c.jalr
        (2, 4) if bits(half, 2, 5) == 0 => match (bits(half, 12, 1), bits(half, 7, 5)) {
            (_, 0) => Flow::Trap,
            (0, RETURN_ADDRESS) => Flow::Return,
            (0, _) => Flow::Jump(None),
            _ => Flow::Call(None),
        },
        _ => Flow::Next,
    }
}
