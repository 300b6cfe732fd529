//! Unwinding from the registers and the stack dump of a sample. The step from each address is worked out once.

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
            let Some(step) = self.step_at(space, cursor) else { break };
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

    /// On aarch64 a function that makes no call builds no frame, so a chain of frame pointers skips its caller.
    /// perf records the link register to tell it.
    pub(super) fn add_leaf_caller(
        &mut self,
        sample: Sample,
        space: Space,
        words: &mut Vec<u64>,
        start: usize,
    ) -> Option<()> {
        let registers = sample.registers(Field::UserRegisters)?;
        let is_user = |word: &u64| matches!(*word, context::USER | context::USER_DEFERRED);
        let leaf = start + words[start..].iter().position(is_user)? + 1;
        let mut cursor =
            Cursor::at_leaf(self.recording.metadata.features.machine(), registers, *words.get(leaf)?)?;
        cursor.step(self.step_at(space, &cursor)??).ok()?;
        // Some compilers describe a frame only after it is built and in the chain.
        (words.get(leaf + 1) != Some(&cursor.pc)).then(|| words.insert(leaf + 1, cursor.pc))
    }

    /// The outer `None` is for a return address outside any code.
    #[inline]
    fn step_at(&mut self, space: Space, cursor: &Cursor) -> Option<Option<&Step>> {
        let known =
            self.steps.by_address[usize::from(cursor.is_return_address)].get(&(space, cursor.pc)).copied();
        let index = known.or_else(|| self.add_step(space, cursor))?;
        Some(self.steps.all[index as usize].as_ref())
    }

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
