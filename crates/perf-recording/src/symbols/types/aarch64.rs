//! The steps of aarch64 code. The classes and their fields are those of the A64 encoding index in Arm's manual.

use super::steps::{Convention, Effect, Register, SCRATCH, Step, Sum, WORD};
use crate::symbols::code::{
    disassembly::Code,
    instruction::{Instruction, bits, signed_bits},
};

/// The stack pointer in some fields, and in the others a register that reads as zero.
const SP_OR_ZERO: Register = 31;
const NOP: u32 = 0xd503_201f;

pub const CONVENTION: Convention = Convention {
    stack_pointer: SP_OR_ZERO,
    frame_pointer: 29,
    result: 0,
    preserved: &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28],
};

struct Decoder {
    word: u32,
    address: u64,
    step: Step,
}

/// `sum` with another term, unless that is of the zero register.
fn and_unless_zero(sum: Sum, register: Register, factor: i64) -> Sum {
    match register {
        SP_OR_ZERO => sum,
        _ => sum.and(register, factor),
    }
}

impl Decoder {
    fn bits(&self, first: u32, width: u32) -> u32 {
        bits(self.word, first, width)
    }

    fn has(&self, bit: u32) -> bool {
        self.bits(bit, 1) == 1
    }

    /// Rd or Rt at bit 0, Rn at 5, Ra or Rt2 at 10, and Rm or Rs at 16.
    fn register(&self, first: u32) -> Register {
        self.bits(first, 5) as Register
    }

    fn forget(&mut self, first: u32) {
        if self.register(first) != SP_OR_ZERO {
            (self.step.effects).push(Effect::Forget(self.register(first), 1));
        }
    }

    fn set(&mut self, sum: Sum, may_set_sp: bool, is_wide: bool) {
        match self.register(0) {
            SP_OR_ZERO if !may_set_sp => {}
            to if is_wide => self.step.effects.push(Effect::Set(to, sum)),
            to => self.step.effects.push(Effect::SetNarrow(to, sum)),
        }
    }

    fn with_immediate(&mut self) {
        let (is_wide, source, opcode) = (self.has(31), self.register(5), self.bits(29, 2));
        let (width, rotation, last) =
            (32 << u32::from(is_wide), self.bits(16, 6), self.bits(10, 6));
        match self.bits(23, 3) {
            // adr, adrp
            0 | 1 => {
                let distance = signed_bits(self.word, 5, 19) << 2 | i64::from(opcode);
                let target = match self.has(31) {
                    true => (self.address & !0xfff).wrapping_add_signed(distance << 12),
                    false => self.address.wrapping_add_signed(distance),
                };
                self.set(Sum::address(target), false, true);
            }
            // add, sub
            2 => {
                let value = i64::from(self.bits(10, 12) << (12 * self.bits(22, 1)));
                let signed = if self.has(30) { -value } else { value };
                self.set(Sum::of(source, signed), !self.has(29), is_wide);
            }
            // and, with one run of ones that does not wrap around
            4 if opcode == 0 && self.has(22) == is_wide && last < rotation && rotation < width => {
                let multiple = 1 << (width - rotation).min(31);
                (self.step.effects).push(Effect::Forget(self.register(0), multiple));
            }
            // movz
            5 if opcode == 2 => {
                let value = i64::from(self.bits(5, 16)) << (16 * self.bits(21, 2));
                self.set(Sum::number(value), false, is_wide);
            }
            // lsl, sbfiz and ubfiz; sxtw
            6 if opcode != 1 && last < rotation && rotation < width => {
                let factor = 1 << (width - rotation);
                self.set(
                    and_unless_zero(Sum::default(), source, factor),
                    false,
                    false,
                );
            }
            6 if opcode != 1 && (rotation, last) == (0, 31) => {
                self.set(and_unless_zero(Sum::default(), source, 1), false, false);
            }
            _ => self.forget(0),
        }
    }

