//! Which compilation unit holds an address, so that a lookup reads one unit and not a library's thousands.

use std::ops::Range;

use foldhash::HashSet;
use gimli::{AttributeSpecification, DebugInfoOffset, Dwarf, Section as _, UnitHeader, UnitType};

use super::sections::Section;

struct UnitRange {
    addresses: Range<u64>,
    unit: DebugInfoOffset,
    /// The greatest end of this span and those before it.
    reach: u64,
}

/// The code of each unit, by address.
pub struct Units(Vec<UnitRange>);

impl Units {
    pub fn index(dwarf: &Dwarf<Section>) -> Self {
        let mut spans = Vec::new();
        let mut sets = dwarf.debug_aranges.headers();
        while let Ok(Some(set)) = sets.next() {
            let mut entries = set.entries();
            // The iterator ends after an error that it cannot skip.
            let entries = std::iter::from_fn(|| entries.next().transpose()).flatten();
            spans.extend(entries.map(|entry| (entry.range(), set.debug_info_offset())));
        }
        // Clang lists no unit in .debug_aranges.
        let listed: HashSet<_> = spans.iter().map(|span| span.1).collect();
        let mut headers = dwarf.units();
        while let Ok(Some(header)) = headers.next() {
            let has_code = matches!(
                header.type_(),
                UnitType::Compilation | UnitType::Skeleton(_)
            );
            if let Some(unit) = header
                .debug_info_offset()
                .filter(|unit| has_code && !listed.contains(unit))
            {
                spans.extend(
                    declared_ranges(dwarf, header)
                        .into_iter()
                        .flatten()
                        .map(|range| (range, unit)),
                );
            }
        }
        // A linker leaves the functions that it discarded at address 0.
        spans.retain(|(range, _)| 0 < range.begin && range.begin < range.end);
        spans.sort_unstable();
        let mut reach = 0;
        let span = |(range, unit): (gimli::Range, _)| {
            reach = range.end.max(reach);
            UnitRange {
                addresses: range.begin..range.end,
                unit,
                reach,
            }
        };
        Self(spans.into_iter().map(span).collect())
    }

    /// The units that claim `address`, in their order in the file. Merged functions have several.
    pub fn at(&self, address: u64) -> Vec<DebugInfoOffset> {
        let before = &self.0[..self
            .0
            .partition_point(|span| span.addresses.start <= address)];
        let near = before.iter().rev().take_while(|span| address < span.reach);
        let mut units: Vec<_> = near
            .filter(|span| address < span.addresses.end)
            .map(|span| span.unit)
            .collect();
        units.sort_unstable();
        units
    }
}

/// The unit's own word on its code, or failing that its line table's.
fn declared_ranges(
    dwarf: &Dwarf<Section>,
    header: UnitHeader<Section>,
) -> Option<Vec<gimli::Range>> {
    let unit = dwarf.unit(header).ok()?;
    let mut ranges = dwarf.unit_ranges(&unit).ok()?;
    let ranges: Vec<_> = std::iter::from_fn(|| ranges.next().ok()?).collect();
    if !ranges.is_empty() {
        return Some(ranges);
    }
    let (_, sequences) = unit.line_program?.sequences().ok()?;
    Some(
        sequences
            .iter()
            .map(|lines| gimli::Range {
                begin: lines.start,
                end: lines.end,
            })
            .collect(),
    )
}

fn leads_elsewhere(attribute: &AttributeSpecification) -> bool {
    use gimli::constants::*;
    [DW_AT_abstract_origin, DW_AT_specification].contains(&attribute.name())
        && ![
            DW_FORM_ref4,
            DW_FORM_ref1,
            DW_FORM_ref2,
            DW_FORM_ref8,
            DW_FORM_ref_udata,
        ]
        .contains(&attribute.form())
}

/// The debug information as if it had this unit only. `None` if the unit takes names from others,
/// as it does after link-time optimization or `dwz`.
pub fn alone(mut dwarf: Dwarf<Section>, unit: DebugInfoOffset) -> Option<Dwarf<Section>> {
    let header = dwarf.unit_header(unit).ok()?;
    let abbreviations = dwarf.abbreviations(&header).ok()?;
    let mut entries = header.entries_raw(&abbreviations, None).ok()?;
    while !entries.is_empty() {
        let attributes = entries
            .read_abbreviation()
            .ok()?
            .map_or(&[][..], gimli::Abbreviation::attributes);
        if attributes.iter().any(leads_elsewhere) {
            return None;
        }
        entries.skip_attributes(attributes).ok()?;
    }
    let info = dwarf.debug_info.reader().clone();
    dwarf.debug_aranges = info.range(0..0).into();
    dwarf.debug_info = info
        .range(unit.0..unit.0 + header.length_including_self())
        .into();
    Some(dwarf)
}
