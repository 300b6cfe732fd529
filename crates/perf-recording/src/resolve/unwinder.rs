//! Unwinding from the registers and the stack dump of a sample. The step from each address is worked out once.

use foldhash::HashMap;

use super::{
    locations::{LocationId, Locations, Space},
    stack_end::StackEnd,
};
use crate::{
    format::{
        sample::{Field, Sample},
        uapi::{PERF_CONTEXT_USER, PERF_CONTEXT_USER_DEFERRED},
    },
    state::dso::DsoKind,
    symbols::{
        binaries::binary::Binary,
        unwind::cursor::{Cursor, Step, Stop},
    },
};

/// A dump holds at most 64 KiB, and a frame takes at least 8 bytes of it.
const MAX_UNWOUND: usize = 8192;

struct KnownStep {
    /// `None` where the binary was not found.
    step: Option<Step>,
    /// Whether a return address here is believed even if a guess found it.
    is_plausible: bool,
}

#[derive(Default)]
pub(crate) struct Unwinder {
    all: Vec<KnownStep>,
    /// For interrupted instructions, which are many, and for return addresses, which fit in the CPU's cache.
    by_address: [HashMap<(Space, u64), u32>; 2],
    /// By the canonical location, and whether it lies before a return address.
    by_code: HashMap<(LocationId, bool), u32>,
}

impl Unwinder {
    /// Appends the user frames to `words`. `None` for a sample without user registers, as a kernel thread's.
    pub(crate) fn unwind(
        &mut self,
        locations: &mut Locations,
        sample: Sample,
        space: Space,
        words: &mut Vec<u64>,
    ) -> Option<StackEnd> {
        let registers = sample.registers(Field::UserRegisters)?;
        let (machine, dump) = (
            locations.recording.metadata.features.machine(),
            sample.user_stack().unwrap_or_default(),
        );
        let start = words.len();
        let mut attempt = |is_thorough| {
            words.truncate(start);
            match &mut Cursor::new(machine, registers, dump, is_thorough) {
                Some(cursor) => self.climb(locations, cursor, space, words),
                None => StackEnd::OtherArchitecture,
            }
        };
        Some(match attempt(false) {
            StackEnd::UnwindFailed => attempt(true),
            end => end,
        })
    }

    fn climb(
        &mut self,
        locations: &mut Locations,
        cursor: &mut Cursor,
        space: Space,
        words: &mut Vec<u64>,
    ) -> StackEnd {
        let mut was_guess = false;
        for _ in 0..MAX_UNWOUND {
            let (pc, is_return) = (cursor.pc, cursor.is_return_address);
            let Some(place) = self
                .place_at(locations, space, cursor)
                .filter(|place| place.is_plausible || !was_guess)
            else {
                break;
            };
            let step = place.step.as_ref();
            was_guess = step.is_some_and(Step::is_guess);
            if !is_return
                || matches!(
                    step,
                    Some(Step::ThroughSignal(_) | Step::ThroughVdsoSignal | Step::Planted)
                )
            {
                words.push(PERF_CONTEXT_USER);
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
    pub(crate) fn add_leaf_caller(
        &mut self,
        locations: &mut Locations,
        sample: Sample,
        space: Space,
        words: &mut Vec<u64>,
        start: usize,
    ) -> Option<()> {
        let registers = sample.registers(Field::UserRegisters)?;
        let is_user = |word: &u64| matches!(*word, PERF_CONTEXT_USER | PERF_CONTEXT_USER_DEFERRED);
        let leaf = start + words[start..].iter().position(is_user)? + 1;
        let mut cursor = Cursor::at_leaf(
            locations.recording.metadata.features.machine(),
            registers,
            *words.get(leaf)?,
        )?;
        cursor
            .step(self.place_at(locations, space, &cursor)?.step.as_ref()?)
            .ok()?;
        // Some compilers describe a frame only after it is built and in the chain.
        (words.get(leaf + 1) != Some(&cursor.pc)).then(|| words.insert(leaf + 1, cursor.pc))
    }

    /// `None` for a return address outside any code.
    #[inline]
    fn place_at(
        &mut self,
        locations: &mut Locations,
        space: Space,
        cursor: &Cursor,
    ) -> Option<&KnownStep> {
        let known = self.by_address[usize::from(cursor.is_return_address)]
            .get(&(space, cursor.pc))
            .copied();
        let index = known.or_else(|| self.add_step(locations, space, cursor))?;
        Some(&self.all[index as usize])
    }

    #[cold]
    fn add_step(
        &mut self,
        locations: &mut Locations,
        space: Space,
        cursor: &Cursor,
    ) -> Option<u32> {
        let (pc, is_return) = (cursor.pc, cursor.is_return_address);
        let location = locations.locate(space, pc.wrapping_sub(is_return.into()));
        if is_return && !locations.map(location)?.is_executable {
            return None;
        }
        let code = locations.canonical(location);
        let index = self
            .by_code
            .get(&(code, is_return))
            .copied()
            .unwrap_or_else(|| {
                let (step, index) = (
                    self.step_from(locations, code, cursor),
                    self.all.len() as u32,
                );
                let may_follow_call = |(binary, address): (&Binary, u64)| {
                    binary.may_follow_call(address.wrapping_add(1))
                };
                let is_plausible = match step {
                    Some(Step::ThroughSignal(_) | Step::Planted | Step::Outermost) => true,
                    Some(Step::ThroughVdsoSignal) => false,
                    _ => !is_return || locations.in_binary(code).is_none_or(may_follow_call),
                };
                self.all.push(KnownStep { step, is_plausible });
                self.by_code.insert((code, is_return), index);
                index
            });
        self.by_address[usize::from(is_return)].insert((space, pc), index);
        Some(index)
    }

    fn step_from(
        &mut self,
        locations: &mut Locations,
        location: LocationId,
        cursor: &Cursor,
    ) -> Option<Step> {
        if let Some(function) = locations.generated_function(location) {
            let rule = function.unwind_rule(locations.get(location).address);
            return Some(rule.map_or(Step::ByFramePointer, |rule| cursor.step_by(rule)));
        }
        let found = locations.in_binary(location);
        match locations.dso(location)?.kind {
            DsoKind::Jit(_) => return Some(Step::ByFramePointer),
            // That vdso is seldom at hand, and every system call goes through it.
            DsoKind::Vdso { .. } if found.is_none() && cursor.is_i386() => {
                return Some(if cursor.is_return_address {
                    Step::ThroughVdsoSignal
                } else {
                    Step::FromSystemCall
                });
            }
            _ => {}
        }
        let ((binary, address), is_return) = (found?, cursor.is_return_address);
        let (rule, pc) = (
            binary.unwind_rule(address)?,
            address.wrapping_add(is_return.into()),
        );
        if let Some(offset) = binary.signal_frame_at(pc) {
            return Some(Step::ThroughSignal(offset));
        }
        Some(match rule {
            _ if is_return && binary.is_planted(pc) => Step::Planted,
            _ if is_return && binary.is_outermost(pc) => Step::Outermost,
            _ if rule.as_ref().is_none_or(|rule| !rule.is_exact)
                && locations
                    .symbol(location)
                    .is_some_and(|name| name.ends_with("@plt")) =>
            {
                Step::FromStub
            }
            Some(rule) => cursor.step_by(rule),
            None if binary.is_near_entry(address) => Step::FromEntry,
            None => Step::ByFramePointer,
        })
    }
}
