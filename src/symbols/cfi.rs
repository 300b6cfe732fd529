//! A binary's call frame information: for each address, where the caller's registers are.

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, Encoding, Expression, FrameDescriptionEntry,
    RegisterRule, RunTimeEndian, UnwindContext, UnwindSection, Vendor,
};

use super::{dwarf::Section, elf::Elf};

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
}

/// One section, and where each function's entry in it starts, by address.
struct Index<S> {
    section: S,
    bases: BaseAddresses,
    entries: Vec<(u64, usize)>,
}

impl<S: UnwindSection<Section>> Index<S> {
    fn new(section: S, bases: BaseAddresses) -> Self {
        let (mut entries, mut all) = (Vec::new(), section.entries(&bases));
        while let Ok(Some(entry)) = all.next() {
            let function = if let CieOrFde::Fde(partial) = entry {
                partial.parse(S::cie_from_offset).ok()
            } else {
                None
            };
            entries.extend(
                function
                    .filter(|function| function.len() > 0)
                    .map(|function| (function.initial_address(), function.offset())),
            );
        }
        entries.sort_unstable();
        Self { section, bases, entries }
    }

    fn function_at(&self, address: u64) -> Option<FrameDescriptionEntry<Section>> {
        let (_, offset) = *self.entries[..self.entries.partition_point(|entry| entry.0 <= address)].last()?;
        self.section
            .fde_from_offset(&self.bases, offset.into(), S::cie_from_offset)
            .ok()
            .filter(|function| function.contains(address))
    }

    fn rule_at(&self, address: u64) -> Option<Rule> {
        let (function, mut context) = (self.function_at(address)?, UnwindContext::new());
        let row = function.unwind_info_for_address(&self.section, &self.bases, &mut context, address).ok()?;
        let computed = |expression: &gimli::UnwindExpression<usize>| {
            expression.get(&self.section).map_or(Recipe::Lost, |expression| {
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
            CfaRule::RegisterAndOffset { register, offset } => Recipe::Sum(Some(register.0), *offset),
            CfaRule::Expression(expression) => computed(expression),
        };
        Some(Rule {
            frame_address,
            saved: saved.collect(),
            others: others.collect(),
            return_register: function.cie().return_address_register().0,
        })
    }
}

/// A program can have some of its functions in `.eh_frame` and the others in `.debug_frame`.
pub struct UnwindTables {
    eh_frame: Option<Index<EhFrame<Section>>>,
    debug_frame: Option<Index<DebugFrame<Section>>>,
}

impl UnwindTables {
    pub fn load(runtime: &Elf, debug: Option<&Elf>) -> Self {
        let vendor = if runtime.architecture == object::Architecture::Aarch64 {
            Vendor::AArch64
        } else {
            Vendor::Default
        };
        let eh_frame = runtime.section(".eh_frame").map(|(address, bytes)| {
            let mut section = EhFrame::from(Section::new(bytes, RunTimeEndian::Little));
            section.set_vendor(vendor);
            section.set_address_size(8);
            Index::new(section, BaseAddresses::default().set_eh_frame(address))
        });
        let debug_frame = debug.unwrap_or(runtime).section(".debug_frame").map(|(_, bytes)| {
            let mut section = DebugFrame::from(Section::new(bytes, RunTimeEndian::Little));
            section.set_vendor(vendor);
            section.set_address_size(8);
            Index::new(section, BaseAddresses::default())
        });
        Self { eh_frame, debug_frame }
    }

    pub fn rule_at(&self, address: u64) -> Option<Rule> {
        self.eh_frame
            .as_ref()
            .and_then(|index| index.rule_at(address))
            .or_else(|| self.debug_frame.as_ref()?.rule_at(address))
    }
}