    fn with_registers(&mut self) {
        let (is_wide, first, second) = (self.has(31), self.register(5), self.register(16));
        let sign = if self.has(30) { -1i64 } else { 1 };
        match self.bits(21, 8) {
            // mov, which is an orr with zero
            _ if self.word & 0x7fe0_ffe0 == 0x2a00_03e0 => {
                self.set(and_unless_zero(Sum::default(), second, 1), false, is_wide);
            }
            // add and sub, shifted left
            0x58 => {
                let sum = and_unless_zero(Sum::default(), first, 1);
                let factor = sign << self.bits(10, 6);
                self.set(and_unless_zero(sum, second, factor), false, is_wide);
            }
            // add and sub, extended
            0x59 => {
                let sum = and_unless_zero(Sum::of(first, 0), second, sign << self.bits(10, 3));
                self.set(sum, !self.has(29), is_wide);
            }
            // ccmp, ccmn
            0xd2 => {}
            // csel
            0xd4 if self.word & 0xe000_0c00 == 0x8000_0000 && self.register(0) != SP_OR_ZERO => {
                let choices = [first, second].map(|it| if it == SP_OR_ZERO { SCRATCH } else { it });
                self.step.effects.extend([
                    Effect::Set(SCRATCH, Sum::number(0)),
                    Effect::Choose(self.register(0), choices),
                ]);
            }
            // madd, smaddl, umaddl and those that subtract
            0xd8 | 0xd9 | 0xdd => {
                (self.step.effects).push(Effect::Multiply(SCRATCH, [first, second]));
                let product = Sum::default().and(SCRATCH, if self.has(15) { -1 } else { 1 });
                self.set(
                    and_unless_zero(product, self.register(10), 1),
                    false,
                    is_wide,
                );
            }
            _ => self.forget(0),
        }
    }

    /// Moves the register in the field at `first` from or to memory.
    fn transfer(&mut self, first: u32, address: Sum, size: u64, is_load: bool) {
        let register = Some(self.register(first)).filter(|&it| it != SP_OR_ZERO && !self.has(26));
        let effect = match (is_load, register) {
            (false, _) => Effect::Store(address, size, register.filter(|_| size == WORD)),
            (true, Some(register)) if size == WORD => Effect::Load(register, address),
            (true, Some(register)) => Effect::Forget(register, 1),
            (true, None) => return,
        };
        self.step.effects.push(effect);
    }

    /// One or two registers at a distance from the base, which mode 1 adds to it afterwards and mode 3 before.
    fn indexed(&mut self, fields: &[u32], distance: i64, mode: u32, size: u64, is_load: bool) {
        let base = self.register(5);
        let offset = if mode == 1 { 0 } else { distance };
        self.step.access = Some((Sum::of(base, offset), size));
        // The first load of a pair may overwrite the base.
        (self.step.effects).push(Effect::Set(SCRATCH, Sum::of(base, 0)));
        for (place, &field) in (0..).zip(fields) {
            let address = Sum::of(SCRATCH, offset).plus(place * size.cast_signed());
            self.transfer(field, address, size, is_load);
        }
        if mode & 1 == 1 {
            (self.step.effects).push(Effect::Set(base, Sum::of(base, distance)));
        }
    }

    fn one_register(&mut self) {
        let (is_vector, opcode, base) = (self.has(26), self.bits(22, 2), self.register(5));
        let scale = if is_vector && opcode > 1 {
            4
        } else {
            self.bits(30, 2)
        };
        let size = 1 << scale;
        let is_load = if is_vector { self.has(22) } else { opcode != 0 };
        let is_prefetch = !is_vector && size == WORD && opcode == 2;
        let fields = if is_prefetch { &[][..] } else { &[0] };
        match (self.has(24), self.has(21), self.bits(10, 2)) {
            (true, ..) => self.indexed(
                fields,
                i64::from(self.bits(10, 12)) << scale,
                0,
                size,
                is_load,
            ),
            (_, false, mode) => {
                self.indexed(fields, signed_bits(self.word, 12, 9), mode, size, is_load)
            }
            // An atomic operation, which gives the old value.
            (_, true, 0) => self.indexed(&[0], 0, 0, size, true),
            (_, true, 2) => {
                let factor = 1 << (scale * self.bits(12, 1));
                let address = and_unless_zero(Sum::of(base, 0), self.register(16), factor);
                self.step.access = Some((address, size));
                (fields.iter()).for_each(|&field| self.transfer(field, address, size, is_load));
            }
            // ldraa, ldrab
            _ => [0, 5].into_iter().for_each(|field| self.forget(field)),
        }
    }

