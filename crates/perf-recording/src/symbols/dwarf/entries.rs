//! The entries of a binary's DWARF, wherever they lie: in its own units, in split ones, or in a file shared by `dwz`.

use std::{
    ops::Range,
    sync::{Arc, Mutex},
};

use addr2line::SplitDwarfLoad;
use foldhash::HashMap;
use gimli::{
    AttributeValue, DebugInfoOffset, DebugTypeSignature, DebuggingInformationEntry, DwAt, DwTag,
    Dwarf, Unit, UnitHeader, UnitOffset, UnitType,
};

use super::{sections::Section, split::SplitFiles};
use crate::locks::locked;

/// Bounds each walk along references, which a damaged file can make circular.
pub const MAX_DEPTH: usize = 64;

pub type UnitId = usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct EntryId {
    pub unit: UnitId,
    pub offset: UnitOffset,
}

pub struct OpenUnit {
    pub id: UnitId,
    pub dwarf: Arc<Dwarf<Section>>,
    pub unit: Unit<Section>,
}

struct ListedUnit {
    file: usize,
    header: UnitHeader<Section>,
    /// The outer `None` is for a unit that was never asked for. A skeleton stands for its split unit.
    open: Option<Option<Arc<OpenUnit>>>,
}

#[derive(Default)]
struct Directory {
    /// Each with its units in `.debug_info`. The binary's own comes first, and then any that it shares.
    files: Vec<(Arc<Dwarf<Section>>, Range<UnitId>)>,
    units: Vec<ListedUnit>,
    /// The types that have units of their own.
    signatures: HashMap<DebugTypeSignature, EntryId>,
}

/// Units are opened as they are needed, since a large program has thousands.
pub struct Entries {
    directory: Mutex<Directory>,
    split: Arc<SplitFiles>,
}

impl Directory {
    fn add_file(&mut self, dwarf: Arc<Dwarf<Section>>) -> Range<UnitId> {
        let (first, mut headers) = (self.units.len(), dwarf.units());
        while let Ok(Some(header)) = headers.next() {
            self.add_unit(header);
        }
        let (units, mut headers) = (first..self.units.len(), dwarf.type_units());
        while let Ok(Some(header)) = headers.next() {
            self.add_unit(header);
        }
        self.files.push((dwarf, units.clone()));
        units
    }

    fn add_unit(&mut self, header: UnitHeader<Section>) {
        if let UnitType::Type {
            type_signature,
            type_offset: offset,
        }
        | UnitType::SplitType {
            type_signature,
            type_offset: offset,
        } = header.type_()
        {
            let unit = self.units.len();
            self.signatures
                .insert(type_signature, EntryId { unit, offset });
        }
        self.units.push(ListedUnit {
            file: self.files.len(),
            header,
            open: None,
        });
    }

    /// The unit of a file that holds this offset into its `.debug_info`.
    fn unit_around(&self, file: usize, offset: DebugInfoOffset) -> Option<UnitId> {
        let units = self.files.get(file)?.1.clone();
        let starts_before = |unit: &ListedUnit| unit.header.debug_info_offset() <= Some(offset);
        let before = self.units[units.clone()].partition_point(starts_before);
        Some(units.start + before.checked_sub(1)?)
    }

    fn entry_at(&self, file: usize, offset: DebugInfoOffset) -> Option<EntryId> {
        let unit = self.unit_around(file, offset)?;
        let offset = offset.to_unit_offset(&self.units[unit].header)?;
        Some(EntryId { unit, offset })
    }

    fn parse(&self, id: UnitId) -> Option<OpenUnit> {
        let listed = &self.units[id];
        let dwarf = Arc::clone(&self.files[listed.file].0);
        let unit = dwarf.unit(listed.header.clone()).ok()?;
        Some(OpenUnit { id, dwarf, unit })
    }

    fn split_unit(&mut self, skeleton: &OpenUnit, split: &SplitFiles) -> Option<Arc<OpenUnit>> {
        let OpenUnit { dwarf, unit, .. } = skeleton;
        let (dwo_id, name) = (unit.dwo_id?, unit.dwo_name().ok()?);
        let file = split.find(&SplitDwarfLoad {
            dwo_id,
            comp_dir: unit.comp_dir.clone(),
            path: name.and_then(|name| dwarf.attr_string(unit, name).ok()),
            parent: Arc::clone(dwarf),
        })?;
        let mut inner = self
            .add_file(file)
            .filter_map(|id| self.parse(id))
            .find(|inner| inner.unit.dwo_id == Some(dwo_id))?;
        inner.unit.copy_relocated_attributes(unit);
        let inner = Arc::new(inner);
        self.units[inner.id].open = Some(Some(Arc::clone(&inner)));
        Some(inner)
    }
}

impl Entries {
    pub fn new(dwarf: Arc<Dwarf<Section>>, split: Arc<SplitFiles>) -> Self {
        let (mut directory, shared) = (Directory::default(), dwarf.sup.clone());
        for file in [dwarf].into_iter().chain(shared) {
            directory.add_file(file);
        }
        Self {
            directory: directory.into(),
            split,
        }
    }

