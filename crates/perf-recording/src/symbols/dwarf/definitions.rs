//! Finds the entry that defines the function or the static object at an address, or a type that a unit only declares.

#![allow(non_upper_case_globals, reason = "the constants have DWARF's names")]

use std::{
    hash::BuildHasher,
    ops::Range,
    sync::{Arc, Mutex, OnceLock},
};

use foldhash::{HashMap, quality::FixedState};
use gimli::{Abbreviation, AttributeSpecification, Operation, constants::*};

use super::{
    entries::{DebugEntry, Entries, EntryId, OpenUnit, UnitId},
    units::Units,
};
use crate::locks::locked;

/// What one unit places in memory. Both lists are by address.
#[derive(Default)]
struct Placed {
    functions: Vec<(Range<u64>, EntryId)>,
    variables: Vec<(u64, EntryId)>,
}

/// The structs, classes and unions of all units, by a hash of their qualified names.
#[derive(Default)]
struct Records {
    /// With its size. `None` where units define one name with different sizes.
    defined: HashMap<u64, Option<(EntryId, Option<u64>)>>,
    declared: HashMap<EntryId, u64>,
}

pub struct Definitions {
    pub entries: Entries,
    code: Arc<Units>,
    placed: Mutex<HashMap<UnitId, Arc<Placed>>>,
    all_variables: OnceLock<Vec<(u64, EntryId)>>,
    records: OnceLock<Records>,
}

/// Visits each entry with its depth, without reading its attributes.
fn skim(unit: &OpenUnit, mut visit: impl FnMut(EntryId, isize, &Abbreviation)) -> Option<()> {
    let mut raw = unit.unit.entries_raw(None).ok()?;
    while !raw.is_empty() {
        let (offset, depth) = (raw.next_offset(), raw.next_depth());
        if let Some(abbreviation) = raw.read_abbreviation().ok()? {
            let unit = unit.id;
            visit(EntryId { unit, offset }, depth, abbreviation);
            raw.skip_attributes(abbreviation.attributes()).ok()?;
        }
    }
    Some(())
}

fn static_address(variable: &DebugEntry) -> Option<u64> {
    let OpenUnit { dwarf, unit, .. } = &*variable.unit;
    let location = variable.raw.attr_value(DW_AT_location)?.exprloc_value()?;
    let mut operations = location.operations(unit.encoding());
    let start = match operations.next().ok()?? {
        Operation::Address { address } => address,
        Operation::AddressIndex { index } => dwarf.address(unit, index).ok()?,
        _ => return None,
    };
    // LLVM merges small objects, and gives each as a distance from the first.
    let distance = match operations.next().ok()? {
        None => 0,
        Some(Operation::PlusConstant { value }) if operations.next().ok()?.is_none() => value,
        Some(_) => return None,
    };
    (start != 0).then(|| start.wrapping_add(distance))
}

fn last_up_to(variables: &[(u64, EntryId)], address: u64) -> Option<(u64, EntryId)> {
    let count = variables.partition_point(|variable| variable.0 <= address);
    variables[..count].last().copied()
}

impl Definitions {
    pub fn new(entries: Entries, code: Arc<Units>) -> Self {
        Self {
            entries,
            code,
            placed: Mutex::default(),
            all_variables: OnceLock::new(),
            records: OnceLock::new(),
        }
    }

    fn placed_by(&self, unit: &OpenUnit) -> Arc<Placed> {
        let mut known = locked(&self.placed);
        let placed = known.entry(unit.id).or_insert_with(|| {
            let mut placed = Placed::default();
            skim(unit, |id, _, kind| self.add_placed(id, kind, &mut placed));
            placed.functions.sort_by_key(|function| function.0.start);
            placed.variables.sort_by_key(|variable| variable.0);
            placed.into()
        });
        Arc::clone(placed)
    }

