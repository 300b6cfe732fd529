//! Names the member of a static object from DWARF, as in `stats.per_cpu[3].hits`.

use std::{fmt::Write, sync::Arc};

use addr2line::SplitDwarfLoad;
use foldhash::HashMap;
use gimli::{
    AttributeValue, DebugInfoOffset, DebugTypeSignature, DebuggingInformationEntry, DwAt, Dwarf,
    Operation, Unit, UnitOffset, UnitType,
};

use super::debug_info::Section;

/// Bounds the walk through types, which a damaged file can make circular.
const MAX_DEPTH: usize = 64;

#[derive(Default)]
pub struct Variables {
    units: Vec<(Arc<Dwarf<Section>>, Unit<Section>)>,
    /// Address, unit and entry of each variable with a fixed address, by address.
    variables: Vec<(u64, usize, UnitOffset)>,
    /// Unit and entry of each type that has a unit of its own.
    types: HashMap<DebugTypeSignature, (usize, UnitOffset)>,
}

/// An entry, with the unit that it belongs to.
#[derive(Clone)]
struct DebugEntry<'a> {
    index: &'a Variables,
    unit: usize,
    entry: DebuggingInformationEntry<Section>,
}

impl Variables {
    pub fn index(
        dwarf: &Arc<Dwarf<Section>>,
        find_split: impl Fn(&SplitDwarfLoad<Section>) -> Option<Arc<Dwarf<Section>>>,
    ) -> Self {
        let mut index = Self::default();
        for unit in units_of(dwarf) {
            let split = unit.dwo_id.and_then(|dwo_id| {
                let path = unit
                    .dwo_name()
                    .ok()?
                    .and_then(|name| dwarf.attr_string(&unit, name).ok());
                let comp_dir = unit.comp_dir.clone();
                find_split(&SplitDwarfLoad {
                    dwo_id,
                    comp_dir,
                    path,
                    parent: Arc::clone(dwarf),
                })
            });
            let Some(split) = split else {
                index.add(dwarf, unit);
                continue;
            };
            for mut inner in units_of(&split)
                .filter(|inner| inner.dwo_id.is_none() || inner.dwo_id == unit.dwo_id)
            {
                inner.copy_relocated_attributes(&unit);
                index.add(&split, inner);
            }
        }
        if let Some(shared) = &dwarf.sup {
            units_of(shared).for_each(|unit| index.add(shared, unit));
        }
        index.variables.sort_by_key(|variable| variable.0);
        index
    }

    fn add(&mut self, dwarf: &Arc<Dwarf<Section>>, unit: Unit<Section>) {
        let number = self.units.len();
        if let UnitType::Type {
            type_signature,
            type_offset,
        }
        | UnitType::SplitType {
            type_signature,
            type_offset,
        } = unit.header.type_()
        {
            self.types.insert(type_signature, (number, type_offset));
        }
        let mut entries = unit.entries();
        while let Ok(Some(entry)) = entries.next_dfs() {
            if let Some(address) = static_address(dwarf, &unit, entry) {
                self.variables.push((address, number, entry.offset()));
            }
        }
        self.units.push((Arc::clone(dwarf), unit));
    }

    fn node_in(
        &self,
        file: &Arc<Dwarf<Section>>,
        offset: DebugInfoOffset,
    ) -> Option<DebugEntry<'_>> {
        let mut units = self
            .units
            .iter()
            .enumerate()
            .filter(|(_, (dwarf, _))| Arc::ptr_eq(dwarf, file));
        units
            .find_map(|(number, (_, unit))| self.node(number, offset.to_unit_offset(&unit.header)?))
    }

    fn node(&self, unit: usize, offset: UnitOffset) -> Option<DebugEntry<'_>> {
        Some(DebugEntry {
            index: self,
            unit,
            entry: self.units[unit].1.entry(offset).ok()?,
        })
    }

    pub fn field_at(&self, address: u64) -> Option<String> {
        let &(start, unit, offset) = self.variables[..self
            .variables
            .partition_point(|variable| variable.0 <= address)]
            .last()?;
        let definition = self.node(unit, offset)?;
        let declaration = definition
            .follow(gimli::DW_AT_specification)
            .or(definition.follow(gimli::DW_AT_abstract_origin));
        let mut path = definition.name().or_else(|| declaration.as_ref()?.name())?;
        let mut kind = definition
            .bare_type()
            .or_else(|| declaration?.bare_type())?;
        let mut offset = address - start;
        kind.size(0).filter(|&size| offset < size)?;
        for _ in 0..MAX_DEPTH {
            let Some(inner) = kind.descend(&mut offset, &mut path) else {
                break;
            };
            kind = inner;
        }
        Some(path)
    }
}

fn units_of(dwarf: &Dwarf<Section>) -> impl Iterator<Item = Unit<Section>> {
    let (mut headers, mut type_headers) = (dwarf.units(), dwarf.type_units());
    let headers = std::iter::from_fn(move || {
        headers
            .next()
            .ok()
            .flatten()
            .or_else(|| type_headers.next().ok()?)
    });
    headers.filter_map(|header| dwarf.unit(header).ok())
}

