//! The types of a program, read from DWARF as they are needed.

#![allow(non_upper_case_globals, reason = "the constants have DWARF's names")]

use std::{hash::BuildHasher, ops::Range, sync::Arc};

use foldhash::{HashMap, quality::FixedState};
use gimli::{Operation, constants::*};

use super::{
    definitions::Definitions,
    entries::{DebugEntry, EntryId, MAX_DEPTH},
};

pub type TypeId = u32;

/// What the member that tells the variants of a Rust enum apart is called here, since DWARF gives it no name.
pub const VARIANT_TAG: &str = "(tag)";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Scalar,
    /// Or a reference. `None` for `void`.
    Pointer(Option<EntryId>),
    /// The length is unknown for a flexible member.
    Array(TypeId, Option<u64>),
    /// A struct, class or union.
    Record,
}

#[derive(Debug, Clone, Copy)]
pub struct Type {
    pub shape: Shape,
    pub size: Option<u64>,
    /// Equal for one type under all its typedefs, and in all units.
    pub identity: u64,
    /// The entry by which it was named, which may be a typedef, and the one that defines it.
    named: EntryId,
    bare: EntryId,
    /// The entry that gives it its own name, which for an anonymous struct is the last typedef.
    own_name: EntryId,
    container: Option<Container>,
}

#[derive(Debug, Clone, Copy)]
enum Container {
    /// Its pointer is declared to be to bytes.
    VectorBuffer,
    /// Its pointer is to the end of an element.
    HashBucket,
}

pub struct Member {
    /// A base class and an anonymous member have none.
    pub name: Option<Arc<str>>,
    pub offset: u64,
    pub kind: TypeId,
    /// For a bit field, its bits from `offset` on.
    pub bits: Option<Range<u64>>,
}

pub struct Types {
    pub definitions: Arc<Definitions>,
    all: Vec<Type>,
    by_entry: HashMap<EntryId, Option<TypeId>>,
    members: HashMap<TypeId, Arc<[Member]>>,
}

fn is_qualifier(tag: DwTag) -> bool {
    matches!(
        tag,
        DW_TAG_const_type | DW_TAG_volatile_type | DW_TAG_atomic_type | DW_TAG_restrict_type
    )
}

/// The first type from `entry` on that `is_skipped` does not accept.
fn unwrapped(entry: DebugEntry, is_skipped: impl Fn(DwTag) -> bool) -> Option<DebugEntry> {
    let mut entry = entry;
    for _ in 0..MAX_DEPTH {
        if !is_skipped(entry.tag()) {
            return Some(entry.follow(DW_AT_signature).unwrap_or(entry));
        }
        entry = entry.follow(DW_AT_type)?;
    }
    None
}

fn last_typedef(named: DebugEntry) -> Option<EntryId> {
    let chain = std::iter::successors(Some(named), |entry| {
        unwrapped(entry.follow(DW_AT_type)?, is_qualifier)
    });
    let typedefs = chain
        .take(MAX_DEPTH)
        .take_while(|entry| entry.tag() == DW_TAG_typedef);
    typedefs.last().map(|entry| entry.id())
}

fn array_length(range: &DebugEntry) -> Option<u64> {
    let last = || range.number(DW_AT_upper_bound)?.checked_add(1);
    range.number(DW_AT_count).or_else(last)
}

fn member_offset(member: &DebugEntry) -> Option<u64> {
    let Some(location) = member.raw.attr_value(DW_AT_data_member_location) else {
        return Some(0);
    };
    location.udata_value().or_else(|| {
        // Any other expression is for a virtual base, which has no fixed place.
        let encoding = member.unit.unit.encoding();
        match location.exprloc_value()?.operations(encoding).next() {
            Ok(Some(Operation::PlusConstant { value })) => Some(value),
            _ => None,
        }
    })
}

impl Types {
    pub fn new(definitions: Definitions) -> Self {
        Self {
            definitions: definitions.into(),
            all: Vec::new(),
            by_entry: HashMap::default(),
            members: HashMap::default(),
        }
    }

    pub fn get(&self, kind: TypeId) -> Type {
        self.all[kind as usize]
    }

