//! What an instruction does to the general registers and to memory, in the same terms for every machine.

/// By its DWARF number.
pub type Register = u8;

/// Holds a value between two effects of one instruction.
pub const SCRATCH: Register = 32;
pub const REGISTER_COUNT: usize = 33;
/// Bytes in a pointer.
pub const WORD: u64 = 8;

/// A constant, plus up to two registers, each times a factor.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sum {
    pub terms: [Option<(Register, i64)>; 2],
    pub constant: i64,
    /// Whether the constant is known to be an address in the binary.
    pub is_address: bool,
}

impl Sum {
    pub fn number(constant: i64) -> Self {
        Self {
            constant,
            ..Self::default()
        }
    }

    pub fn address(address: u64) -> Self {
        Self {
            is_address: true,
            ..Self::number(address.cast_signed())
        }
    }

    pub fn of(register: Register, constant: i64) -> Self {
        Self::number(constant).and(register, 1)
    }

    pub fn and(mut self, register: Register, factor: i64) -> Self {
        self.terms[usize::from(self.terms[0].is_some())] = Some((register, factor));
        self
    }

    pub fn plus(mut self, constant: i64) -> Self {
        self.constant = self.constant.wrapping_add(constant);
        self
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Effect {
    Set(Register, Sum),
    /// The same in 32 bits, which hold an index but no pointer to the heap or the stack.
    SetNarrow(Register, Sum),
    /// Reads a word.
    Load(Register, Sum),
    /// Writes so many bytes, which if they are a whole register come from this one.
    Store(Sum, u64, Option<Register>),
    /// The first register gets one of the other two.
    Choose(Register, [Register; 2]),
    /// The first register gets the product of the other two.
    Multiply(Register, [Register; 2]),
    /// The register gets an unknown multiple of the number.
    Forget(Register, i64),
}

#[derive(Debug, Default)]
pub struct Step {
    pub effects: Vec<Effect>,
    /// The address and the size of its memory operand, before any effect.
    pub access: Option<(Sum, u64)>,
    /// Whether a CPU may run it as one with a conditional jump after it.
    pub fuses_with_branch: bool,
    /// Whether it does nothing, and may only fill a gap.
    pub is_padding: bool,
}

impl Step {
    pub fn sets(&self, register: Register) -> bool {
        let is_setting = |effect: &Effect| matches!(effect, Effect::Set(to, _) if *to == register);
        self.effects.iter().any(is_setting)
    }
}

/// A machine's calling convention.
pub struct Convention {
    pub stack_pointer: Register,
    pub frame_pointer: Register,
    /// Where a function leaves its result.
    pub result: Register,
    /// The registers that a call leaves alone, besides those of the stack and the frame.
    pub preserved: &'static [Register],
}
