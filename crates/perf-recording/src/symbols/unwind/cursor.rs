//! One step up a recorded stack, for x86, Arm and RISC-V on any host.
//!
//! Most steps need only the stack and frame pointers. A thorough cursor follows all general registers, since
//! the dynamic linker and functions that realign their stack keep their frame address in others.

use gimli::{Evaluation, EvaluationResult, Location, Value};

use super::machines::{AARCH64, Architecture};
use crate::{
    format::sample::Registers,
    symbols::dwarf::{
        cfi::{Recipe, Rule},
        sections::Section,
    },
};

const REGISTERS: usize = 32;
const MAX_OPERATIONS: u32 = 256;

/// How to get from an address to its caller.
pub enum Step {
    ByRule(Box<Rule>, Option<Shortcut>),
    /// With the offset of the interrupted registers from the stack pointer.
    ThroughSignal(u64),
    /// The first function of a thread, whatever its tables say.
    Outermost,
    /// A return address that no call left, as the first one of a fiber is.
    Planted,
    /// A PLT stub, which has touched neither the stack nor the link register.
    FromStub,
    /// For code without call frame information.
    ByFramePointer,
    /// The same at a binary's entry point, where a null frame pointer marks the outermost frame.
    FromEntry,
    /// Where i386's vdso enters the kernel, which has pushed three registers.
    FromSystemCall,
    /// A return into that vdso, which is from a signal handler of either kind.
    ThroughVdsoSignal,
}

impl Step {
    /// Whether the caller that it finds may be none.
    #[inline]
    pub fn is_guess(&self) -> bool {
        match self {
            Self::ByRule(rule, shortcut) => shortcut.is_none() && !rule.is_exact,
            other => matches!(
                other,
                Self::ByFramePointer | Self::FromEntry | Self::FromSystemCall
            ),
        }
    }
}

/// What a usual rule says about the pc and the stack and frame pointers.
#[derive(Clone, Copy)]
pub struct Shortcut {
    /// The frame address is this register plus an offset. The places of the two others are offsets from that.
    base: u16,
    frame: i32,
    pc: i32,
    fp: Option<i32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// The outermost frame.
    Root,
    PastDump,
    Failed,
}

pub struct Cursor<'a> {
    architecture: &'static Architecture,
    pub pc: u64,
    /// Whether `pc` follows a call, as opposed to being an interrupted instruction.
    pub is_return_address: bool,
    /// Otherwise it takes shortcuts and forgets registers, and fails if it needs one after all.
    is_thorough: bool,
    registers: [u64; REGISTERS],
    /// A bit for each register.
    known: u32,
    /// The copy of the stack, and the address at which it starts.
    dump: (&'a [u8], u64),
}

impl<'a> Cursor<'a> {
    /// `None` for a machine that is not unwound.
    #[inline]
    pub fn new(
        machine: Option<&str>,
        sampled: Registers,
        dump: &'a [u8],
        is_thorough: bool,
    ) -> Option<Self> {
        let architecture = Architecture::of(machine, sampled)?;
        let (pc, numbers) = architecture.in_sample.split_last()?;
        let get =
            |number| Some(sampled.get(number)? & u64::MAX >> (64 - 8 * architecture.word_size));
        let dump = (dump, get(numbers[architecture.sp])?);
        let mut cursor = Self::without_registers(architecture, get(*pc)?, dump, is_thorough);
        let load = |register: usize| cursor.set(register, get(numbers[register]));
        if is_thorough {
            (0..numbers.len()).for_each(load);
        } else {
            [architecture.sp, architecture.fp]
                .into_iter()
                .chain(architecture.link)
                .for_each(load);
        }
        Some(cursor)
    }

    /// For an aarch64 sample without a dump. It can only step out of a function that has not saved the link register.
    pub fn at_leaf(machine: Option<&str>, sampled: Registers, pc: u64) -> Option<Self> {
        let link = AARCH64
            .link
            .filter(|_| sampled.is_64_bit && machine.is_none_or(|name| name == "aarch64"))?;
        let mut cursor = Self::without_registers(&AARCH64, pc, (&[], 0), true);
        cursor.set(link, Some(sampled.get(AARCH64.in_sample[link])?));
        cursor.set(AARCH64.sp, Some(0));
        Some(cursor)
    }

