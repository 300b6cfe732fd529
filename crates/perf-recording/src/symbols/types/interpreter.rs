//! Runs one instruction on what is known of the registers.

use std::cmp::Reverse;

use super::{
    members::Spot,
    program::{Anchor, Callee, Program, Target},
    state::State,
    steps::{Convention, Effect, Register, SCRATCH, Step, Sum, WORD},
    values::{Base, Value},
    variables::{OnStack, Pointer, Variables},
};
use crate::symbols::{
    code::instruction::{Flow, Instruction},
    dwarf::{
        entries::UnitId,
        types::{Shape, TypeId},
    },
    elf::got::SlotTarget,
};

/// An instruction is named by its index in `instructions`.
pub struct Interpreter<'a> {
    pub program: Program<'a>,
    pub convention: &'a Convention,
    pub instructions: &'a [Instruction],
    pub steps: &'a [Step],
    pub variables: &'a Variables,
    pub unit: UnitId,
}

impl Interpreter<'_> {
    pub fn callee(&mut self, index: usize) -> Callee {
        self.program.callee(&self.instructions[index])
    }

    pub fn joined(&self, a: Value, b: Value, is_repeat: bool) -> Value {
        let identity = |kind| self.program.types.get(kind).identity;
        a.joined(b, is_repeat, |a, b| identity(a) == identity(b))
    }

    fn size(&self, kind: TypeId) -> i64 {
        let size = self.program.types.get(kind).size;
        size.and_then(|size| size.try_into().ok()).unwrap_or(0)
    }

    /// Places the stack by the call frame information, where no instruction before has.
    pub fn find_frame(&self, state: &mut State, index: usize) {
        state[self.convention.stack_pointer] = Value::exact(Base::Frame(2 * index + 1), 0);
        if let Some((register, distance)) =
            self.program.frame_address(self.instructions[index].address)
        {
            state[register] = Value::exact(Base::Frame(0), distance.wrapping_neg());
        }
    }

    /// Takes in what DWARF says of the registers before an instruction.
    pub fn learn(&mut self, state: &mut State, index: usize) {
        for pointer in self.variables.pointers(index) {
            if pointer.register != self.convention.stack_pointer {
                let value = state[pointer.register];
                state[pointer.register] =
                    self.refined(state, index, value, pointer.kind, pointer.offset);
            }
        }
    }

    /// `value` is known to point `offset` bytes into a `kind`. It stays if it says as much, or tells what lies around that.
    fn refined(
        &mut self,
        state: &State,
        index: usize,
        value: Value,
        kind: TypeId,
        offset: i64,
    ) -> Value {
        let (start, size) = (value.offset.wrapping_sub(offset), self.size(kind));
        let is_explained = match value.base {
            Base::Object(outer) => {
                let identity = |kind| self.program.types.get(kind).identity;
                let (outer_size, is_same) = (self.size(outer), identity(outer) == identity(kind));
                match start.checked_rem_euclid(outer_size) {
                    // Another of the same lies there, so they are an array.
                    Some(0) if is_same && start != 0 => return value.stepping_by(size),
                    _ if is_same => start == 0,
                    Some(within) if within == start || value.stride != 0 => {
                        size <= outer_size - within
                    }
                    _ => false,
                }
            }
            // It is still needed to find the variables, if it is the frame pointer.
            Base::Frame(_) if value == state[self.convention.frame_pointer] && offset != 0 => true,
            Base::Frame(_) => {
                let (types, address) = (&*self.program.types, self.instructions[index].address);
                let found = self.variables.on_stack(
                    types,
                    state,
                    address,
                    Value {
                        offset: start,
                        ..value
                    },
                );
                matches!(found, Some(OnStack::Inside(outer, _)) if size <= self.size(outer))
            }
            Base::Image => {
                let found = self.program.static_at(start.cast_unsigned(), self.unit);
                found.is_some_and(|(outer, _)| size <= self.size(outer))
            }
            Base::Zero => false,
        };
        if is_explained {
            value
        } else {
            Value::exact(Base::Object(kind), offset)
        }
    }

    fn sum(&self, sum: Sum, value_of: impl Fn(Register) -> Value) -> Value {
        let is_fixed = self.program.is_fixed_address(sum.constant);
        let from = |base| {
            let mut terms = sum
                .terms
                .into_iter()
                .flatten()
                .map(|(it, factor)| value_of(it).times(factor));
            // Pointers come first, so that a negative constant counts from them and is not taken for part of an index.
            let mut terms = [terms.next(), terms.next()];
            terms.sort_by_key(|term| !term.flatten().is_some_and(Value::is_pointer));
            (terms.into_iter().flatten())
                .try_fold(Value::exact(base, sum.constant), |total, term| {
                    total.plus(term?)
                })
        };
        let in_image = (sum.is_address || is_fixed)
            .then(|| from(Base::Image))
            .flatten();
        (in_image.or_else(|| from(Base::Zero).filter(|_| !sum.is_address)))
            .unwrap_or(Value::UNKNOWN)
    }

    fn target(&self, state: &State, index: usize, value: Value, size: u64) -> Option<Target> {
        let (anchor, offset) = match value.base {
            Base::Zero => return None,
            Base::Image => (Anchor::Image(self.unit), value.offset),
            Base::Object(kind) => (Anchor::Pointee(kind), value.offset),
            Base::Frame(_) => match self.on_stack(state, index, value)? {
                OnStack::Inside(kind, offset) => (Anchor::Variable(kind), offset),
                OnStack::PointerTo(_) => return None,
            },
        };
        Some(Target {
            anchor,
            spot: Spot {
                offset,
                stride: value.stride.unsigned_abs(),
                size,
            },
            spread: value.spread,
        })
    }

    fn on_stack(&self, state: &State, index: usize, value: Value) -> Option<OnStack> {
        // A variable starts to lie somewhere only after the store that puts it there.
        let instruction = self.instructions[index];
        let mut moments = [instruction.address, instruction.end()].into_iter();
        if instruction.flow != Flow::Next || self.steps[index].sets(self.convention.stack_pointer) {
            moments.next_back();
        }
        moments.find_map(|address| {
            self.variables
                .on_stack(self.program.types, state, address, value)
        })
    }

    /// The readings of an address, best first. As in perf, a variable in the register wins over what was followed
    /// there, and a larger type over a smaller. But any struct says more than a number, even one in a wrapper.
    pub fn targets(&self, state: &State, index: usize, address: Sum, size: u64) -> Vec<Target> {
        let is_base = |pointer: &&Pointer| {
            pointer.register != self.convention.stack_pointer
                && address.terms.contains(&Some((pointer.register, 1)))
        };
        let of_variables = self
            .variables
            .pointers(index)
            .iter()
            .filter(is_base)
            .map(|pointer| {
                let value_of = |it| {
                    if it == pointer.register {
                        pointer.value()
                    } else {
                        state[it]
                    }
                };
                (self.sum(address, value_of), true)
            });
        let followed = (self.sum(address, |register| state[register]), false);
        let mut values: Vec<_> = of_variables.chain([followed]).collect();
        values.sort_by_key(|&(value, is_variable)| match value.base {
            Base::Object(kind) => {
                let (is_record, bytes) = (
                    self.program.types.get(kind).shape == Shape::Record,
                    self.size(kind),
                );
                let has_others = is_record && bytes > size.min(WORD).cast_signed();
                Reverse((has_others, is_variable && has_others, bytes, is_record))
            }
            _ => Reverse((true, false, i64::MAX, true)),
        });
        let target = |(value, _)| self.target(state, index, value, size);
        let mut targets: Vec<_> = values.into_iter().filter_map(target).collect();
        targets.extend(self.variable_behind(index, address, size));
        targets
    }

    /// A variable that DWARF places at this very operand, since it is a copy of what lies there.
    fn variable_behind(&self, index: usize, operand: Sum, size: u64) -> Option<Target> {
        let [Some((register, 1)), None] = operand.terms else {
            return None;
        };
        let address = self.instructions[index].address;
        let found = self
            .variables
            .placed_by(Some(register), operand.constant, address)
            .next()?;
        let OnStack::Inside(kind, offset) = found else {
            return None;
        };
        Some(Target {
            anchor: Anchor::Variable(kind),
            spot: Spot {
                offset,
                stride: 0,
                size,
            },
            spread: 0,
        })
    }

    fn load(&mut self, state: &State, index: usize, address: Sum) -> Value {
        let place = self.sum(address, |register| state[register]);
        if (place.base, place.stride) == (Base::Image, 0)
            && let Some(target) = self.program.slot_target(place.offset.cast_unsigned())
        {
            return match target {
                SlotTarget::Own(address) => Value::exact(Base::Image, address.cast_signed()),
                SlotTarget::Imported(_) => Value::UNKNOWN,
            };
        }
        let mut targets = self.targets(state, index, address, WORD).into_iter();
        let pointee =
            targets.find_map(|target| self.program.touch(&target)?.pointee(self.program.types));
        let by_address = || match self.on_stack(state, index, place.slot().and(Some(place))?)? {
            OnStack::PointerTo(kind) => Some(kind),
            OnStack::Inside(..) => None,
        };
        match pointee.or_else(by_address) {
            Some(kind) => self.refined(state, index, state.spilled(place), kind, 0),
            None => state.spilled(place),
        }
    }

    fn set(&self, state: &mut State, index: usize, to: Register, sum: Sum, is_narrow: bool) {
        // The sum may later meet the number that it was made from.
        if let [Some((from, _)), other] = sum.terms
            && other.is_none_or(|other| other.0 == from)
            && !state[from].is_pointer()
            && state[from].stride != 0
        {
            state[from].label.get_or_insert(index);
        }
        let value = self.sum(sum, |register| state[register]);
        state[to] = match value.base {
            Base::Frame(_) | Base::Object(_) if is_narrow => Value::UNKNOWN,
            _ => value,
        };
        // A word whose address is taken can change unseen.
        if ![self.convention.stack_pointer, SCRATCH].contains(&to) {
            state.store(value, WORD, Value::UNKNOWN);
        }
    }

    fn apply(&mut self, state: &mut State, index: usize, effect: Effect) {
        match effect {
            Effect::Set(to, sum) => self.set(state, index, to, sum, false),
            Effect::SetNarrow(to, sum) => self.set(state, index, to, sum, true),
            Effect::Load(to, address) => state[to] = self.load(state, index, address),
            Effect::Store(address, size, from) => {
                let value = from.map_or(Value::UNKNOWN, |from| state[from]);
                state.store(self.sum(address, |register| state[register]), size, value);
            }
            Effect::Choose(to, [a, b]) => state[to] = self.joined(state[a], state[b], false),
            Effect::Multiply(to, [a, b]) => {
                let scaled = |value: Value, factor: Value| value.times(factor.number()?);
                let product = scaled(state[a], state[b]).or_else(|| scaled(state[b], state[a]));
                state[to] = product.unwrap_or(Value::UNKNOWN);
            }
            Effect::Forget(register, multiple) => state[register] = Value::multiple_of(multiple),
        }
    }

    pub fn execute(&mut self, state: &mut State, index: usize) {
        let Convention {
            stack_pointer,
            frame_pointer,
            result,
            preserved,
        } = *self.convention;
        for &effect in &self.steps[index].effects {
            self.apply(state, index, effect);
        }
        state[SCRATCH] = Value::UNKNOWN;
        if matches!(self.instructions[index].flow, Flow::Call(_)) {
            let is_kept = |it: &Register| {
                [stack_pointer, frame_pointer].contains(it) || preserved.contains(it)
            };
            for register in (0..SCRATCH).filter(|register| !is_kept(register)) {
                state[register] = Value::UNKNOWN;
            }
            if let Some(kind) = self.callee(index).result {
                state[result] = Value::exact(Base::Object(kind), 0);
            }
        }
        if state[stack_pointer].slot().is_none() {
            state[stack_pointer] = Value::exact(Base::Frame(2 * index + 2), 0);
        }
    }
}
