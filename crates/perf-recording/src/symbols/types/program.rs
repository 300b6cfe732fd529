//! What lies around a function: the binary's static objects, the functions that it calls, and its frames.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    members::{Spot, Touch, in_object, pointee_at, through_pointer},
    steps::{Register, SCRATCH, WORD},
};
use crate::symbols::{
    code::instruction::{Flow, Instruction},
    dwarf::{
        cfi::{Recipe, UnwindTables},
        entries::UnitId,
        types::{TypeId, Types},
    },
    elf::{
        file::Elf,
        got::{Got, SlotTarget},
    },
    names::table::SymbolTable,
};

/// Functions of the C and C++ runtimes that never return, and whose DWARF is in another binary.
const DEAD_ENDS: [&str; 12] = [
    "abort",
    "exit",
    "_exit",
    "longjmp",
    "siglongjmp",
    "__longjmp_chk",
    "__assert_fail",
    "__stack_chk_fail",
    "__cxa_throw",
    "__cxa_rethrow",
    "_Unwind_Resume",
    "_ZSt9terminatev",
];

/// The parts of a binary besides its DWARF.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    pub elf: &'a Elf,
    pub symbols: &'a SymbolTable,
    pub got: Option<&'a Got>,
    pub unwind_tables: Option<&'a UnwindTables>,
}

#[derive(Clone, Copy, Default)]
pub struct Callee {
    /// What its result points at.
    pub result: Option<TypeId>,
    pub never_returns: bool,
}

/// What an address is a distance from.
#[derive(Debug, Clone, Copy)]
pub enum Anchor {
    Pointee(TypeId),
    Variable(TypeId),
    /// Address 0 of the binary, as the code of this unit sees it.
    Image(UnitId),
}

/// One reading of a memory operand.
#[derive(Debug, Clone, Copy)]
pub struct Target {
    pub anchor: Anchor,
    pub spot: Spot,
    /// As in a `Value`.
    pub spread: i64,
}

pub struct Program<'a> {
    pub image: Image<'a>,
    pub types: &'a mut Types,
    /// By address.
    pub callees: &'a mut HashMap<u64, Callee>,
}

/// The static object around `address`: its name, its type, and the offset into it.
pub fn static_object(
    types: &mut Types,
    address: u64,
    unit: Option<UnitId>,
) -> Option<(Option<String>, TypeId, i64)> {
    let definitions = Arc::clone(&types.definitions);
    let (start, variable) = definitions.variable_before(address, unit)?;
    let variable = definitions.entries.get(variable)?;
    let kind = types.of(variable.clone().declared_type()?)?;
    (address - start < types.get(kind).size?).then_some(())?;
    let name = variable.with_origins().find_map(|entry| entry.name());
    Some((name, kind, (address - start).try_into().ok()?))
}

impl Program<'_> {
    /// Whether code that is not position-independent may mean an address by this number.
    pub fn is_fixed_address(&self, number: i64) -> bool {
        /// Nothing is loaded lower, and a kernel's per-CPU variables, which pretend to be, look like offsets.
        const LOWEST: u64 = 1 << 21;
        let (elf, address) = (self.image.elf, number.cast_unsigned());
        let is_loaded = || {
            elf.segments
                .iter()
                .any(|it| it.addresses.contains(&address))
        };
        elf.has_fixed_addresses && address >= LOWEST && is_loaded()
    }

    pub fn slot_target(&self, slot: u64) -> Option<SlotTarget> {
        self.image.got?.target(self.image.elf, slot)
    }

    /// The register that the frame address is a distance from before the instruction at `address`, and that distance.
    pub fn frame_address(&self, address: u64) -> Option<(Register, i64)> {
        match self.image.unwind_tables?.rule_at(address)?.frame_address {
            Recipe::Sum(Some(register), distance) if register < SCRATCH.into() => {
                Some((register as Register, distance))
            }
            _ => None,
        }
    }

    pub fn callee(&mut self, call: &Instruction) -> Callee {
        let target = match call.flow {
            Flow::Call(Some(address)) => Some(SlotTarget::Own(address)),
            _ => call.reference.and_then(|slot| self.slot_target(slot)),
        };
        match target {
            None => Callee::default(),
            Some(SlotTarget::Imported(name)) => by_name(&name),
            Some(SlotTarget::Own(address)) => {
                self.callees.get(&address).copied().unwrap_or_else(|| {
                    let callee = self.described(address).or_else(|| {
                        let name = self.image.symbols.at(address)?.raw_name();
                        Some(by_name(str::from_utf8(name).ok()?.trim_end_matches("@plt")))
                    });
                    *self
                        .callees
                        .entry(address)
                        .or_insert(callee.unwrap_or_default())
                })
            }
        }
    }

    fn described(&mut self, address: u64) -> Option<Callee> {
        let definitions = Arc::clone(&self.types.definitions);
        let function = definitions.entries.get(definitions.function_at(address)?)?;
        let mut origins = function.clone().with_origins();
        let never_returns = origins.any(|entry| entry.has(gimli::DW_AT_noreturn));
        let result = function
            .declared_type()
            .and_then(|kind| self.types.of(kind));
        let word = result.filter(|&kind| self.types.get(kind).size == Some(WORD));
        Some(Callee {
            result: word.and_then(|kind| pointee_at(self.types, kind, 0)),
            never_returns,
        })
    }

    /// The type of the static object around `address`, and the offset into it.
    pub fn static_at(&mut self, address: u64, unit: UnitId) -> Option<(TypeId, i64)> {
        let found = static_object(self.types, address, Some(unit)).or_else(|| {
            // Most addresses without a symbol are those of constants, for which all units would be read in vain.
            self.image.symbols.at(address)?;
            static_object(self.types, address, None)
        });
        // perf names the type of a static struct without its typedef.
        found.map(|(_, kind, offset)| (self.types.without_typedef(kind), offset))
    }

    fn touch_at(&mut self, anchor: Anchor, spot: Spot) -> Option<Touch> {
        match anchor {
            Anchor::Pointee(kind) => through_pointer(self.types, kind, spot),
            Anchor::Variable(kind) => {
                let is_inside = spot.offset.cast_unsigned() < self.types.get(kind).size?;
                in_object(self.types, kind, spot).filter(|_| is_inside)
            }
            Anchor::Image(unit) => {
                let (kind, offset) = self.static_at(spot.offset.cast_unsigned(), unit)?;
                in_object(self.types, kind, Spot { offset, ..spot })
            }
        }
    }

    /// `None` if the target is no part of a known object, or if paths through the code disagree on the member.
    pub fn touch(&mut self, target: &Target) -> Option<Touch> {
        let touch = self.touch_at(target.anchor, target.spot)?;
        let size = self.types.get(touch.kind).size.unwrap_or(0);
        if target.spread.unsigned_abs().is_multiple_of(size) {
            return Some(touch);
        }
        let elsewhere = Spot {
            offset: target.spot.offset.wrapping_add(target.spread),
            stride: 0,
            ..target.spot
        };
        let other = self.touch_at(target.anchor, elsewhere)?;
        (other.kind == touch.kind && other.member() == touch.member()).then_some(touch)
    }
}

fn by_name(name: &str) -> Callee {
    Callee {
        result: None,
        never_returns: DEAD_ENDS.contains(&name)
            || (name.starts_with("_ZSt") && name.contains("__throw_")),
    }
}