    /// `None` for `void`, for a function, and for a type that is defined nowhere.
    pub fn of(&mut self, entry: EntryId) -> Option<TypeId> {
        self.nested(entry, 0)
    }

    fn nested(&mut self, entry: EntryId, depth: usize) -> Option<TypeId> {
        if let Some(&known) = self.by_entry.get(&entry) {
            return known;
        }
        let kind = (depth < MAX_DEPTH).then(|| self.read(entry, depth))?;
        self.by_entry.insert(entry, kind);
        kind
    }

    fn read(&mut self, entry: EntryId, depth: usize) -> Option<TypeId> {
        let definitions = Arc::clone(&self.definitions);
        let named = unwrapped(definitions.entries.get(entry)?, is_qualifier)?;
        let is_alias = |tag| is_qualifier(tag) || tag == DW_TAG_typedef;
        let mut bare = unwrapped(named.clone(), is_alias)?;
        let language = || named.unit.language();
        let is_c = || {
            matches!(
                language(),
                Some(DW_LANG_C | DW_LANG_C89 | DW_LANG_C99 | DW_LANG_C11 | DW_LANG_C17)
            )
        };
        if bare.has(DW_AT_declaration) {
            // C cannot look into a type that it has not seen defined, so the search would be in vain.
            (!is_c()).then_some(())?;
            bare = (definitions.entries).get(definitions.record_declared_by(bare.id())?)?;
        }
        let mut size = bare.number(DW_AT_byte_size);
        let shape = match bare.tag() {
            DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type => Shape::Record,
            DW_TAG_pointer_type | DW_TAG_reference_type | DW_TAG_rvalue_reference_type => {
                size = Some(bare.unit.unit.encoding().address_size.into());
                Shape::Pointer(bare.reference(DW_AT_type))
            }
            DW_TAG_array_type => return self.read_array(&bare, depth),
            _ => size.map(|_| Shape::Scalar)?,
        };
        let name = bare.name().ok_or(bare.id());
        let own_name = match name {
            Ok(_) => bare.id(),
            Err(_) => last_typedef(named.clone()).unwrap_or(bare.id()),
        };
        // C++ libraries have names such as `value_type` for whatever they hold. A unit that dwz made has no language.
        let keeps_typedef = shape != Shape::Record || is_c() || language().is_none();
        Some(self.add(Type {
            shape,
            size,
            container: match name.as_deref().ok().and_then(|name| name.split_once('<')) {
                Some(("RawVec", _)) => Some(Container::VectorBuffer),
                Some(("Bucket", _)) if language() == Some(DW_LANG_Rust) => {
                    Some(Container::HashBucket)
                }
                _ => None,
            },
            own_name,
            identity: FixedState::default().hash_one((name, size)),
            named: if keeps_typedef { named.id() } else { own_name },
            bare: bare.id(),
        }))
    }

    /// Several dimensions become arrays of arrays.
    fn read_array(&mut self, array: &DebugEntry, depth: usize) -> Option<TypeId> {
        let mut kind = self.nested(array.reference(DW_AT_type)?, depth + 1)?;
        let mut ranges = array.children();
        ranges.retain(|child| child.tag() == DW_TAG_subrange_type);
        for length in ranges.iter().take(MAX_DEPTH).rev().map(array_length) {
            let element = self.get(kind);
            kind = self.add(Type {
                shape: Shape::Array(kind, length),
                size: length.and_then(|length| element.size?.checked_mul(length)),
                identity: FixedState::default().hash_one((element.identity, length)),
                named: array.id(),
                bare: array.id(),
                own_name: array.id(),
                container: None,
            });
        }
        Some(kind)
    }

    fn add(&mut self, kind: Type) -> TypeId {
        self.all.push(kind);
        self.all.len() as TypeId - 1
    }

    /// The members of a record, with its base classes, and for a Rust enum those of all variants.
    pub fn members(&mut self, record: TypeId) -> Arc<[Member]> {
        if let Some(known) = self.members.get(&record) {
            return Arc::clone(known);
        }
        let definitions = Arc::clone(&self.definitions);
        let mut members = Vec::new();
        if let Some(entry) = definitions.entries.get(self.get(record).bare) {
            self.add_members(&entry, 0, &mut members);
        }
        Arc::clone(self.members.entry(record).or_insert(members.into()))
    }

