//! Where a function keeps its variables, and those of the functions that were inlined into it, at each instruction.

#![allow(non_upper_case_globals, reason = "the constants have DWARF's names")]

use std::{ops::Range, rc::Rc};

use gimli::{AttributeValue, Encoding, Expression, Operation, constants::*};

use super::{
    entries::{DebugEntry, EntryId},
    sections::Section,
};

/// The largest functions have some hundred thousand.
const MAX_LOCALS: usize = 1 << 21;

/// A register by its DWARF number, or without one the canonical frame address, plus an offset.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RegisterSum {
    pub register: Option<u16>,
    pub offset: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    /// The variable's value is this sum.
    Value(RegisterSum),
    /// It lies in memory there.
    Memory(RegisterSum),
    /// A pointer to it lies there.
    Indirect(RegisterSum),
}

/// A variable, or a piece of one, while it stays in one place.
pub struct Local {
    pub code: Rc<[Range<u64>]>,
    pub storage: Storage,
    pub kind: EntryId,
    /// The bytes of the variable that are stored so. `None` for all.
    pub piece: Option<Range<u64>>,
}

/// Outer scopes come before those inside them.
pub fn locals_of(function: &DebugEntry) -> Vec<Local> {
    let mut locals = Vec::new();
    let unit = &function.unit.unit;
    let frame_base = (function.raw.attr_value(DW_AT_frame_base))
        .and_then(|base| base.exprloc_value())
        .and_then(|base| match pieces(base, unit.encoding(), None)[..] {
            [(Storage::Value(base) | Storage::Memory(base), None)] => Some(base),
            _ => None,
        });
    let Ok(mut cursor) = unit.entries_at_offset(function.raw.offset()) else {
        return locals;
    };
    // The code of each enclosing scope, by depth. A nested function has none here.
    let mut scopes: Vec<Option<Rc<[Range<u64>]>>> = Vec::new();
    while let Ok(Some(raw)) = cursor.next_dfs() {
        let depth = usize::try_from(raw.depth()).unwrap_or(0);
        if (depth == 0 && !scopes.is_empty()) || locals.len() > MAX_LOCALS {
            break;
        }
        scopes.truncate(depth);
        let outer = scopes.last().cloned().flatten();
        let own = || Rc::from(function.beside(raw).code_ranges());
        scopes.push(match (raw.tag(), outer) {
            _ if depth == 0 => Some(own()),
            (DW_TAG_lexical_block | DW_TAG_inlined_subroutine, Some(_)) => Some(own()),
            (DW_TAG_GNU_formal_parameter_pack, outer) => outer,
            (DW_TAG_variable | DW_TAG_formal_parameter, Some(scope)) => {
                if let Some(location) = raw.attr_value(DW_AT_location) {
                    add_variable(
                        function.beside(raw),
                        location,
                        scope,
                        frame_base,
                        &mut locals,
                    );
                }
                None
            }
            _ => None,
        });
    }
    locals
}

fn add_variable(
    variable: DebugEntry,
    location: AttributeValue<Section>,
    scope: Rc<[Range<u64>]>,
    frame_base: Option<RegisterSum>,
    locals: &mut Vec<Local>,
) -> Option<()> {
    let open = variable.unit.clone();
    let kind = variable.declared_type()?;
    let mut add = |expression, code: Rc<[Range<u64>]>| {
        for (storage, piece) in pieces(expression, open.unit.encoding(), frame_base) {
            locals.push(Local {
                code: Rc::clone(&code),
                storage,
                kind,
                piece,
            });
        }
        (locals.len() <= MAX_LOCALS).then_some(())
    };
    if let Some(expression) = location.exprloc_value() {
        return add(expression, scope);
    }
    let mut list = open.dwarf.attr_locations(&open.unit, location).ok()??;
    while let Some(entry) = list.next().ok()? {
        let code = entry.range.begin..entry.range.end;
        if !code.is_empty() {
            add(entry.data, Rc::new([code]))?;
        }
    }
    Some(())
}

/// The pieces that are stored in one of the simple ways.
fn pieces(
    expression: Expression<Section>,
    encoding: Encoding,
    frame_base: Option<RegisterSum>,
) -> Vec<(Storage, Option<Range<u64>>)> {
    let sum = |register, offset| RegisterSum { register, offset };
    let plus = |base: RegisterSum, offset| sum(base.register, base.offset.wrapping_add(offset));
    let (mut pieces, mut operations) = (Vec::new(), expression.operations(encoding));
    let (mut storage, mut is_first, mut start) = (None, true, 0u64);
    loop {
        let operation = match operations.next() {
            Ok(Some(operation)) => operation,
            Ok(None) => break,
            Err(_) => return pieces,
        };
        let is_piece = matches!(operation, Operation::Piece { .. });
        storage = match (operation, storage) {
            (Operation::Piece { size_in_bits, .. }, _) if size_in_bits % 8 != 0 => return pieces,
            (Operation::Piece { size_in_bits, .. }, _) => {
                let bytes = start..start.saturating_add(size_in_bits / 8);
                start = bytes.end;
                pieces.extend(storage.map(|storage| (storage, Some(bytes))));
                None
            }
            (Operation::Register { register }, _) if is_first => {
                Some(Storage::Value(sum(Some(register.0), 0)))
            }
            (
                Operation::RegisterOffset {
                    register, offset, ..
                },
                _,
            ) if is_first => Some(Storage::Memory(sum(Some(register.0), offset))),
            (Operation::FrameOffset { offset }, _) if is_first => {
                frame_base.map(|base| Storage::Memory(plus(base, offset)))
            }
            (Operation::CallFrameCFA, _) if is_first => Some(Storage::Memory(sum(None, 0))),
            (Operation::PlusConstant { value }, Some(Storage::Memory(base))) => {
                Some(Storage::Memory(plus(base, value.cast_signed())))
            }
            (Operation::Deref { size: 8, .. }, Some(Storage::Memory(base))) => {
                Some(Storage::Indirect(base))
            }
            (Operation::StackValue, Some(Storage::Memory(base))) => Some(Storage::Value(base)),
            (Operation::StackValue, Some(Storage::Indirect(base))) => Some(Storage::Memory(base)),
            _ => None,
        };
        is_first = is_piece;
    }
    pieces.extend(storage.map(|storage| (storage, None)));
    pieces
}
