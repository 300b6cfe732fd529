//! What a lock is called, and which function wanted it.

use crate::{
    format::{record::CpuMode, sample::Field},
    recording::row::Row,
    resolve::{locations::Space, names::NameId, resolver::Resolver},
    state::dso::DsoKind,
    symbols::code::disassembly::with_offset,
};

/// The libraries whose functions only carry out the locking.
const RUNTIMES: [&str; 5] = ["libc.so", "libc-", "libpthread", "ld-musl", "libstdc++"];
/// How the names of such functions start, where they are linked into a program.
const LOCKING: [&str; 16] = [
    "__lll_",
    "__futex_",
    "__pthread_",
    "___pthread_",
    "pthread_",
    "__gthread_",
    "futex_",
    "syscall",
    "std::",
    "<std::",
    "core::",
    "parking_lot",
    "lock_api::",
    "runtime.",
    "sync.",
    "internal/sync.",
];
/// The same in the kernel, with the scheduler and the tracing that lie above them in a stack.
const KERNEL_LOCKING: [&str; 20] = [
    "perf_trace_",
    "traceiter_",
    "trace_",
    "raw_spin_",
    "raw_read_",
    "raw_write_",
    "queued_",
    "native_queued_",
    "pv_queued_",
    "mutex_",
    "ww_mutex_",
    "rt_mutex_",
    "rt_spin_",
    "rwsem_",
    "down",
    "up_",
    "percpu_down_",
    "percpu_rwsem_",
    "try_to_wake_up",
    "wake_up_",
];

/// The innermost function of a sample's stack that is no part of the lock's own code.
pub fn lock_caller(resolver: &mut Resolver, row: &Row, is_of_kernel: bool) -> Option<NameId> {
    // A sample without a stack lies in the lock's own code.
    let sample = resolver.recording.sample(row)?;
    (sample.layout.has(Field::Callchain) || sample.layout.has_stack_dump()).then_some(())?;
    let stack = resolver.stack(row)?;
    let mut frames = resolver.frames(stack).map(|number| resolver.frame(number));
    let caller = frames.find(|frame| {
        let name = frame.name.map_or("", |name| resolver.name(name));
        let Some(dso) = resolver.dso(frame.location) else {
            return true;
        };
        let starts_with =
            |text: &str, starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
        match dso.kind {
            DsoKind::Kernel | DsoKind::Module(_) | DsoKind::KernelSymbol => {
                is_of_kernel && !starts_with(name.trim_start_matches('_'), &KERNEL_LOCKING)
            }
            _ => !starts_with(&dso.name, &RUNTIMES) && !starts_with(name, &LOCKING),
        }
    });
    caller?.name
}

/// The static object at `address`, as in `queue_lock` or `queue+0x40`.
pub fn lock_name(resolver: &mut Resolver, row: &Row, address: u64) -> Option<String> {
    let owner = resolver.static_owner(row, address)?;
    let function = resolver.function(owner);
    Some(with_offset(resolver.name(function.name?), function.offset?))
}

/// Locks for which this is equal have the same name.
#[inline]
pub fn lock_place(resolver: &mut Resolver, row: &Row, address: u64) -> [u64; 2] {
    let has_maps = matches!(
        resolver.recording.mode(row),
        Some(CpuMode::User | CpuMode::Kernel)
    );
    let space = has_maps.then(|| resolver.locations.user_space(row).for_data());
    [space.unwrap_or(Space::NOWHERE).0, address]
}
