//! What is the same about instructions on every machine.

use object::Architecture;

/// The machines whose code can be decoded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Machine {
    X86_64,
    I386,
    Aarch64,
    Riscv32,
    Riscv64,
}

impl Machine {
    pub fn of(architecture: Architecture) -> Option<Self> {
        Some(match architecture {
            Architecture::X86_64 | Architecture::X86_64_X32 => Self::X86_64,
            Architecture::I386 => Self::I386,
            Architecture::Aarch64 => Self::Aarch64,
            Architecture::Riscv32 => Self::Riscv32,
            Architecture::Riscv64 => Self::Riscv64,
            _ => return None,
        })
    }
}

/// How x86 code is spelled. The other machines have one spelling.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Syntax {
    #[default]
    Att,
    Intel,
}

/// Where the CPU goes after an instruction. An indirect jump or call has no target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// A conditional jump.
    Branch(u64),
    Jump(Option<u64>),
    Call(Option<u64>),
    Return,
    /// It raises an exception that is not meant to return, or is no instruction.
    Trap,
}

impl Flow {
    pub fn target(self) -> Option<u64> {
        match self {
            Self::Call(target) => target,
            _ => self.jump_target(),
        }
    }

    pub fn jump_target(self) -> Option<u64> {
        match self {
            Self::Branch(target) => Some(target),
            Self::Jump(target) => target,
            _ => None,
        }
    }

    /// Whether the instruction after it can run next, at once or when a call returns.
    pub fn continues(self) -> bool {
        matches!(self, Self::Next | Self::Branch(_) | Self::Call(_))
    }

    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Next | Self::Trap => None,
            Self::Branch(_) => Some("branch"),
            Self::Jump(_) => Some("jump"),
            Self::Call(_) => Some("call"),
            Self::Return => Some("return"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Instruction {
    pub address: u64,
    pub size: u8,
    pub flow: Flow,
    /// The address that a memory operand gives as a distance from the instruction.
    pub reference: Option<u64>,
}

impl Instruction {
    pub(super) fn new(address: u64, size: usize, flow: Flow) -> Self {
        Self {
            address,
            size: size as u8,
            flow,
            reference: None,
        }
    }

    pub fn end(&self) -> u64 {
        self.address.wrapping_add(self.size.into())
    }
}

/// The place of the instruction that starts at `address`, in a list by address.
pub fn index_of(instructions: &[Instruction], address: u64) -> Option<usize> {
    instructions
        .binary_search_by_key(&address, |instruction| instruction.address)
        .ok()
}

/// An instruction in words, as a machine's decoder gives it.
pub(super) struct Spelling {
    /// With its prefixes.
    pub mnemonic: String,
    /// Without the target of a direct jump or call, which always comes last.
    pub operands: String,
}

/// `width` bits of `word`, from bit `first` up.
pub(crate) fn bits(word: u32, first: u32, width: u32) -> u32 {
    word >> first & ((1 << width) - 1)
}

/// The same, as a number with a sign.
pub(crate) fn signed_bits(word: u32, first: u32, width: u32) -> i64 {
    i64::from((word << (32 - first - width)).cast_signed() >> (32 - width))
}
