//! A binary's call frame information: for each address, where the caller's registers are.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, Encoding, Expression,
    FrameDescriptionEntry, RegisterRule, RunTimeEndian, UnwindContext, UnwindSection, Vendor,
};
use object::Architecture;

use super::sections::Section;
use crate::{
    format::bytes::Endian,
    symbols::{
        elf::{file::Elf, sectionless},
        files::blob::Blob,
    },
};

/// Where a value of the caller is, in terms of the callee's registers and its frame address.
pub enum Recipe {
    Lost,
    /// A register plus an offset. Without a register, the frame address.
    Sum(Option<u16>, i64),
    Computed(Box<Expression<Section>>, Encoding),
}

pub struct Rule {
    pub frame_address: Recipe,
    /// The registers on the stack, each with its offset from the frame address. Most rules have no others.
    pub saved: Vec<(u16, i64)>,
    /// The other registers that differ in the caller, and whether the recipe gives a place in memory or a value.
    pub others: Vec<(u16, Recipe, bool)>,
    pub return_register: u16,
    /// Whether it is known to hold at this very instruction.
    pub is_exact: bool,
}

impl Rule {
    /// For a frame of `size` bytes above the register `sp`, with the return address at this offset from its end.
    pub(crate) fn of_fixed_frame(
        sp: u16,
        size: i64,
        return_register: u16,
        place: Option<i64>,
    ) -> Self {
        let saved = place
            .map(|offset| (return_register, offset))
            .into_iter()
            .collect();
        Self {
            frame_address: Recipe::Sum(Some(sp), size),
            saved,
            others: Vec::new(),
            return_register,
            is_exact: true,
        }
    }

    /// Whether the function has no caller.
    pub fn is_outermost(&self) -> bool {
        self.others
            .iter()
            .any(|other| other.0 == self.return_register && matches!(other.1, Recipe::Lost))
    }

    pub fn has_saved_return_address(&self) -> bool {
        self.saved
            .iter()
            .any(|saved| saved.0 == self.return_register)
    }

    /// Whether the function has left the stack pointer, whose number this is, where its caller had it.
    pub fn is_frameless(&self, sp: u16) -> bool {
        matches!(self.frame_address, Recipe::Sum(Some(base), 0) if base == sp)
    }
}

/// One section, and where each function's entry in it starts, by address.
struct Index<S> {
    section: S,
    bases: BaseAddresses,
    entries: Vec<(u64, usize)>,
}

impl<S: UnwindSection<Section>> Index<S> {
    /// Without a `listed` index, it reads the whole section.
    fn new(section: S, bases: BaseAddresses, listed: Option<Vec<(u64, usize)>>) -> Self {
        let mut entries = listed.unwrap_or_else(|| {
            let mut all = section.entries(&bases);
            let function = |entry| match entry {
                CieOrFde::Fde(partial) => partial.parse(S::cie_from_offset).ok(),
                CieOrFde::Cie(_) => None,
            };
            std::iter::from_fn(|| all.next().ok()?)
                .filter_map(function)
                .filter(|function| function.len() > 0)
                .map(|function| (function.initial_address(), function.offset()))
                .collect()
        });
        entries.sort_unstable();
        Self {
            section,
            bases,
            entries,
        }
    }

    fn function_at(&self, address: u64) -> Option<FrameDescriptionEntry<Section>> {
        /// A linker's index also lists empty functions, which may start where another does.
        const MAX_EMPTY: usize = 16;
        let before = &self.entries[..self.entries.partition_point(|entry| entry.0 <= address)];
        let read = |&(_, offset): &(u64, usize)| {
            self.section
                .fde_from_offset(&self.bases, offset.into(), S::cie_from_offset)
                .ok()
        };
        let mut nearest = before.iter().rev().take(MAX_EMPTY).filter_map(read);
        nearest
            .find(|function| function.len() > 0)
            .filter(|function| function.contains(address))
    }

    fn rule_at(&self, address: u64) -> Option<Rule> {
        let (function, mut context) = (self.function_at(address)?, UnwindContext::new());
        let row = function
            .unwind_info_for_address(&self.section, &self.bases, &mut context, address)
            .ok()?;
        let computed = |expression: &gimli::UnwindExpression<usize>| {
            expression
                .get(&self.section)
                .map_or(Recipe::Lost, |expression| {
                    Recipe::Computed(expression.into(), function.cie().encoding())
                })
        };
        let saved = row.registers().filter_map(|(register, rule)| match rule {
            RegisterRule::Offset(offset) => Some((register.0, *offset)),
            _ => None,
        });
        let others = row.registers().filter_map(|(register, rule)| {
            let (recipe, is_in_memory) = match rule {
                RegisterRule::Undefined => (Recipe::Lost, false),
                RegisterRule::ValOffset(offset) => (Recipe::Sum(None, *offset), false),
                RegisterRule::Register(other) => (Recipe::Sum(Some(other.0), 0), false),
                RegisterRule::Expression(expression) => (computed(expression), true),
                RegisterRule::ValExpression(expression) => (computed(expression), false),
                _ => return None,
            };
            Some((register.0, recipe, is_in_memory))
        });
        let frame_address = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Recipe::Sum(Some(register.0), *offset)
            }
            CfaRule::Expression(expression) => computed(expression),
        };
        Some(Rule {
            frame_address,
            saved: saved.collect(),
            others: others.collect(),
            return_register: function.cie().return_address_register().0,
            is_exact: true,
        })
    }
}

