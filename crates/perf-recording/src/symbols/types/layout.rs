//! The members of a type and the holes between them, in the order of their offsets.

use std::ops::Range;

use crate::symbols::dwarf::{
    entries::MAX_DEPTH,
    types::{Shape, TypeId, Types},
};

/// Arrays count once, so real types stay far below this.
const MAX_FIELDS: usize = 1 << 16;

/// A member that is no struct, or a hole.
pub struct Field {
    /// The path to the member, and its type. `None` for a hole.
    pub member: Option<(String, String)>,
    pub offset: u64,
    /// `None` for a flexible array.
    pub size: Option<u64>,
    /// For a bit field, its bits from `offset` on.
    pub bits: Option<Range<u64>>,
}

struct Flattening<'a> {
    types: &'a mut Types,
    fields: Vec<Field>,
    visits: usize,
}

impl Flattening<'_> {
    fn add_members(&mut self, record: TypeId, start: u64, prefix: &str, depth: usize) {
        for member in self.types.members(record).iter() {
            self.visits += 1;
            if self.visits > MAX_FIELDS || depth > MAX_DEPTH {
                return;
            }
            let path = match &member.name {
                Some(name) if prefix.is_empty() => name.to_string(),
                Some(name) => format!("{prefix}.{name}"),
                None => prefix.into(),
            };
            let (kind, offset) = (
                self.types.get(member.kind),
                start.saturating_add(member.offset),
            );
            if kind.shape == Shape::Record {
                self.add_members(member.kind, offset, &path, depth + 1);
            } else if member.name.is_some() {
                self.fields.push(Field {
                    member: Some((path, self.types.name(member.kind))),
                    offset,
                    size: (member.bits.as_ref().map(|bits| bits.end.div_ceil(8))).or(kind.size),
                    bits: member.bits.clone(),
                });
            }
        }
    }
}

/// Empty for a type that is no struct, class or union.
pub(super) fn fields(types: &mut Types, kind: TypeId) -> Vec<Field> {
    let (Shape::Record, Some(size)) = (types.get(kind).shape, types.get(kind).size) else {
        return Vec::new();
    };
    let mut flattening = Flattening {
        types,
        fields: Vec::new(),
        visits: 0,
    };
    flattening.add_members(kind, 0, "", 0);
    let mut members = flattening.fields;
    members.sort_by_key(|field| field.offset);
    let hole = |bytes: Range<u64>| {
        (!bytes.is_empty() && flattening.visits <= MAX_FIELDS).then(|| Field {
            member: None,
            offset: bytes.start,
            size: Some(bytes.end - bytes.start),
            bits: None,
        })
    };
    let (mut fields, mut covered) = (Vec::new(), 0);
    for member in members {
        fields.extend(hole(covered..member.offset));
        covered = covered.max(
            member
                .offset
                .saturating_add(member.size.unwrap_or(u64::MAX)),
        );
        fields.push(member);
    }
    fields.extend(hole(covered..size));
    fields
}
