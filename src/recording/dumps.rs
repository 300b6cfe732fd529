//! Unwinding the stack dump of a sample. The step from each address is worked out once.

use foldhash::HashMap;

use super::{LocationId, Resolver, StackEnd, dso::DsoKind, resolver::Space};
use crate::{
    format::sample::{Field, Sample, context},
    symbols::unwind::{Cursor, Step, Stop},
};

/// A dump holds at most 64 KiB, and a frame takes at least 8 bytes of it.
const MAX_UNWOUND: usize = 8192;

#[derive(Default)]
pub(super) struct Steps {
    /// `None` where the binary was not found.
    all: Vec<Option<Step>>,
    /// For interrupted instructions, which are many, and for return addresses, which fit in the CPU's cache.
    by_address: [HashMap<(Space, u64), u32>; 2],
    /// By the first copy of a location, and whether it lies before a return address.
    by_code: HashMap<(LocationId, bool), u32>,
}

impl Resolver<'_> {
    /// Appends the user frames to `words`. `None` for a sample without user registers, as a kernel thread's.
    pub(super) fn unwind(&mut self, sample: Sample, space: Space, words: &mut Vec<u64>) -> Option<StackEnd> {
        let registers = sample.registers(Field::UserRegisters)?;
        let (machine, dump) =
            (self.recording.metadata.features.machine(), sample.user_stack().unwrap_or_default());
        let start = words.len();
        let mut attempt = |is_thorough| {
            words.truncate(start);
            match &mut Cursor::new(machine, registers, dump, is_thorough) {
                Some(cursor) => self.climb(cursor, space, words),
                None => StackEnd::OtherArchitecture,
            }
        };
        Some(match attempt(false) {
            StackEnd::UnwindFailed => attempt(true),
            end => end,
        })
    }

    fn climb(&mut self, cursor: &mut Cursor, space: Space, words: &mut Vec<u64>) -> StackEnd {
        for _ in 0..MAX_UNWOUND {
            let (pc, is_return) = (cursor.pc, cursor.is_return_address);
            let known = self.steps.by_address[usize::from(is_return)].get(&(space, pc)).copied();
            let Some(index) = known.or_else(|| self.add_step(space, cursor)) else { break };
            let step = self.steps.all[index as usize].as_ref();
            if !is_return || matches!(step, Some(Step::ThroughSignal)) {
                words.push(context::USER);
            }
            words.push(pc);
            match step.map(|step| cursor.step(step)) {
                Some(Ok(())) => {}
                None => return StackEnd::NoUnwindTables,
                Some(Err(Stop::Root)) => return StackEnd::Complete,
                Some(Err(Stop::PastDump)) => return StackEnd::DumpTooSmall,
                Some(Err(Stop::Failed)) => break,
            }
        }
        StackEnd::UnwindFailed
    }

    /// `None` for a return address outside any code.
    #[cold]
    fn add_step(&mut self, space: Space, cursor: &Cursor) -> Option<u32> {
        let (pc, is_return) = (cursor.pc, cursor.is_return_address);
        let location = self.locate(space, pc.wrapping_sub(is_return.into()));
        if is_return && !self.map(location)?.is_executable {
            return None;
        }
        let code = self.first_copy(location);
        let index = self.steps.by_code.get(&(code, is_return)).copied().unwrap_or_else(|| {
            let (step, index) = (self.step_from(code, cursor), self.steps.all.len() as u32);
            self.steps.all.push(step);
            self.steps.by_code.insert((code, is_return), index);
            index
        });
        self.steps.by_address[usize::from(is_return)].insert((space, pc), index);
        Some(index)
    }

    fn step_from(&mut self, location: LocationId, cursor: &Cursor) -> Option<Step> {
        if matches!(self.dso(location)?.kind, DsoKind::Jit(_)) {
            return Some(Step::ByFramePointer);
        }
        let (binary, address) = self.in_binary(location)?;
        Some(match binary.unwind_rule(address)? {
            _ if binary.is_signal_return(address.wrapping_add(cursor.is_return_address.into())) => {
                Step::ThroughSignal
            }
            Some(rule) => cursor.step_by(rule),
            None if self.symbol(location).is_some_and(|name| name.ends_with("@plt")) => Step::FromStub,
            None if binary.is_near_entry(address) => Step::FromEntry,
            None => Step::ByFramePointer,
        })
    }
}
