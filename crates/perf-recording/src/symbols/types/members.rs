//! From a distance into an object to the member that lies there.

use std::sync::Arc;

use super::values::gcd;
use crate::symbols::dwarf::{
    entries::MAX_DEPTH,
    types::{Member, Shape, TypeId, Types, VARIANT_TAG},
};

/// Bounds the search through unions inside unions.
const MAX_VISITS: usize = 4096;
/// With more members that fit, only the part of the path that they share is given.
const MAX_ALTERNATIVES: usize = 4;

/// How many elements into an array that is a variable an index may start, as in an unrolled loop.
const MAX_FOLDED: u64 = 7;

/// An access at `offset`, plus an unknown multiple of `stride`.
#[derive(Debug, Clone, Copy)]
pub struct Spot {
    pub offset: i64,
    pub stride: u64,
    pub size: u64,
}

#[derive(Clone, PartialEq)]
enum PathStep {
    Member(Arc<str>),
    /// `None` where it varies.
    Index(Option<u64>),
}

struct Path {
    steps: Vec<PathStep>,
    /// Whether the access is to all of the value at its end, and to no more.
    is_whole: bool,
    /// What that value points at, if it is a pointer.
    pointee: Option<Option<TypeId>>,
}

/// What an access touches.
pub struct Touch {
    /// The outermost type that is no array.
    pub kind: TypeId,
    /// `None` if it depends on an index.
    pub offset: Option<u64>,
    /// The indexes that lead to `kind`.
    indexes: Vec<PathStep>,
    /// Several where members overlap, and none in padding.
    paths: Vec<Path>,
}

/// Where the member starts that goes on past the record's size, as in `char name[]`.
fn flexible_tail(types: &mut Types, record: TypeId) -> Option<u64> {
    let (mut kind, mut offset) = (record, 0u64);
    for _ in 0..MAX_DEPTH {
        match types.get(kind).shape {
            Shape::Array(_, None | Some(0 | 1)) => return Some(offset),
            Shape::Record => {
                let members = types.members(kind);
                let last = members.iter().max_by_key(|member| member.offset)?;
                (kind, offset) = (last.kind, offset.checked_add(last.offset)?);
            }
            _ => break,
        }
    }
    None
}

/// Through a pointer to `kind`, which may be one of an array.
pub fn through_pointer(types: &mut Types, kind: TypeId, spot: Spot) -> Option<Touch> {
    let (shape, size) = (types.get(kind).shape, types.get(kind).size.unwrap_or(0));
    let offset = u64::try_from(spot.offset).ok();
    let is_inside = offset.is_some_and(|offset| offset < size);
    if flexible_tail(types, kind).is_some_and(|tail| Some(tail) <= offset) {
        return in_object(types, kind, spot);
    }
    let in_element = Spot {
        offset: spot.offset.checked_rem_euclid(size.try_into().ok()?)?,
        stride: 0,
        ..spot
    };
    let steps_by_elements = spot.stride.is_multiple_of(size);
    match shape {
        // A pointer to bytes is how programs point at anything.
        Shape::Scalar if size == 1 && spot.size != 1 => None,
        Shape::Scalar | Shape::Pointer(_) if steps_by_elements && in_element.offset == 0 => {
            in_object(types, kind, in_element)
        }
        Shape::Record | Shape::Array(..) if steps_by_elements && is_inside => {
            in_object(types, kind, in_element)
        }
        _ if is_inside => in_object(types, kind, spot),
        _ => None,
    }
}

/// In one object of this type.
pub fn in_object(types: &mut Types, kind: TypeId, spot: Spot) -> Option<Touch> {
    let mut search = Search {
        types,
        size: spot.size,
        steps: Vec::new(),
        found: Vec::new(),
        visits: 0,
        has_met_doubt: false,
        next: Next::Unknown,
    };
    find(&mut search, kind, spot).or_else(|| {
        // The first element of `array[i - 1]` would lie just before the array.
        (spot.stride == spot.size && !search.has_met_doubt).then_some(())?;
        let offset = spot.offset.checked_add_unsigned(spot.stride)?;
        find(&mut search, kind, Spot { offset, ..spot }).filter(Touch::is_whole)
    })
}

