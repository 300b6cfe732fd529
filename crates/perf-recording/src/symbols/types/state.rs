//! The values of the registers, and of the words that they were spilled to, before one instruction.

use super::{
    steps::{REGISTER_COUNT, Register, WORD},
    values::Value,
};

/// A function with more has the oldest forgotten.
const MAX_SPILLS: usize = 96;

#[derive(Clone, PartialEq)]
pub struct State {
    registers: [Value; REGISTER_COUNT],
    /// By frame and offset.
    spills: Vec<((usize, i64), Value)>,
}

impl std::ops::Index<Register> for State {
    type Output = Value;

    fn index(&self, register: Register) -> &Value {
        &self.registers[usize::from(register)]
    }
}

impl std::ops::IndexMut<Register> for State {
    fn index_mut(&mut self, register: Register) -> &mut Value {
        &mut self.registers[usize::from(register)]
    }
}

impl State {
    pub fn unknown() -> Self {
        Self {
            registers: [Value::UNKNOWN; REGISTER_COUNT],
            spills: Vec::new(),
        }
    }

    pub fn spilled(&self, address: Value) -> Value {
        let slot = address.slot();
        let found = self.spills.iter().find(|spill| Some(spill.0) == slot);
        found.map_or(Value::UNKNOWN, |spill| spill.1)
    }

    /// Notes a write of `size` bytes.
    pub fn store(&mut self, address: Value, size: u64, value: Value) {
        let Some((frame, start)) = address.slot() else {
            return;
        };
        let overlapped = 1 - WORD.cast_signed()..size.cast_signed();
        self.spills.retain(|((other, offset), _)| {
            *other != frame || !overlapped.contains(&offset.wrapping_sub(start))
        });
        // A constant is more likely a variable's first value, which a callee may change, than a spill.
        if value.is_pointer() || value.stride.unsigned_abs() > 1 {
            if self.spills.len() == MAX_SPILLS {
                self.spills.remove(0);
            }
            self.spills.push(((frame, start), value));
        }
    }

    /// Keeps what also holds in `other`, and tells whether that changed anything.
    pub fn join(&mut self, other: &Self, join: impl Fn(Value, Value) -> Value) -> bool {
        let mut has_changed = false;
        let mut update = |own: &mut Value, other| {
            let joined = join(*own, other);
            has_changed |= std::mem::replace(own, joined) != joined;
        };
        for (own, &other) in self.registers.iter_mut().zip(&other.registers) {
            update(own, other);
        }
        self.spills.retain_mut(|(slot, own)| {
            let found = other.spills.iter().find(|spill| spill.0 == *slot);
            update(own, found.map_or(Value::UNKNOWN, |spill| spill.1));
            *own != Value::UNKNOWN
        });
        has_changed
    }
}
