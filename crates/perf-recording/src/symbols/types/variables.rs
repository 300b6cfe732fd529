//! What DWARF says of one function's variables, arranged for looking up by instruction and by place on the stack.

use std::{collections::BTreeMap, ops::Range, rc::Rc};

use super::{
    members::pointee_at,
    state::State,
    steps::{Register, SCRATCH, WORD},
    values::{Base, Value},
};
use crate::symbols::{
    code::instruction::Instruction,
    dwarf::{
        locals::{Local, RegisterSum, Storage},
        types::{Shape, TypeId, Types},
    },
};

/// Over all instructions of a function. Real ones have a few for each.
const MAX_POINTERS: usize = 1 << 24;

/// A register that points `offset` bytes into an object.
#[derive(Clone, Copy, PartialEq)]
pub struct Pointer {
    pub register: Register,
    pub kind: TypeId,
    pub offset: i64,
}

impl Pointer {
    pub fn value(self) -> Value {
        Value::exact(Base::Object(self.kind), self.offset)
    }
}

/// A variable on the stack, or a piece of one.
struct Stacked {
    code: Rc<[Range<u64>]>,
    /// From the register that it is placed by.
    bytes: Range<i64>,
    /// The greatest end of these bytes and of those before them in the list.
    reach: i64,
    found: OnStack,
}

#[derive(Clone, Copy)]
pub enum OnStack {
    /// So many bytes into a variable of this type.
    Inside(TypeId, i64),
    /// A pointer to a variable of this type.
    PointerTo(TypeId),
}

pub struct Variables {
    /// By instruction. Those of inner scopes come later.
    pointers: Vec<Vec<Pointer>>,
    pointer_count: usize,
    /// By register, or `None` for the frame address, and then by offset.
    stacked: BTreeMap<Option<Register>, Vec<Stacked>>,
}

impl Variables {
    pub fn new(types: &mut Types, locals: Vec<Local>, instructions: &[Instruction]) -> Self {
        let mut variables = Self {
            pointers: vec![Vec::new(); instructions.len()],
            pointer_count: 0,
            stacked: BTreeMap::new(),
        };
        for local in locals {
            variables.add(types, local, instructions);
        }
        for list in variables.stacked.values_mut() {
            list.sort_by_key(|variable| variable.bytes.start);
            let mut reach = i64::MIN;
            for variable in list {
                reach = reach.max(variable.bytes.end);
                variable.reach = reach;
            }
        }
        variables
    }

    fn add(&mut self, types: &mut Types, local: Local, instructions: &[Instruction]) -> Option<()> {
        let (Storage::Value(sum) | Storage::Memory(sum) | Storage::Indirect(sum)) = local.storage;
        let RegisterSum { register, offset } = sum;
        let register = match register {
            Some(number) => Some(Register::try_from(number).ok().filter(|&it| it < SCRATCH)?),
            None => None,
        };
        let kind = types.of(local.kind)?;
        let piece = (local.piece.clone()).or_else(|| Some(0..types.get(kind).size?))?;
        let mut add_pointer = |register, kind| {
            let offset = offset.wrapping_neg();
            let pointer = Pointer {
                register,
                kind,
                offset,
            };
            self.add_pointer(pointer, &local.code, instructions);
        };
        let (size, found) = match local.storage {
            Storage::Value(_) => {
                (piece.end - piece.start == WORD).then_some(())?;
                add_pointer(register?, pointee_at(types, kind, piece.start)?);
                return Some(());
            }
            Storage::Indirect(_) => (
                WORD,
                OnStack::PointerTo(local.piece.is_none().then_some(kind)?),
            ),
            Storage::Memory(_) => {
                // A large argument is passed by its address.
                let is_record = types.get(kind).shape == Shape::Record && local.piece.is_none();
                if let Some(register) = register.filter(|_| is_record && offset == 0) {
                    add_pointer(register, kind);
                }
                let start = piece.start.try_into().ok()?;
                (piece.end - piece.start, OnStack::Inside(kind, start))
            }
        };
        self.stacked.entry(register).or_default().push(Stacked {
            code: local.code,
            bytes: offset..offset.checked_add_unsigned(size)?,
            reach: 0,
            found,
        });
        Some(())
    }

    fn add_pointer(&mut self, pointer: Pointer, code: &[Range<u64>], instructions: &[Instruction]) {
        let place = |address| instructions.partition_point(|it| it.address < address);
        for range in code {
            let (first, end) = (place(range.start), place(range.end));
            self.pointer_count += end.saturating_sub(first);
            if first < end && self.pointer_count < MAX_POINTERS {
                for known in &mut self.pointers[first..end] {
                    if !known.contains(&pointer) {
                        known.push(pointer);
                    }
                }
            }
        }
    }

    /// Those that hold before the instruction with this place in the function.
    pub fn pointers(&self, index: usize) -> &[Pointer] {
        &self.pointers[index]
    }

    /// The variables at `offset` from a register when the instruction at `address` runs.
    pub fn placed_by(
        &self,
        register: Option<Register>,
        offset: i64,
        address: u64,
    ) -> impl Iterator<Item = OnStack> {
        let list = self.stacked.get(&register).map_or(&[][..], |list| list);
        let before = &list[..list.partition_point(|it| it.bytes.start <= offset)];
        let near = before.iter().rev().take_while(move |it| offset < it.reach);
        near.filter(move |it| {
            offset < it.bytes.end && it.code.iter().any(|code| code.contains(&address))
        })
        .filter_map(
            move |it| match (it.found, offset.wrapping_sub(it.bytes.start)) {
                (OnStack::Inside(kind, start), within) => {
                    Some(OnStack::Inside(kind, start.wrapping_add(within)))
                }
                (pointer, 0) => Some(pointer),
                _ => None,
            },
        )
    }

    /// The largest variable that lies at `target` when the instruction at `address` runs.
    pub fn on_stack(
        &self,
        types: &Types,
        state: &State,
        address: u64,
        target: Value,
    ) -> Option<OnStack> {
        let found = self.stacked.keys().filter_map(|&register| {
            let base = register.map_or(Value::exact(Base::Frame(0), 0), |register| state[register]);
            let offset = target.offset.wrapping_sub(base.slot()?.1);
            (base.base == target.base).then(|| self.placed_by(register, offset, address))
        });
        found.flatten().max_by_key(|found| match *found {
            OnStack::Inside(kind, _) => {
                let kind = types.get(kind);
                (kind.size, kind.shape == Shape::Record)
            }
            OnStack::PointerTo(_) => (None, false),
        })
    }
}