fn find(search: &mut Search, kind: TypeId, spot: Spot) -> Option<Touch> {
    search.steps.clear();
    search.next = Next::Unknown;
    let (mut kind, mut offset, mut stride) = (kind, u64::try_from(spot.offset).ok()?, spot.stride);
    while let Shape::Array(element, length) = search.types.get(kind).shape {
        (offset, stride) = search.enter_array(element, length, offset, stride)?;
        kind = element;
    }
    let indexes = std::mem::take(&mut search.steps);
    search.next = Next::Other;
    search.visit(kind, offset, stride, None, 0);
    let mut paths = std::mem::take(&mut search.found);
    if search.visits > MAX_VISITS || (paths.is_empty() && stride != 0) {
        return None;
    }
    prefer(&mut paths, |path| path.is_whole);
    // Where the tag of a Rust enum hides in a member's unused values, it is that member.
    let tag = PathStep::Member(VARIANT_TAG.into());
    prefer(&mut paths, |path| path.steps.last() != Some(&tag));
    if paths.iter().all(|path| path.steps.last() == Some(&tag)) {
        paths.truncate(1);
    }
    Some(Touch {
        kind,
        offset: (stride == 0).then_some(offset),
        indexes,
        paths,
    })
}

fn prefer(paths: &mut Vec<Path>, is_better: impl Fn(&Path) -> bool) {
    if paths.iter().any(&is_better) {
        paths.retain(is_better);
    }
}

/// What lies after the part of an object that is being searched.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    /// Another variable.
    Unknown,
    /// An array that the stride fits too.
    FittingArray,
    Other,
}

/// Whether an array that `stride` steps through lies in this type, at most `depth` levels down.
fn has_fitting_array(types: &mut Types, kind: TypeId, stride: u64, depth: usize) -> bool {
    match types.get(kind).shape {
        Shape::Array(element, _) => {
            (types.get(element).size).is_some_and(|size| stride == size)
                || (depth > 0 && has_fitting_array(types, element, stride, depth - 1))
        }
        Shape::Record if depth > 0 => (types.members(kind).iter())
            .any(|member| has_fitting_array(types, member.kind, stride, depth - 1)),
        _ => false,
    }
}

struct Search<'a> {
    types: &'a mut Types,
    size: u64,
    steps: Vec<PathStep>,
    found: Vec<Path>,
    visits: usize,
    /// Whether an index fitted an array, but might be for the next.
    has_met_doubt: bool,
    next: Next,
}

impl Search<'_> {
    /// Adds the index, and gives the offset and the stride that are left inside the element.
    fn enter_array(
        &mut self,
        element: TypeId,
        length: Option<u64>,
        offset: u64,
        stride: u64,
    ) -> Option<(u64, u64)> {
        let size = self.types.get(element).size?;
        let index = offset.checked_div(size)?;
        let left = if stride.is_multiple_of(size) {
            0
        } else {
            gcd(stride, size)
        };
        // Compilers fold the constant of `next[i - 3]` into the offset, which then lies in whatever comes before `next`.
        let is_doubtful = match self.next {
            Next::Unknown => {
                index > MAX_FOLDED || length.is_some_and(|it| it > 1 && index >= it.div_ceil(2))
            }
            Next::FittingArray => index > 0,
            Next::Other => false,
        };
        if stride != 0 && left == 0 && is_doubtful {
            self.has_met_doubt = true;
            return None;
        }
        (self.steps).push(PathStep::Index((stride == 0).then_some(index)));
        Some((offset % size, left))
    }

    /// `elements` is what the pointer inside a Rust container really points at, if DWARF is wrong about that.
    fn visit(
        &mut self,
        kind: TypeId,
        offset: u64,
        stride: u64,
        elements: Option<Option<TypeId>>,
        depth: usize,
    ) {
        self.visits += 1;
        if self.visits > MAX_VISITS || depth > MAX_DEPTH {
            return;
        }
        let (own, length) = (self.types.get(kind), self.steps.len());
        let pointee = match own.shape {
            Shape::Record => return self.visit_members(kind, offset, stride, elements, depth),
            Shape::Array(element, count) => {
                if let Some((offset, stride)) = self.enter_array(element, count, offset, stride) {
                    self.visit(element, offset, stride, None, depth + 1);
                }
                return self.steps.truncate(length);
            }
            _ if stride != 0 => return,
            Shape::Pointer(target) => Some(elements.unwrap_or_else(|| self.types.of(target?))),
            Shape::Scalar => None,
        };
        self.found.push(Path {
            steps: self.steps.clone(),
            is_whole: offset == 0 && own.size == Some(self.size),
            pointee,
        });
    }

    fn visit_members(
        &mut self,
        record: TypeId,
        offset: u64,
        stride: u64,
        elements: Option<Option<TypeId>>,
        depth: usize,
    ) {
        let (members, length) = (self.types.members(record), self.steps.len());
        let elements = elements.or_else(|| self.types.true_pointee(record));
        let last_offset = members.iter().map(|member| member.offset).max();
        let found_before = self.found.len();
        for member in members.iter().filter(|member| member.bits.is_none()) {
            let Some(within) = offset.checked_sub(member.offset) else {
                continue;
            };
            let is_open_ended = |types| {
                Some(member.offset) == last_offset && flexible_tail(types, member.kind).is_some()
            };
            if Some(within) < self.types.get(member.kind).size || is_open_ended(self.types) {
                self.steps.extend(member.name.clone().map(PathStep::Member));
                let mut later = members
                    .iter()
                    .filter(|other| stride != 0 && other.offset > member.offset);
                let outer = self.next;
                if later.any(|other| has_fitting_array(self.types, other.kind, stride, 2)) {
                    self.next = Next::FittingArray;
                }
                self.visit(member.kind, within, stride, elements, depth + 1);
                self.next = outer;
                self.steps.truncate(length);
            }
        }
        if self.found.len() == found_before && stride == 0 {
            let touched = offset..offset.saturating_add(self.size);
            let is_touched = |member: &&Member| {
                let bytes = member.bits.as_ref().map_or(0, |bits| bits.end.div_ceil(8));
                bytes > 0
                    && member.offset < touched.end
                    && touched.start < member.offset.saturating_add(bytes)
            };
            for name in members.iter().filter(is_touched).flat_map(|it| &it.name) {
                self.found.push(Path {
                    steps: [&self.steps[..], &[PathStep::Member(Arc::clone(name))]].concat(),
                    is_whole: false,
                    pointee: None,
                });
            }
        }
    }
}