    fn add_placed(&self, id: EntryId, kind: &Abbreviation, placed: &mut Placed) {
        let is_code =
            |it: &AttributeSpecification| matches!(it.name(), DW_AT_low_pc | DW_AT_ranges);
        let is_one_place = |it: &AttributeSpecification| {
            it.name() == DW_AT_location && matches!(it.form(), DW_FORM_exprloc | DW_FORM_block1)
        };
        let mut attributes = kind.attributes().iter();
        if kind.tag() == DW_TAG_subprogram && attributes.any(is_code) {
            let ranges = self.entries.get(id).map(|function| function.code_ranges());
            let kept = ranges
                .into_iter()
                .flatten()
                .filter(|range| range.start != 0);
            placed.functions.extend(kept.map(|range| (range, id)));
        } else if kind.tag() == DW_TAG_variable && attributes.any(is_one_place) {
            let address = self.entries.get(id).as_ref().and_then(static_address);
            placed
                .variables
                .extend(address.map(|address| (address, id)));
        }
    }

    /// `None` too where a linker has folded equal functions, since their types may differ.
    pub fn function_at(&self, address: u64) -> Option<EntryId> {
        let mut found = Vec::new();
        for offset in self.code.at(address) {
            let placed = self.placed_by(&*self.entries.unit_at(offset)?);
            let count = placed.functions.partition_point(|it| it.0.start <= address);
            let before = placed.functions[..count].iter().rev();
            let around = before.take_while(|function| function.0.contains(&address));
            found.extend(around.map(|function| function.1));
        }
        // Each unit that uses an inline function describes it, and all may point at the one copy that was kept.
        let name = |id| {
            let mut origins = self.entries.get(id)?.with_origins();
            origins.find_map(|entry| entry.name())
        };
        let (&first, others) = found.split_first()?;
        let is_one = others.iter().all(|&other| name(other) == name(first));
        is_one.then_some(first)
    }

    /// The last static object that starts at or before `address`, with its start: among those of one unit, which is
    /// quick, or else among all.
    pub fn variable_before(&self, address: u64, unit: Option<UnitId>) -> Option<(u64, EntryId)> {
        if let Some(unit) = unit {
            let placed = self.placed_by(&*self.entries.unit(unit)?);
            return last_up_to(&placed.variables, address);
        }
        let all = self.all_variables.get_or_init(|| {
            let mut all = Vec::new();
            for unit in self.entries.units() {
                all.extend_from_slice(&self.placed_by(&unit).variables);
            }
            all.sort_by_key(|variable: &(u64, EntryId)| variable.0);
            all
        });
        last_up_to(all, address)
    }

    /// C++ compilers describe many classes only in the unit that has their constructor or their vtable.
    pub fn record_declared_by(&self, declaration: EntryId) -> Option<EntryId> {
        let records = self.records.get_or_init(|| {
            let mut records = Records::default();
            for unit in self.entries.units() {
                self.add_records(&unit, &mut records);
            }
            records
        });
        let name = records.declared.get(&declaration)?;
        Some((*records.defined.get(name)?)?.0)
    }

    fn add_records(&self, unit: &OpenUnit, records: &mut Records) {
        // The enclosing namespaces and records, each with its depth and the hash of its qualified name.
        let mut scopes: Vec<(isize, u64)> = Vec::new();
        skim(unit, |id, depth, kind| {
            let is_record = matches!(
                kind.tag(),
                DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type
            );
            if !is_record && kind.tag() != DW_TAG_namespace {
                return;
            }
            while scopes.pop_if(|scope| scope.0 >= depth).is_some() {}
            let (outer_depth, outer) = scopes.last().copied().unwrap_or_default();
            let Some(entry) = self.entries.get(id).filter(|_| outer_depth + 1 == depth) else {
                return;
            };
            // What has no name is private to its unit.
            let name = FixedState::default().hash_one((outer, entry.name().ok_or(unit.id)));
            scopes.push((depth, name));
            if entry.has(DW_AT_declaration) {
                records.declared.insert(id, name);
            } else if is_record {
                let size = entry.number(DW_AT_byte_size);
                let known = records.defined.entry(name).or_insert(Some((id, size)));
                *known = known.filter(|known| known.1 == size);
            }
        });
    }
}