fn static_address(
    dwarf: &Dwarf<Section>,
    unit: &Unit<Section>,
    entry: &DebuggingInformationEntry<Section>,
) -> Option<u64> {
    (entry.tag() == gimli::DW_TAG_variable).then_some(())?;
    let mut operations = entry
        .attr_value(gimli::DW_AT_location)?
        .exprloc_value()?
        .operations(unit.encoding());
    let address = match operations.next().ok()?? {
        Operation::Address { address } => address,
        Operation::AddressIndex { index } => dwarf.address(unit, index).ok()?,
        _ => return None,
    };
    (address != 0 && operations.next().ok()?.is_none()).then_some(address)
}

impl DebugEntry<'_> {
    fn number(&self, attribute: DwAt) -> Option<u64> {
        self.entry.attr_value(attribute)?.udata_value()
    }

    fn name(&self) -> Option<String> {
        let (dwarf, unit) = &self.index.units[self.unit];
        let name = dwarf
            .attr_string(unit, self.entry.attr_value(gimli::DW_AT_name)?)
            .ok()?;
        Some(String::from_utf8_lossy(&name).into_owned())
    }

    fn follow(&self, attribute: DwAt) -> Option<Self> {
        let (index, file) = (self.index, &self.index.units[self.unit].0);
        match self.entry.attr_value(attribute)? {
            AttributeValue::UnitRef(offset) => index.node(self.unit, offset),
            AttributeValue::DebugInfoRef(offset) => index.node_in(file, offset),
            AttributeValue::DebugInfoRefSup(offset) => index.node_in(file.sup.as_ref()?, offset),
            AttributeValue::DebugTypesRef(signature) => index
                .types
                .get(&signature)
                .and_then(|&(unit, offset)| index.node(unit, offset)),
            _ => None,
        }
    }

    /// Its type, without typedefs and qualifiers.
    fn bare_type(&self) -> Option<Self> {
        use gimli::{
            DW_TAG_atomic_type, DW_TAG_const_type, DW_TAG_restrict_type, DW_TAG_typedef,
            DW_TAG_volatile_type,
        };
        let wrappers = [
            DW_TAG_typedef,
            DW_TAG_const_type,
            DW_TAG_volatile_type,
            DW_TAG_atomic_type,
            DW_TAG_restrict_type,
        ];
        let chain = std::iter::successors(self.follow(gimli::DW_AT_type), |node| {
            node.follow(gimli::DW_AT_type)
        });
        let bare = chain
            .take(MAX_DEPTH)
            .find(|node| !wrappers.contains(&node.entry.tag()))?;
        bare.follow(gimli::DW_AT_signature).or(Some(bare))
    }

    fn children(&self) -> Vec<Self> {
        let mut children = Vec::new();
        if let Ok(mut tree) = self.index.units[self.unit]
            .1
            .entries_tree(Some(self.entry.offset()))
            && let Ok(root) = tree.root()
        {
            let mut cursor = root.children();
            while let Ok(Some(child)) = cursor.next() {
                children.push(Self {
                    entry: child.entry().clone(),
                    ..*self
                });
            }
        }
        children
    }

    fn dimensions(&self) -> Option<Vec<u64>> {
        let length = |range: &Self| {
            range
                .number(gimli::DW_AT_count)
                .or_else(|| range.number(gimli::DW_AT_upper_bound)?.checked_add(1))
        };
        self.children()
            .iter()
            .filter(|child| child.entry.tag() == gimli::DW_TAG_subrange_type)
            .map(length)
            .collect()
    }

    fn size(&self, depth: usize) -> Option<u64> {
        match self.entry.tag() {
            _ if depth > MAX_DEPTH => None,
            gimli::DW_TAG_array_type => self
                .dimensions()?
                .into_iter()
                .try_fold(self.bare_type()?.size(depth + 1)?, u64::checked_mul),
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type => {
                Some(self.index.units[self.unit].1.encoding().address_size.into())
            }
            _ => self.number(gimli::DW_AT_byte_size),
        }
    }

    /// Steps into the element or member at `offset`. Padding, unions and bit fields end the path,
    /// since no one member is the answer there.
    fn descend(&self, offset: &mut u64, path: &mut String) -> Option<Self> {
        if self.entry.tag() == gimli::DW_TAG_array_type {
            let mut stride = self.size(0)?;
            for length in self.dimensions()? {
                stride = stride.checked_div(length)?;
                write!(path, "[{}]", offset.checked_div(stride)?).ok()?;
                *offset %= stride;
            }
            return self.bare_type();
        }
        let mut members = self.children().into_iter().filter_map(|member| {
            matches!(
                member.entry.tag(),
                gimli::DW_TAG_member | gimli::DW_TAG_inheritance
            )
            .then_some(())?;
            let within = offset.checked_sub(member.number(gimli::DW_AT_data_member_location)?)?;
            let kind = member.bare_type()?;
            let is_empty_base =
                member.entry.tag() == gimli::DW_TAG_inheritance && kind.size(0) == Some(1);
            (within < kind.size(0)? && !is_empty_base).then(|| (member.name(), within, kind))
        });
        let (name, within, kind) = members.next().filter(|_| members.next().is_none())?;
        *offset = within;
        path.extend(name.map(|name| format!(".{name}")));
        Some(kind)
    }
}