    fn add_members(&mut self, parent: &DebugEntry, depth: usize, members: &mut Vec<Member>) {
        for child in parent.children() {
            match child.tag() {
                DW_TAG_member | DW_TAG_inheritance if !child.has(DW_AT_declaration) => {
                    let tag = (parent.tag() == DW_TAG_variant_part).then_some(VARIANT_TAG);
                    members.extend(self.read_member(&child, tag));
                }
                DW_TAG_variant_part | DW_TAG_variant if depth < 2 => {
                    self.add_members(&child, depth + 1, members)
                }
                _ => {}
            }
        }
    }

    fn read_member(&mut self, member: &DebugEntry, default_name: Option<&str>) -> Option<Member> {
        let kind = self.of(member.reference(DW_AT_type)?)?;
        let name = member.name().as_deref().or(default_name).map(Arc::from);
        let (mut offset, mut bits) = (member_offset(member)?, None);
        if let Some(width) = member.number(DW_AT_bit_size) {
            // The old form counts from the most significant bit of the storage unit.
            let from_top = || {
                let unit = member.number(DW_AT_byte_size).or(self.get(kind).size)?;
                let end = offset.checked_add(unit)?.checked_mul(8)?;
                end.checked_sub(member.number(DW_AT_bit_offset)?.checked_add(width)?)
            };
            let first = member.number(DW_AT_data_bit_offset).or_else(from_top)?;
            offset = first / 8;
            bits = Some(first % 8..(first % 8).checked_add(width)?);
        }
        Some(Member {
            name,
            offset,
            kind,
            bits,
        })
    }

    /// A record by its own name, or else by the typedef that gives it one.
    pub fn without_typedef(&mut self, kind: TypeId) -> TypeId {
        let Type {
            shape, own_name, ..
        } = self.get(kind);
        (shape == Shape::Record)
            .then(|| self.of(own_name))
            .flatten()
            .unwrap_or(kind)
    }

    /// What the pointer in one of Rust's containers leads to, where its declared type would mislead.
    pub fn true_pointee(&mut self, record: TypeId) -> Option<Option<TypeId>> {
        match self.get(record).container? {
            Container::HashBucket => Some(None),
            Container::VectorBuffer => {
                let definitions = Arc::clone(&self.definitions);
                let mut children = definitions
                    .entries
                    .get(self.get(record).bare)?
                    .children()
                    .into_iter();
                let first = children.find(|child| child.tag() == DW_TAG_template_type_parameter)?;
                Some(self.of(first.reference(DW_AT_type)?))
            }
        }
    }

    /// As perf spells it: `struct order`, a typedef's or a class's bare name, `char*`.
    pub fn name(&self, kind: TypeId) -> String {
        let (mut kind, mut lengths) = (self.get(kind), String::new());
        while let Shape::Array(element, length) = kind.shape {
            lengths += &length.map_or("[]".into(), |length| format!("[{length}]"));
            kind = self.get(element);
        }
        spelled(self.definitions.entries.get(kind.named)) + &lengths
    }
}

fn spelled(mut entry: Option<DebugEntry>) -> String {
    let mut suffix = String::new();
    for _ in 0..MAX_DEPTH {
        let Some(kind) = entry.and_then(|entry| unwrapped(entry, is_qualifier)) else {
            break;
        };
        let mark = match kind.tag() {
            DW_TAG_pointer_type => "*",
            DW_TAG_reference_type | DW_TAG_rvalue_reference_type => "&",
            DW_TAG_array_type => "[]",
            DW_TAG_subroutine_type => return format!("(function_type){suffix}"),
            tag => {
                let keyword = match tag {
                    DW_TAG_structure_type => "struct ",
                    DW_TAG_union_type => "union ",
                    DW_TAG_enumeration_type => "enum ",
                    _ => "",
                };
                let name = kind.name().unwrap_or_else(|| "(anonymous)".into());
                return format!("{keyword}{name}{suffix}");
            }
        };
        suffix.insert_str(0, mark);
        entry = kind.follow(DW_AT_type);
    }
    format!("void{suffix}")
}