/// The linker's index of the `.eh_frame` that lies at `addresses`, if there is one and it points only there.
fn listed_functions(
    elf: &Elf,
    addresses: Range<u64>,
    dialect: Dialect,
) -> Option<Vec<(u64, usize)>> {
    let start = sectionless::segment(elf, object::elf::PT_GNU_EH_FRAME)?.start;
    let bases = BaseAddresses::default().set_eh_frame_hdr(start);
    let header = EhFrameHdr::new(elf.bytes_at(start)?, dialect.endian);
    let header = header.parse(&bases, dialect.address_size).ok()?;
    let (table, mut functions) = (header.table()?, Vec::new());
    let mut listed = table.iter(&bases);
    while let Some((function, entry)) = listed.next().ok()? {
        let entry = entry
            .direct()
            .ok()
            .filter(|entry| addresses.contains(entry))?;
        functions.push((function.direct().ok()?, (entry - addresses.start) as usize));
    }
    Some(functions)
}

fn eh_frame(
    bytes: Blob,
    address: u64,
    dialect: Dialect,
    listed: Option<Vec<(u64, usize)>>,
) -> Index<EhFrame<Section>> {
    let mut section = EhFrame::from(Section::new(bytes, dialect.endian));
    section.set_vendor(dialect.vendor);
    section.set_address_size(dialect.address_size);
    Index::new(
        section,
        BaseAddresses::default().set_eh_frame(address),
        listed,
    )
}

#[derive(Clone, Copy)]
struct Dialect {
    endian: RunTimeEndian,
    vendor: Vendor,
    address_size: u8,
}

impl Dialect {
    fn new(architecture: Architecture, endian: Endian) -> Self {
        Self {
            endian: if endian == Endian::Big {
                RunTimeEndian::Big
            } else {
                RunTimeEndian::Little
            },
            vendor: if architecture == Architecture::Aarch64 {
                Vendor::AArch64
            } else {
                Vendor::Default
            },
            address_size: architecture.address_size().map_or(8, |size| size.bytes()),
        }
    }
}

/// A program can have some of its functions in `.eh_frame` and the others in `.debug_frame`.
pub struct UnwindTables {
    eh_frame: Option<Index<EhFrame<Section>>>,
    debug_frame: Option<Index<DebugFrame<Section>>>,
}

impl UnwindTables {
    pub fn load(runtime: &Elf, debug: Option<&Elf>) -> Self {
        let dialect = Dialect::new(runtime.architecture, runtime.endian);
        let by_segment = || {
            let address = sectionless::eh_frame_address(runtime)?;
            Some((address, runtime.bytes.share(runtime.bytes_at(address)?)))
        };
        let found = runtime.section(".eh_frame").or_else(by_segment);
        let debug_frame = debug
            .unwrap_or(runtime)
            .section(".debug_frame")
            .map(|(_, bytes)| {
                let mut section = DebugFrame::from(Section::new(bytes, dialect.endian));
                section.set_vendor(dialect.vendor);
                section.set_address_size(dialect.address_size);
                Index::new(section, BaseAddresses::default(), None)
            });
        Self {
            eh_frame: found.map(|(address, bytes)| {
                let addresses = address..address.saturating_add(bytes.len() as u64);
                eh_frame(
                    bytes,
                    address,
                    dialect,
                    listed_functions(runtime, addresses, dialect),
                )
            }),
            debug_frame,
        }
    }

    pub fn rule_at(&self, address: u64) -> Option<Rule> {
        self.eh_frame
            .as_ref()
            .and_then(|index| index.rule_at(address))
            .or_else(|| self.debug_frame.as_ref()?.rule_at(address))
    }

    pub fn starts_function(&self, address: u64) -> bool {
        let lists = [
            self.eh_frame.as_ref().map(|it| &it.entries),
            self.debug_frame.as_ref().map(|it| &it.entries),
        ];
        lists.into_iter().flatten().any(|entries| {
            entries
                .binary_search_by_key(&address, |entry| entry.0)
                .is_ok()
        })
    }
}

/// The `.eh_frame` of one generated function.
#[derive(Clone)]
pub struct FrameTable {
    bytes: Blob,
    dialect: Dialect,
}

impl FrameTable {
    pub fn new(bytes: &[u8], architecture: Architecture) -> Self {
        Self {
            bytes: bytes.to_vec().into(),
            dialect: Dialect::new(architecture, Endian::Little),
        }
    }

    /// Its addresses are written as if it followed the code.
    pub fn rule_in(&self, code: &Range<u64>, address: u64) -> Option<Rule> {
        let place = code
            .start
            .checked_add((code.end - code.start).checked_next_multiple_of(8)?)?;
        eh_frame(self.bytes.clone(), place, self.dialect, None).rule_at(address)
    }
}
