//! Why a stack has no more frames.

use super::{
    calls::Call,
    locations::Locations,
    stacks::{StackId, Stacks},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum StackEnd {
    Complete,
    MaxDepth,
    FullLbr,
    OffCpuDepth,
    BrokenChain,
    UserPartLeftOut,
    DeferredMissing,
    DumpTooSmall,
    NoUnwindTables,
    UnwindFailed,
    OtherArchitecture,
}

impl StackEnd {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Complete => "ok",
            Self::MaxDepth => "cut at the depth limit; raise kernel.perf_event_max_stack",
            Self::FullLbr => {
                "the CPU's LBR is full; record with --call-graph fp or --call-graph dwarf"
            }
            Self::OffCpuDepth => {
                "cut at the 32 frames that --off-cpu keeps; record with -g -e sched:sched_switch --switch-events"
            }
            Self::BrokenChain => {
                "code without frame pointers broke the chain; record with --call-graph dwarf, or build with -fno-omit-frame-pointer"
            }
            Self::UserPartLeftOut => {
                "its callers were left out; record without --kernel-callchains"
            }
            Self::DeferredMissing => {
                "its deferred user stack never came; record with --call-graph fp"
            }
            Self::DumpTooSmall => {
                "the stack dump ends; record with a larger one, as in --call-graph dwarf,65528"
            }
            Self::NoUnwindTables => "a binary or its unwind tables are missing; see dsos.status",
            Self::UnwindFailed => {
                "the unwind tables do not describe this address; record with frame pointers"
            }
            Self::OtherArchitecture => {
                "only x86, Arm and RISC-V stack dumps are unwound; record with --call-graph fp"
            }
        }
    }
}

/// This looks at mappings and binaries, so only a query that asks pays for it.
pub fn stack_end(locations: &mut Locations, stacks: &Stacks, stack: StackId) -> StackEnd {
    let stack = stacks.get(stack).clone();
    let user_calls: Vec<Call> = stack
        .by_frame_pointer
        .map(|number| stacks.call(number))
        .collect();
    let Some((first, callers)) = user_calls.split_first() else {
        return stack.end;
    };
    // Without its mappings, nothing is known of a process's code.
    if !is_code(locations, first) {
        return stack.end;
    }
    let last_good = match callers.iter().position(|call| !is_code(locations, call)) {
        Some(bad) => user_calls[bad],
        None if stack.has_null => *callers.last().unwrap_or(first),
        None if callers.is_empty()
            && stack.end == StackEnd::Complete
            && has_caller(locations, first) =>
        {
            *first
        }
        None => return stack.end,
    };
    let good = user_calls
        .iter()
        .take_while(|call| is_code(locations, call));
    let has_main = { good }.any(|call| {
        locations
            .in_binary(call.location)
            .is_some_and(|(binary, at)| binary.is_main(at))
    });
    if has_main || (last_good.is_return && may_start_thread(locations, last_good)) {
        StackEnd::Complete
    } else {
        StackEnd::BrokenChain
    }
}

fn may_start_thread(locations: &Locations, call: Call) -> bool {
    let is_in_libc = locations
        .dso(call.location)
        .is_some_and(|dso| dso.name.starts_with("libc.so"));
    match locations
        .in_binary(call.location)
        .filter(|(binary, _)| binary.code().is_some())
    {
        Some((binary, at)) => {
            binary.starts_thread(at.wrapping_add(1)) || binary.starts_fiber(at.wrapping_add(1))
        }
        // Every whole chain ends there, and without the file nothing speaks against this one.
        None => is_in_libc,
    }
}

fn is_code(locations: &Locations, call: &Call) -> bool {
    locations
        .map(call.location)
        .is_some_and(|map| map.is_executable)
}

fn has_caller(locations: &Locations, call: &Call) -> bool {
    locations
        .in_binary(call.location)
        .is_some_and(|(binary, address)| {
            binary
                .unwind_rule(address)
                .flatten()
                .is_some_and(|rule| !rule.is_outermost())
                && !binary.starts_thread(address.wrapping_add(1))
        })
}
