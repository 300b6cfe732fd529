//! What a binary's tables, symbols and code say about an address on a stack.

use object::Architecture;

use super::binary::Binary;
use crate::symbols::{
    dwarf::cfi::Rule,
    unwind::{exidx, instructions},
};

/// Functions that start a thread, and whose callers are of no interest or do not exist.
const OUTERMOST: [&[u8]; 11] = [
    b"_start",
    b"clone",
    b"__clone",
    b"clone3",
    b"__clone3",
    b"libc_start_main_stage2",
    b"runtime.goexit",
    b"runtime.mstart",
    b"runtime.rt0_go",
    b"__thread_start",
    // On i386, a fiber returns into the middle of it.
    b"makecontext",
];

/// glibc's, above which a chain of frame pointers is usually broken.
const STARTERS: [&[u8]; 3] = [
    b"__libc_start_call_main",
    b"__libc_start_main",
    b"start_thread",
];

impl Binary {
    /// How to unwind from `address`. The outer `None` means that the binary's code was not found.
    pub fn unwind_rule(&self, address: u64) -> Option<Option<Rule>> {
        let (code, tables) = (self.code()?, self.unwind_tables()?);
        let by_go = || self.go_table()?.unwind_rule(code.architecture, address);
        let by_arm =
            || (code.architecture == Architecture::Arm).then(|| exidx::rule_at(code, address))?;
        Some(tables.rule_at(address).or_else(by_go).or_else(by_arm))
    }

    /// If a signal handler returns to `address`: how far above the stack pointer the interrupted registers lie.
    pub fn signal_frame_at(&self, address: u64) -> Option<u64> {
        let code = self.code()?;
        instructions::signal_frame(code.architecture, code.bytes_at(address)?)
    }

    /// False if no call can have left this return address.
    pub fn may_follow_call(&self, address: u64) -> bool {
        const LONGEST_CALL: usize = 7;
        let ends_in_call = || {
            let code = self.code()?;
            let before = code
                .bytes_at(address.checked_sub(LONGEST_CALL as u64)?)?
                .get(..LONGEST_CALL)?;
            Some(instructions::may_end_in_call(code.architecture, before))
        };
        ends_in_call().unwrap_or(true)
    }

    /// Whether `address` is a function's first instruction, put on a new stack for the first function to return to.
    pub fn is_planted(&self, address: u64) -> bool {
        let starts_symbol = || {
            self.symbol_at(address)
                .is_some_and(|symbol| symbol.start == address)
        };
        let starts_entry = || {
            self.unwind_tables()
                .is_some_and(|tables| tables.starts_function(address))
        };
        !self.may_follow_call(address) && (starts_symbol() || starts_entry())
    }

    /// Whether a return to `address` enters code there, as after a signal handler or a fiber's first function.
    pub fn is_unmarked_entry(&self, address: u64) -> bool {
        self.signal_frame_at(address).is_some() || self.is_planted(address)
    }

    /// Like [`Self::is_planted`], for a chain of frame pointers, which finds any pointer to a function once it has gone astray.
    pub fn starts_fiber(&self, address: u64) -> bool {
        let is_telling = |name: &[u8]| {
            ["context", "fiber", "coro", "trampoline"]
                .iter()
                .any(|word| memchr::memmem::find(name, word.as_bytes()).is_some())
        };
        self.is_planted(address)
            && self
                .symbol_at(address)
                .is_none_or(|symbol| is_telling(symbol.raw_name()))
    }

    pub fn is_main(&self, address: u64) -> bool {
        self.is_in_one_of(&[b"main"], address)
    }

    /// Whether a stack that returns to `address` has no more frames of interest.
    pub fn is_outermost(&self, address: u64) -> bool {
        self.is_in_one_of(&OUTERMOST, address.wrapping_sub(1)) || self.exits_with_result(address)
    }

    /// The same for a chain of frame pointers.
    pub fn starts_thread(&self, address: u64) -> bool {
        self.is_in_one_of(&STARTERS, address.wrapping_sub(1)) || self.is_outermost(address)
    }

    fn is_in_one_of(&self, functions: &[&[u8]], address: u64) -> bool {
        let name = self
            .symbol_at(address)
            .map(|symbol| symbol.raw_name())
            .unwrap_or_default();
        functions.contains(&name.strip_suffix(b".abi0").unwrap_or(name))
    }

    /// musl starts a program with `exit(main())` and a thread with `pthread_exit(start())`, in code that has neither
    /// unwind tables nor, once stripped, a name.
    fn exits_with_result(&self, address: u64) -> bool {
        /// The bytes that it takes to pass the result on.
        const MAX_GAP: u64 = 4;
        let calls_exit = |at: u64| {
            let code = self.code()?;
            let target = instructions::call_target(code.architecture, code.bytes_at(at)?, at)?;
            Some(self.is_in_one_of(&[b"exit", b"pthread_exit", b"__pthread_exit"], target))
        };
        (0..=MAX_GAP).any(|gap| calls_exit(address.wrapping_add(gap)) == Some(true))
            && self
                .unwind_rule(address.wrapping_sub(1))
                .flatten()
                .is_none()
    }

    /// Whether `address` is among the first instructions that a process of this binary runs.
    pub fn is_near_entry(&self, address: u64) -> bool {
        /// The dynamic linker's start-up code, which has no call frame information, is shorter.
        const LENGTH: u64 = 256;
        self.code()
            .is_some_and(|elf| address.wrapping_sub(elf.entry & !1) < LENGTH)
    }

    /// Whether the function at `caller` holds a direct call of the one at `callee`, near that address.
    pub fn calls_directly(&self, caller: u64, callee: u64) -> bool {
        const REACH: u64 = 4096;
        let search = || {
            let (code, from, to) = (
                self.code()?,
                self.symbol_at(caller)?,
                self.symbol_at(callee)?.start,
            );
            let (start, end) = (
                from.start.max(caller.saturating_sub(REACH)),
                from.end.min(caller.saturating_add(REACH)),
            );
            let bytes = code.bytes_at(start)?;
            let target = |at: u64| {
                instructions::call_target(
                    code.architecture,
                    bytes.get((at - start) as usize..)?,
                    at,
                )
            };
            (start..end).find(|&at| target(at) == Some(to))
        };
        search().is_some()
    }

    pub fn is_powerpc(&self) -> bool {
        self.code().is_some_and(|elf| {
            matches!(
                elf.architecture,
                Architecture::PowerPc | Architecture::PowerPc64
            )
        })
    }
}