    #[inline]
    fn without_registers(
        architecture: &'static Architecture,
        pc: u64,
        dump: (&'a [u8], u64),
        is_thorough: bool,
    ) -> Self {
        Self {
            architecture,
            pc,
            is_return_address: false,
            is_thorough,
            registers: [0; REGISTERS],
            known: 0,
            dump,
        }
    }

    pub fn is_i386(&self) -> bool {
        self.architecture.word_size == 4 && self.architecture.link.is_none()
    }

    /// The step by `rule` on this cursor's machine.
    pub fn step_by(&self, rule: Rule) -> Step {
        let place_of = |wanted: usize| {
            rule.saved
                .iter()
                .find(|saved| usize::from(saved.0) == wanted)
                .map(|saved| saved.1)
        };
        let shortcut = || {
            let Recipe::Sum(Some(base), frame) = rule.frame_address else {
                return None;
            };
            (rule.is_exact && rule.others.is_empty() && place_of(self.architecture.sp).is_none())
                .then_some(Shortcut {
                    base,
                    frame: frame.try_into().ok()?,
                    pc: place_of(rule.return_register.into())?.try_into().ok()?,
                    fp: place_of(self.architecture.fp)
                        .map(i32::try_from)
                        .transpose()
                        .ok()?,
                })
        };
        let shortcut = shortcut();
        Step::ByRule(rule.into(), shortcut)
    }

    #[inline]
    fn word(&self, address: u64) -> Result<u64, Stop> {
        let offset = address.checked_sub(self.dump.1).ok_or(Stop::Failed)?;
        let rest = usize::try_from(offset)
            .ok()
            .and_then(|offset| self.dump.0.get(offset..))
            .unwrap_or_default();
        let word = match self.architecture.word_size {
            8 => rest.first_chunk().map(|word| u64::from_le_bytes(*word)),
            _ => rest
                .first_chunk()
                .map(|word| u32::from_le_bytes(*word).into()),
        };
        word.ok_or(Stop::PastDump)
    }

    #[inline]
    fn register(&self, number: usize) -> Result<u64, Stop> {
        match self.registers.get(number) {
            // x86 and 32-bit Arm give the pc the number after their last register.
            _ if number + 1 == self.architecture.in_sample.len() => Ok(self.pc),
            Some(&value) if self.known >> number & 1 == 1 => Ok(value),
            _ => Err(Stop::Failed),
        }
    }

    #[inline]
    fn set(&mut self, register: usize, value: Option<u64>) {
        if let Some(followed) = self.registers.get_mut(register) {
            *followed = value.unwrap_or(0);
            self.known = self.known & !(1 << register) | u32::from(value.is_some()) << register;
        }
    }

    /// Moves to the caller.
    #[inline]
    pub fn step(&mut self, step: &Step) -> Result<(), Stop> {
        let Architecture {
            word_size,
            sp,
            fp,
            link,
            address_mask,
            frame_record,
            ..
        } = *self.architecture;
        let before = (self.pc, self.register(sp)?);
        let (pc, caller_sp) = match (step, link) {
            (Step::ThroughSignal(offset), _) => {
                return self.leave_signal_frame(before.1.wrapping_add(*offset));
            }
            (Step::ThroughVdsoSignal, _) => {
                // A frame with siginfo points at it, right after the handler's three arguments.
                let has_info = self.word(before.1.wrapping_add(4))? == before.1.wrapping_add(12);
                return self.leave_signal_frame(before.1.wrapping_add(if has_info {
                    160
                } else {
                    4
                }));
            }
            (Step::Outermost | Step::Planted, _) => return Err(Stop::Root),
            (Step::ByRule(_, Some(shortcut)), _) if !self.is_thorough => self.take(shortcut)?,
            (Step::ByRule(rule, _), _) => self.follow(rule)?,
            (Step::FromStub, Some(link)) => (self.register(link)?, before.1),
            (Step::FromStub, None) => (self.word(before.1)?, before.1.wrapping_add(word_size)),
            (Step::FromSystemCall, _) => {
                self.set(fp, self.word(before.1).ok());
                (
                    self.word(before.1.wrapping_add(12))?,
                    before.1.wrapping_add(16),
                )
            }
            (Step::FromEntry, _) if self.register(fp) == Ok(0) => return Err(Stop::Root),
            (Step::ByFramePointer | Step::FromEntry, _) => {
                // A frame pointer that is none leads anywhere, so the end of the dump proves nothing.
                let record =
                    |frame: u64| frame.checked_add_signed(frame_record? * word_size as i64);
                let frame = self
                    .register(fp)
                    .ok()
                    .and_then(record)
                    .filter(|&frame| frame >= before.1);
                let frame = frame.ok_or(Stop::Failed)?;
                let [caller_fp, pc] =
                    [0, word_size].map(|offset| self.word(frame.wrapping_add(offset)).ok());
                self.set(fp, caller_fp);
                (
                    pc.filter(|&pc| pc != 0).ok_or(Stop::Failed)?,
                    frame.wrapping_add(2 * word_size),
                )
            }
        };
        (self.pc, self.is_return_address) = (pc & address_mask, true);
        self.set(sp, Some(caller_sp));
        match self.pc {
            0 => Err(Stop::Root),
            pc if (pc, caller_sp) == before => Err(Stop::Failed),
            _ => Ok(()),
        }
    }

    fn leave_signal_frame(&mut self, frame: u64) -> Result<(), Stop> {
        let Architecture {
            in_signal_frame,
            word_size,
            ..
        } = *self.architecture;
        let address = |place: &u32| frame.wrapping_add(word_size * u64::from(*place));
        let (pc, places) = in_signal_frame.split_last().ok_or(Stop::Failed)?;
        (self.pc, self.is_return_address) = (self.word(address(pc))?, false);
        for (register, place) in places.iter().enumerate() {
            self.set(register, self.word(address(place)).ok());
        }
        Ok(())
    }

    /// Like [`Self::follow`].
    #[inline]
    fn take(&mut self, shortcut: &Shortcut) -> Result<(u64, u64), Stop> {
        let fp = self.architecture.fp;
        let frame = self
            .register(shortcut.base.into())?
            .wrapping_add_signed(shortcut.frame.into());
        let place = |offset: i32| frame.wrapping_add_signed(offset.into());
        self.known &= 1 << fp;
        if let Some(saved) = shortcut
            .fp
            .map(place)
            .filter(|&saved| !self.is_popped(saved))
        {
            self.set(fp, self.word(saved).ok());
        }
        Ok((self.word(place(shortcut.pc))?, frame))
    }

    /// Restores the caller's registers, and returns its pc and stack pointer.
    fn follow(&mut self, rule: &Rule) -> Result<(u64, u64), Stop> {
        let frame = self.evaluate(&rule.frame_address, None)?;
        // Only the innermost function can still have its return address in the link register.
        let link = self
            .architecture
            .link
            .filter(|_| !self.is_return_address)
            .map(|_| rule.return_register.into());
        let mut pc = link.map_or(Err(Stop::Failed), |link| self.register(link));
        let is_restored = |cursor: &Self, register, place| {
            cursor.is_popped(place) && register != rule.return_register
        };
        // Recipes read the callee's registers, so none changes until all are worked out.
        let mut changes = Vec::new();
        for (register, recipe, is_in_memory) in &rule.others {
            let value = match self.evaluate(recipe, Some(frame)) {
                Ok(place) if *is_in_memory && is_restored(self, *register, place) => continue,
                Ok(place) if *is_in_memory => self.word(place),
                other => other,
            };
            if *register == rule.return_register {
                pc = if matches!(recipe, Recipe::Lost) {
                    Err(Stop::Root)
                } else {
                    value
                };
            }
            changes.push((*register, value));
        }
        self.set(self.architecture.sp, Some(frame));
        changes
            .into_iter()
            .for_each(|(register, value)| self.set(register.into(), value.ok()));
        for &(register, offset) in &rule.saved {
            let place = frame.wrapping_add_signed(offset);
            if !is_restored(self, register, place) {
                let value = self.word(place);
                pc = if register == rule.return_register {
                    value
                } else {
                    pc
                };
                self.set(register.into(), value.ok());
            }
        }
        Ok((pc?, self.register(self.architecture.sp)?))
    }

    /// An epilogue has already restored what lies below the stack pointer.
    #[inline]
    fn is_popped(&self, place: u64) -> bool {
        place < self.dump.1
    }

    #[inline]
    fn evaluate(&self, recipe: &Recipe, frame: Option<u64>) -> Result<u64, Stop> {
        match recipe {
            Recipe::Lost => Err(Stop::Failed),
            Recipe::Sum(Some(register), offset) => Ok(self
                .register((*register).into())?
                .wrapping_add_signed(*offset)),
            Recipe::Sum(None, offset) => {
                Ok(frame.ok_or(Stop::Failed)?.wrapping_add_signed(*offset))
            }
            Recipe::Computed(expression, encoding) => {
                self.compute(expression.clone().evaluation(*encoding), frame)
            }
        }
    }

    #[inline(never)]
    fn compute(
        &self,
        mut evaluation: Evaluation<Section>,
        frame: Option<u64>,
    ) -> Result<u64, Stop> {
        evaluation.set_max_iterations(MAX_OPERATIONS);
        frame
            .into_iter()
            .for_each(|frame| evaluation.set_initial_value(frame));
        let mut state = evaluation.evaluate();
        loop {
            state = match state {
                Ok(EvaluationResult::RequiresMemory { address, size, .. })
                    if u64::from(size) == self.architecture.word_size =>
                {
                    evaluation.resume_with_memory(Value::Generic(self.word(address)?))
                }
                Ok(EvaluationResult::RequiresRegister { register, .. }) => evaluation
                    .resume_with_register(Value::Generic(self.register(register.0.into())?)),
                Ok(EvaluationResult::Complete) => break,
                _ => return Err(Stop::Failed),
            };
        }
        match evaluation.as_result().first().map(|piece| &piece.location) {
            Some(Location::Address { address }) => Ok(*address),
            _ => Err(Stop::Failed),
        }
    }
}