fn spelled(steps: &[PathStep]) -> String {
    let step = |step: &PathStep| match step {
        PathStep::Member(name) => format!(".{name}"),
        PathStep::Index(Some(index)) => format!("[{index}]"),
        PathStep::Index(None) => "[]".into(),
    };
    steps.iter().map(step).collect()
}

fn shared_start<'a>(paths: &[&'a [PathStep]]) -> &'a [PathStep] {
    let first = paths.first().copied().unwrap_or_default();
    let shared = |other: &&[PathStep]| first.iter().zip(*other).take_while(|(a, b)| a == b).count();
    &first[..paths.iter().map(shared).min().unwrap_or(0)]
}

/// `a.b`, or `a.b|a.c` where several members fit.
fn alternatives(mut paths: Vec<&[PathStep]>) -> Option<String> {
    paths.dedup();
    if paths.len() > MAX_ALTERNATIVES {
        paths = vec![shared_start(&paths)];
    }
    let name = |path: &&[PathStep]| Some(spelled(path).strip_prefix('.')?.to_owned());
    let names: Vec<_> = paths.iter().map(name).collect::<Option<_>>()?;
    (!names.is_empty()).then(|| names.join("|"))
}

impl Touch {
    fn is_whole(&self) -> bool {
        self.paths.iter().any(|path| path.is_whole)
    }

    /// The path to the member, up to the first array.
    pub fn member(&self) -> Option<String> {
        let is_index = |step: &PathStep| matches!(step, PathStep::Index(_));
        let paths = self
            .paths
            .iter()
            .flat_map(|path| path.steps.split(is_index).next());
        alternatives(paths.collect())
    }

    /// The path through arrays too.
    pub fn path(&self) -> Option<String> {
        alternatives(self.paths.iter().map(|path| &path.steps[..]).collect())
    }

    /// What follows the object's name in C, as far as there is one answer.
    pub fn suffix(&self) -> String {
        let paths: Vec<_> = self.paths.iter().map(|path| &path.steps[..]).collect();
        spelled(&self.indexes) + &spelled(shared_start(&paths))
    }

    /// What the word that was read points at.
    pub fn pointee(&self, types: &Types) -> Option<TypeId> {
        let whole = self.paths.iter().filter(|path| path.is_whole);
        let mut pointees = whole.filter_map(|path| path.pointee);
        let first = pointees.next()??;
        let identity = |kind| types.get(kind).identity;
        (pointees.all(|other| other.map(identity) == Some(identity(first)))).then_some(first)
    }
}

/// What the word at `offset` in an object of this type points at.
pub fn pointee_at(types: &mut Types, kind: TypeId, offset: u64) -> Option<TypeId> {
    if let Shape::Pointer(target) = types.get(kind).shape {
        return types.of(target.filter(|_| offset == 0)?);
    }
    let spot = Spot {
        offset: offset.try_into().ok()?,
        stride: 0,
        size: 8,
    };
    in_object(types, kind, spot)?.pointee(types)
}
