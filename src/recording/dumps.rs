//! Unwinding the stack dump of a sample. The step from each address is worked out once.

use foldhash::HashMap;

use super::{LocationId, Resolver, StackEnd, dso::DsoKind, resolver::Space};
use crate::{
    format::sample::{Field, Sample, context},
    symbols::unwind::{Cursor, Step, Stop},
};

/// A dump holds at most 64 KiB, and a frame takes at least 8 bytes of it.
const MAX_UNWOUND: usize = 8192;

/// The flag of each key tells a return address from an interrupted instruction.
#[derive(Default)]
pub(super) struct Steps {
    /// `None` where the binary was not found.
    all: Vec<Option<Step>>,
    by_address: HashMap<(Space, u64, bool), u32>,
    by_code: HashMap<(LocationId, bool), u32>,
}

impl Resolver<'_> {
    /// Appends the user frames to `words`. `None` for a sample without user registers, as a kernel thread's.
    pub(super) fn unwind(&mut self, sample: Sample, space: Space, words: &mut Vec<u64>) -> Option<StackEnd> {
        let registers = sample.registers(Field::UserRegisters)?;
        let machine = self.recording.metadata.features.machine();
        let Some(mut cursor) = Cursor::new(machine, registers, sample.user_stack().unwrap_or_default())
        else {
            return Some(StackEnd::OtherArchitecture);
        };
        for _ in 0..MAX_UNWOUND {
            let (pc, is_return) = (cursor.pc, cursor.is_return_address);
            let known = self.steps.by_address.get(&(space, pc, is_return)).copied();
            let Some(index) = known.or_else(|| self.add_step(space, pc, is_return)) else { break };
            let step = self.steps.all[index as usize].as_ref();
            if !is_return || matches!(step, Some(Step::ThroughSignal)) {
                words.push(context::USER);
            }
            words.push(pc);
            match step.map(|step| cursor.step(step)) {
                Some(Ok(())) => {}
                None => return Some(StackEnd::NoUnwindTables),
                Some(Err(Stop::Root)) => return Some(StackEnd::Complete),
                Some(Err(Stop::PastDump)) => return Some(StackEnd::DumpTooSmall),
                Some(Err(Stop::Failed)) => break,
            }
        }
        Some(StackEnd::UnwindFailed)
    }

    /// `None` for a return address outside any code.
    #[cold]
    fn add_step(&mut self, space: Space, pc: u64, is_return: bool) -> Option<u32> {
        let location = self.locate(space, pc.wrapping_sub(is_return.into()));
        if is_return && !self.map(location)?.is_executable {
            return None;
        }
        let code = self.first_copy(location);
        let index = self.steps.by_code.get(&(code, is_return)).copied().unwrap_or_else(|| {
            let (step, index) = (self.step_from(code, is_return), self.steps.all.len() as u32);
            self.steps.all.push(step);
            self.steps.by_code.insert((code, is_return), index);
            index
        });
        self.steps.by_address.insert((space, pc, is_return), index);
        Some(index)
    }

    fn step_from(&mut self, location: LocationId, is_return: bool) -> Option<Step> {
        if matches!(self.dso(location)?.kind, DsoKind::Jit(_)) {
            return Some(Step::ByFramePointer);
        }
        let (binary, address) = self.in_binary(location)?;
        Some(match binary.unwind_rule(address)? {
            _ if binary.is_signal_return(address.wrapping_add(is_return.into())) => Step::ThroughSignal,
            Some(rule) => Step::ByRule(rule),
            None if self.symbol(location).is_some_and(|name| name.ends_with("@plt")) => Step::FromStub,
            None => Step::ByFramePointer,
        })
    }
}