    fn exclusive_or_ordered(&mut self) {
        let (size, is_load) = (1 << self.bits(30, 2), self.has(22));
        match (self.has(23), self.has(21)) {
            // cas
            (true, true) => self.indexed(&[16], 0, 0, size, true),
            // casp
            (false, true) if !self.has(31) => {
                self.indexed(&[], 0, 0, size * 8, true);
                let pair = [0, 1].map(|half| Effect::Forget((self.register(16) & !1) + half, 1));
                self.step.effects.extend(pair);
            }
            (is_ordered, is_pair) => {
                self.indexed(if is_pair { &[0, 10] } else { &[0] }, 0, 0, size, is_load);
                // An exclusive store tells whether it took place.
                if !is_ordered && !is_load {
                    self.forget(16);
                }
            }
        }
    }

    /// ld1 to ld4 and st1 to st4.
    fn vector_structures(&mut self) {
        const REGISTERS_BY_OPCODE: [u64; 11] = [4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2];
        let count = REGISTERS_BY_OPCODE.get(self.bits(12, 4) as usize);
        let size = count
            .filter(|_| !self.has(24))
            .map(|count| count * (8 << self.bits(30, 1)));
        let base = self.register(5);
        self.indexed(&[0], 0, 0, size.unwrap_or(1).max(1), self.has(22));
        match (self.has(23), self.register(16), size) {
            (false, ..) => {}
            (true, SP_OR_ZERO, Some(size)) => {
                (self.step.effects).push(Effect::Set(base, Sum::of(base, size.cast_signed())));
            }
            (true, ..) => self.forget(5),
        }
    }

    fn with_memory(&mut self) {
        let is_vector = self.has(26);
        match (self.bits(28, 2), self.has(24)) {
            (0, _) if is_vector => self.vector_structures(),
            (0, false) => self.exclusive_or_ordered(),
            // A load from a literal pool, or a prefetch.
            (1, false) if is_vector || self.bits(30, 2) == 3 => {}
            (1, false) => self.forget(0),
            // ldapur, stlur
            (1, true) if !is_vector && !self.has(21) && self.bits(10, 2) == 0 => {
                let (distance, size) = (signed_bits(self.word, 12, 9), 1 << self.bits(30, 2));
                self.indexed(&[0], distance, 0, size, self.bits(22, 2) != 0);
            }
            // ldp, stp
            (2, _) => {
                let scale = 2 + (self.bits(30, 2) >> u32::from(!is_vector));
                let distance = signed_bits(self.word, 15, 7) << scale;
                self.indexed(
                    &[0, 10],
                    distance,
                    self.bits(23, 2),
                    1 << scale,
                    self.has(22),
                );
            }
            (3, _) => self.one_register(),
            _ => [0, 5, 16].into_iter().for_each(|field| self.forget(field)),
        }
    }

    /// Whether a floating-point or vector instruction may have its result in a general register.
    fn leaves_vectors(&self) -> bool {
        let is_conversion =
            self.word & 0x5f20_fc00 == 0x1e20_0000 || self.word & 0x5f20_0000 == 0x1e00_0000;
        let is_to_float = matches!(self.bits(16, 3), 2 | 3 | 7);
        let is_element_move = self.word & 0xbfe0_ec00 == 0x0e00_2c00;
        let is_scalable_arithmetic = matches!(self.word >> 24, 0x04 | 0x05 | 0x25);
        (is_conversion && !is_to_float) || is_element_move || is_scalable_arithmetic
    }

    fn decode(mut self) -> Step {
        match self.bits(25, 4) {
            0b1000 | 0b1001 => self.with_immediate(),
            0b0101 | 0b1101 => self.with_registers(),
            0b0100 | 0b0110 | 0b1100 | 0b1110 => self.with_memory(),
            // svc, mrs
            _ if self.word & 0xffe0_001f == 0xd400_0001 => {
                self.step.effects.push(Effect::Forget(0, 1))
            }
            _ if self.word & 0xfff0_0000 == 0xd530_0000 => self.forget(0),
            // addvl and addpl, which make room on the stack for scalable vectors
            _ if self.word & 0xffa0_f800 == 0x0420_5000 => {
                (self.step.effects).push(Effect::Forget(self.register(0), 1));
            }
            _ if self.leaves_vectors() => self.forget(0),
            _ => self.step.is_padding = self.word == NOP,
        }
        self.step
    }
}

pub fn steps(code: &Code, instructions: &[Instruction]) -> Vec<Step> {
    let of = |instruction: &Instruction| {
        let word = code.bytes_of(instruction).first_chunk();
        let decoder = Decoder {
            word: word.map_or(0, |word| u32::from_le_bytes(*word)),
            address: instruction.address,
            step: Step::default(),
        };
        decoder.decode()
    };
    instructions.iter().map(of).collect()
}