    pub fn unit(&self, id: UnitId) -> Option<Arc<OpenUnit>> {
        let mut directory = locked(&self.directory);
        let listed = directory.units.get(id)?;
        if let Some(known) = &listed.open {
            return known.clone();
        }
        let may_be_skeleton = listed.file == 0;
        let open = directory.parse(id).map(|unit| {
            let split = may_be_skeleton.then(|| directory.split_unit(&unit, &self.split));
            split.flatten().unwrap_or_else(|| unit.into())
        });
        directory.units[id].open = Some(open.clone());
        open
    }

    /// The binary's own unit that starts at this offset.
    pub fn unit_at(&self, offset: DebugInfoOffset) -> Option<Arc<OpenUnit>> {
        let id = locked(&self.directory).unit_around(0, offset)?;
        self.unit(id)
    }

    /// Every unit once. Opening one can bring more to light.
    pub fn units(&self) -> impl Iterator<Item = Arc<OpenUnit>> {
        (0..)
            .take_while(|&id| id < locked(&self.directory).units.len())
            .filter_map(|id| self.unit(id).filter(|unit| unit.id == id))
    }

    pub fn get(&self, id: EntryId) -> Option<DebugEntry<'_>> {
        let unit = self.unit(id.unit)?;
        let raw = unit.unit.entry(id.offset).ok()?;
        Some(DebugEntry {
            entries: self,
            unit,
            raw,
        })
    }
}

/// An entry, with the unit that it belongs to.
#[derive(Clone)]
pub struct DebugEntry<'a> {
    entries: &'a Entries,
    pub unit: Arc<OpenUnit>,
    pub raw: DebuggingInformationEntry<Section>,
}

impl DebugEntry<'_> {
    pub fn id(&self) -> EntryId {
        EntryId {
            unit: self.unit.id,
            offset: self.raw.offset(),
        }
    }

    pub fn tag(&self) -> DwTag {
        self.raw.tag()
    }

    pub fn has(&self, attribute: DwAt) -> bool {
        self.raw.attr(attribute).is_some()
    }

    pub fn number(&self, attribute: DwAt) -> Option<u64> {
        self.raw.attr_value(attribute)?.udata_value()
    }

    pub fn name(&self) -> Option<String> {
        let name = self.raw.attr_value(gimli::DW_AT_name)?;
        let name = self.unit.dwarf.attr_string(&self.unit.unit, name).ok()?;
        Some(String::from_utf8_lossy(&name).into_owned())
    }

    pub fn reference(&self, attribute: DwAt) -> Option<EntryId> {
        let (directory, unit) = (locked(&self.entries.directory), self.unit.id);
        match self.raw.attr_value(attribute)? {
            AttributeValue::UnitRef(offset) => Some(EntryId { unit, offset }),
            AttributeValue::DebugInfoRef(offset) => {
                directory.entry_at(directory.units[unit].file, offset)
            }
            AttributeValue::DebugInfoRefSup(offset) => {
                directory.files[0].0.sup.as_ref()?;
                directory.entry_at(1, offset)
            }
            AttributeValue::DebugTypesRef(signature) => {
                directory.signatures.get(&signature).copied()
            }
            _ => None,
        }
    }

    pub fn follow(&self, attribute: DwAt) -> Option<Self> {
        self.entries.get(self.reference(attribute)?)
    }

    /// Itself, and the entries from which an inlined copy or a definition takes its name and type.
    pub fn with_origins(self) -> impl Iterator<Item = Self> {
        let origin = |entry: &Self| {
            let abstract_origin = entry.follow(gimli::DW_AT_abstract_origin);
            abstract_origin.or_else(|| entry.follow(gimli::DW_AT_specification))
        };
        std::iter::successors(Some(self), origin).take(MAX_DEPTH)
    }

    /// The type of a variable, or of what a function returns.
    pub fn declared_type(self) -> Option<EntryId> {
        self.with_origins()
            .find_map(|entry| entry.reference(gimli::DW_AT_type))
    }

    /// Another entry of the same unit.
    pub fn beside(&self, raw: &DebuggingInformationEntry<Section>) -> Self {
        Self {
            entries: self.entries,
            unit: Arc::clone(&self.unit),
            raw: raw.clone(),
        }
    }

    pub fn children(&self) -> Vec<Self> {
        let mut children = Vec::new();
        if let Ok(mut tree) = self.unit.unit.entries_tree(Some(self.raw.offset()))
            && let Ok(root) = tree.root()
        {
            let mut cursor = root.children();
            while let Ok(Some(child)) = cursor.next() {
                children.push(self.beside(child.entry()));
            }
        }
        children
    }

    /// The code of a function or a scope.
    pub fn code_ranges(&self) -> Vec<Range<u64>> {
        let Ok(mut ranges) = self.unit.dwarf.die_ranges(&self.unit.unit, &self.raw) else {
            return Vec::new();
        };
        std::iter::from_fn(|| ranges.next().ok()?)
            .map(|range| range.begin..range.end)
            .collect()
    }
}

impl OpenUnit {
    pub fn language(&self) -> Option<gimli::DwLang> {
        let root = self.unit.entry(self.unit.header.root_offset()).ok()?;
        match root.attr_value(gimli::DW_AT_language)? {
            AttributeValue::Language(language) => Some(language),
            _ => None,
        }
    }
}
