//! A sample's return addresses, from whichever source has them: the callchain, a deferred callchain,
//! a stack dump or the branch stack.
//!
//! The result is in the kernel's form: addresses, with markers that set the mode. The address after a
//! marker is an interrupted instruction, and any other is a return address.

use super::{
    locations::{Locations, Space},
    stack_end::StackEnd,
    unwinder::Unwinder,
};
use crate::{
    format::{
        attr::Flag,
        record::CpuMode,
        sample::{Field, Layout, Sample},
        uapi::{PERF_CONTEXT_MAX, PERF_CONTEXT_USER, PERF_CONTEXT_USER_DEFERRED},
    },
    recording::{deferred::deferred_chain, row::Row},
    symbols::unwind::cursor::Cursor,
};

/// The kernel's default for `perf_event_max_stack`.
const DEFAULT_MAX_STACK: usize = 127;
/// How many frames the BPF program of `perf record --off-cpu` keeps.
const OFF_CPU_MAX_STACK: usize = 32;

/// How a chain ends, as far as its numbers tell.
#[derive(Clone, Copy)]
pub(crate) struct Chain {
    pub end: StackEnd,
    /// Whether the kernel found its user part by following frame pointers.
    pub is_by_frame_pointer: bool,
}

/// Whether the callchain, with its deferred part if it has one, is all that the stack is made from.
#[inline(always)]
pub(crate) fn has_plain_chain(row: &Row, layout: &Layout) -> bool {
    !row.is_off_cpu && !layout.has(Field::UserRegisters) && !layout.attr.branches_are_calls()
}

/// Appends the sample's chain to `words`. `None` if it recorded no stack.
pub(crate) fn read_chain(
    locations: &mut Locations,
    unwinder: &mut Unwinder,
    row: &Row,
    user: Space,
    words: &mut Vec<u64>,
) -> Option<Chain> {
    let (recording, start) = (locations.recording, words.len());
    let sample = recording.sample(row)?;
    let (endian, attr) = (sample.endian(), &sample.layout.attr);
    let recorded = recording
        .off_cpu(row)
        .map(|blocked| blocked.callchain)
        .or_else(|| sample.callchain());
    let has_dump = sample.layout.has_stack_dump();
    if recorded.is_none() && !has_dump && !attr.branches_are_calls() {
        return None;
    }
    words.extend(endian.words(recorded.unwrap_or_default()));
    let mut end = StackEnd::Complete;
    let is_deferred = words[start..].iter().nth_back(1) == Some(&PERF_CONTEXT_USER_DEFERRED);
    if let Some(deferred) = is_deferred
        .then(|| deferred_chain(recording, row))
        .flatten()
    {
        words.pop();
        words.extend(endian.words(deferred.unwrap_or_default()));
        end = if deferred.is_some() {
            end
        } else {
            StackEnd::DeferredMissing
        };
    }
    let (limit, at_limit) = match attr.max_stack {
        _ if row.is_off_cpu => (OFF_CPU_MAX_STACK, StackEnd::OffCpuDepth),
        0 => (DEFAULT_MAX_STACK, StackEnd::MaxDepth),
        chosen => (chosen.into(), StackEnd::MaxDepth),
    };
    if words.len() - start >= limit
        && words[start..]
            .iter()
            .filter(|&&word| word < PERF_CONTEXT_MAX)
            .count()
            == limit
    {
        end = at_limit;
    }
    let has_user_part = words[start..]
        .iter()
        .any(|&word| matches!(word, PERF_CONTEXT_USER | PERF_CONTEXT_USER_DEFERRED));
    let mut is_by_frame_pointer = false;
    if attr.branches_are_calls() && sample.branch_count() > 0 {
        add_branch_calls(sample, words, start);
        let depth = recording.metadata.events[usize::from(row.owner)]
            .pmu
            .call_stack_depth;
        // The chain's own user part is gone, and with it any cut in that part.
        end = match end {
            _ if sample.branch_count() >= depth => StackEnd::FullLbr,
            StackEnd::MaxDepth if has_user_part => StackEnd::Complete,
            other => other,
        };
    } else if has_dump && !words[start..].contains(&PERF_CONTEXT_USER) {
        end = unwinder
            .unwind(locations, sample, user, words)
            .unwrap_or(end);
    } else {
        // PowerPC's convention has every function keep the chain.
        is_by_frame_pointer = has_user_part
            && !attr.branches_are_calls()
            && !recording.metadata.features.is_powerpc();
        if sample.layout.has(Field::UserRegisters) {
            unwinder.add_leaf_caller(locations, sample, user, words, start);
        } else if !has_user_part
            && attr.has(Flag::ExcludeUserCallchain)
            && recording.mode(row) == Some(CpuMode::User)
        {
            end = StackEnd::UserPartLeftOut;
        }
    }
    Some(Chain {
        end,
        is_by_frame_pointer,
    })
}

/// The space of a sample's user frames. While the kernel works on an exec, they are still the old program's.
#[inline(always)]
pub(crate) fn space_of_user_frames(locations: &mut Locations, row: &Row) -> Space {
    let space = locations.user_space(row);
    match locations.recording.mode(row) {
        Some(CpuMode::Kernel) => space_under_kernel(locations, row, space),
        _ => space,
    }
}

fn space_under_kernel(locations: &mut Locations, row: &Row, space: Space) -> Space {
    let Some(old) = locations
        .tasks
        .task(row)
        .and_then(|task| task.space_before_exec)
    else {
        return space;
    };
    let Some(sample) = locations.recording.sample(row) else {
        return space;
    };
    let mut chain = sample
        .endian()
        .words(sample.callchain().unwrap_or_default())
        .skip_while(|&word| word != PERF_CONTEXT_USER);
    let machine = locations.recording.metadata.features.machine();
    let ip = chain.nth(1).or_else(|| {
        Some(Cursor::new(machine, sample.registers(Field::UserRegisters)?, &[], false)?.pc)
    });
    let location = ip.map(|ip| locations.locate(space, ip));
    if location.is_some_and(|location| locations.map(location).is_none()) {
        Space(old.0.into())
    } else {
        space
    }
}

/// Replaces the user callers by the calls that the CPU's branch stack holds.
fn add_branch_calls(sample: Sample, words: &mut Vec<u64>, start: usize) {
    let user_start = words[start..]
        .iter()
        .position(|&word| word == PERF_CONTEXT_USER)
        .map_or(words.len(), |at| start + at);
    let own_ip = sample
        .word(Field::Ip)
        .filter(|_| sample.mode() == Some(CpuMode::User));
    let leaf = own_ip
        .or(words.get(user_start + 1).copied())
        .or(sample.branch(0).and_then(|branch| branch.to));
    words.truncate(user_start);
    // Each entry is the call instruction itself, so it gets a marker too.
    let calls = (0..sample.branch_count())
        .filter_map(|depth| sample.branch(depth))
        .map(|branch| branch.from);
    words.extend(
        leaf.into_iter()
            .chain(calls)
            .flat_map(|address| [PERF_CONTEXT_USER, address]),
    );
}
