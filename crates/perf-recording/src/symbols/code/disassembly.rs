//! A stretch of code, decoded and spelled as objdump does it.

use super::{
    aarch64,
    instruction::{Flow, Instruction, Machine, Syntax},
    risc_text, riscv, x86,
};
use crate::symbols::files::blob::Blob;

/// The largest functions that compilers generate have a few megabytes.
pub const MAX_FUNCTION_BYTES: u64 = 64 << 20;

#[derive(Clone)]
pub struct Code {
    pub machine: Machine,
    /// The address of the first byte.
    pub start: u64,
    pub bytes: Blob,
}

pub struct InstructionText {
    /// With `lock` or `rep` before it, but no other prefix. `None` for bytes that do not decode.
    pub mnemonic: Option<String>,
    pub whole: String,
}

impl Code {
    /// The bytes before `address`, and those from it on.
    fn split_at(&self, address: u64) -> Option<(&[u8], &[u8])> {
        let offset = address.checked_sub(self.start)?.try_into().ok()?;
        self.bytes.split_at_checked(offset)
    }

    /// The instruction that starts at `address`. Bytes that are none count as one that traps.
    pub fn decode(&self, address: u64) -> Option<Instruction> {
        let (before, rest) = self
            .split_at(address)
            .filter(|(_, rest)| !rest.is_empty())?;
        let (decoded, unit) = match self.machine {
            Machine::X86_64 | Machine::I386 => (x86::decode(self.machine, rest, address), 1),
            Machine::Aarch64 => (aarch64::decode(rest, address), 4),
            Machine::Riscv32 | Machine::Riscv64 => {
                (riscv::decode(self.machine, before, rest, address), 2)
            }
        };
        Some(decoded.unwrap_or(Instruction::new(address, rest.len().min(unit), Flow::Trap)))
    }

    /// All instructions, one after the other.
    pub fn instructions(&self) -> Vec<Instruction> {
        std::iter::successors(self.decode(self.start), |last| self.decode(last.end())).collect()
    }

    pub fn bytes_of(&self, instruction: &Instruction) -> &[u8] {
        self.split_at(instruction.address)
            .and_then(|(_, rest)| rest.get(..instruction.size.into()))
            .unwrap_or_default()
    }

    /// `name_of` tells what is at an address, as in `main+0x10`.
    pub fn text(
        &self,
        instruction: &Instruction,
        syntax: Syntax,
        name_of: impl Fn(u64) -> Option<String>,
    ) -> InstructionText {
        let bytes = self.bytes_of(instruction);
        let spelling = match self.machine {
            Machine::X86_64 | Machine::I386 => {
                x86::spell(self.machine, bytes, instruction.address, syntax)
            }
            _ => risc_text::spell(self.machine, bytes, instruction),
        };
        let Some(spelling) = spelling else {
            let bytes: Vec<_> = bytes.iter().map(|byte| format!("{byte:#04x}")).collect();
            return InstructionText {
                mnemonic: None,
                whole: format!(".byte  {}", bytes.join(",")),
            };
        };
        let place = |address| match name_of(address) {
            Some(name) => format!("{address:x} <{name}>"),
            None => format!("{address:x}"),
        };
        let mut whole = format!("{:6} {}", spelling.mnemonic, spelling.operands);
        match (instruction.reference, instruction.flow.target()) {
            (Some(address), _) => whole += &format!("  # {}", place(address)),
            (None, Some(target)) => whole += &place(target),
            (None, None) => whole.truncate(whole.trim_end().len()),
        }
        InstructionText {
            mnemonic: Some(without_idle_prefixes(&spelling.mnemonic)),
            whole,
        }
    }
}

fn without_idle_prefixes(mnemonic: &str) -> String {
    let mut words = mnemonic.split(' ');
    let last = words.next_back();
    let kept = words.filter(|word| *word == "lock" || word.starts_with("rep"));
    kept.chain(last).collect::<Vec<_>>().join(" ")
}

/// `name`, or `name+0x10`.
pub fn with_offset(name: &str, offset: u64) -> String {
    match offset {
        0 => name.to_owned(),
        _ => format!("{name}+{offset:#x}"),
    }
}
