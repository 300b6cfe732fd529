use datafusion::arrow::{array::ArrayRef, datatypes::DataType};
use foldhash::HashMap;
use perf_recording::{
    analysis::{
        lock_names::{lock_caller, lock_name, lock_place},
        lock_waits::{LockKind, LockWait, list_lock_waits},
    },
    format::abi::errno_name,
    recording::row::Row,
    resolve::resolver::Resolver,
};

use super::spans;
use crate::tables::schema::{column::Column, table::Table, texts::Texts};

type C = Column<LockWait>;

fn caller<'r>(r: &'r mut Resolver, wait: &LockWait, row: &Row) -> Option<&'r str> {
    let name = lock_caller(r, row, matches!(wait.kind, LockKind::Kernel(_)))?;
    Some(r.name(name))
}

/// Most waits are for few locks, so each is named once for a batch.
fn lock_names(r: &mut Resolver, waits: &[LockWait]) -> ArrayRef {
    let (mut texts, mut names) = (Texts::new(waits.len()), HashMap::default());
    for LockWait { row, address, .. } in waits {
        let known = names.entry(lock_place(r, row, *address));
        texts.push(
            known
                .or_insert_with(|| lock_name(r, row, *address))
                .as_deref(),
        );
    }
    texts.finish()
}

pub fn table() -> Table {
    let mut columns = Vec::from(spans::thread_columns(|wait: &LockWait| &wait.row));
    columns.extend([
        C::time("start_time", "When it began to wait", |_, wait| wait.row.time()),
        C::duration("duration", "Nanoseconds until it went on; NULL unless both ends were seen", |_, wait| {
            wait.end?.checked_sub(wait.row.time()?)
        }),
        C::text(
            "kind",
            "`futex`, `pi-futex`, or the kernel's `spinlock`, `mutex`, `rwsem:R` and so on",
            |_, wait| wait.kind.name(),
        ),
        C::unsigned("lock_address", "The lock's address", |_, wait| Some(wait.address)),
        C::id("lock_id", "Equal for the same memory, whoever maps it where", |_, wait| Some(wait.lock)),
        C::new("lock_name", "The static object that holds it", DataType::Utf8View, lock_names).costly(),
        C::text("caller", "The innermost function outside the lock's own code", |r, wait| caller(r, wait, &wait.row)),
        C::text(
            "error",
            "Why it ended without the lock, such as `ETIMEDOUT`; with `EAGAIN` the thread never slept",
            |r, wait| errno_name(r.recording.metadata.features.machine(), wait.result.filter(|&it| it < 0)?),
        ),
        C::int("futex_value", "What the thread expected to find in a futex", |_, wait| match wait.kind {
            LockKind::Futex(value) => Some(value),
            _ => None,
        }),
        C::int("waker_tid", "The thread that woke it, where only one can have", |r, wait| {
            Some(r.recording.task(&wait.waker?)?.1)
        }),
        C::text("waker_caller", "The same as `caller`, for that thread", |r, wait| caller(r, wait, &wait.waker?)),
        C::id("waker_sample_id", "That thread's call of `futex`, or its wakeup", |_, wait| Some(wait.waker?.id())),
    ]);
    columns.extend(spans::sample_columns(|wait: &LockWait| &wait.row));
    Table::listed(
        "lock_waits",
        "A wait on a futex, or for a lock of the kernel",
        list_lock_waits,
        columns,
    )
    .recorded_by(
        "perf record -d --call-graph dwarf -e 'syscalls:sys_*_futex' -e sched:sched_waking, or perf lock record",
    )
}
