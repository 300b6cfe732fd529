use perf_recording::{
    analysis::syscalls::{
        SyscallSpan, list_syscalls, pair_leftovers, pair_syscalls, syscall_arguments, syscall_name,
        syscall_stretches,
    },
    format::abi::errno_name,
};

use super::common::comm_at;
use crate::tables::{
    scan::divided::Pairing,
    schema::{column::Column, table::Table},
};

type C = Column<SyscallSpan>;

pub fn table() -> Table {
    const ERRORS: std::ops::Range<i64> = -4095..0;
    let columns = vec![
        C::id("thread_id", "The row of `threads`", |r, span| {
            r.task(&span.row)?.thread
        }),
        C::int("tid", "The thread", |r, span| {
            Some(r.recording.task(&span.row)?.1)
        }),
        C::text("comm", "The thread's name at the call", |r, span| {
            comm_at(r, &span.row)
        }),
        C::time(
            "start_time",
            "When it was called; NULL if that was not recorded",
            |_, span| span.start(),
        ),
        C::duration(
            "duration",
            "Nanoseconds until it returned; NULL unless both ends were seen",
            |_, span| span.end?.checked_sub(span.start()?),
        ),
        C::text(
            "name",
            "The call's name on the recording's architecture, in a 32-bit program too",
            |r, span| syscall_name(r.recording, span),
        ),
        C::words("args", "Its arguments", |r, span| {
            syscall_arguments(r.recording, span)
        }),
        C::int("result", "What it returned", |_, span| span.result),
        C::text(
            "error",
            "The name of its error, such as `EBADF`; NULL if it succeeded",
            |r, span| {
                let code = span.result.filter(|result| ERRORS.contains(result))?;
                Some(errno_name(r.recording.metadata.features.machine(), code).unwrap_or("unknown"))
            },
        ),
        C::int("pid", "The process", |r, span| {
            Some(r.recording.task(&span.row)?.0)
        }),
        C::int("cpu", "The CPU of the call", |r, span| {
            r.recording.cpu(&span.row)
        }),
        C::int("number", "The call's number", |_, span| Some(span.number)),
        C::id(
            "sample_id",
            "The sample of its entry, or else of its exit",
            |_, span| Some(span.row.id()),
        ),
    ];
    let pairing = Pairing {
        list: list_syscalls,
        stretches: syscall_stretches,
        pair: |recording, progress, stretch, rows| {
            pair_syscalls(
                recording,
                progress,
                stretch,
                #[inline(always)]
                |span| rows.push(span),
            )
        },
        pair_leftovers: |recording, leftovers, rows| {
            pair_leftovers(recording, leftovers, |span| rows.push(span))
        },
    };
    Table::divided("syscall_spans", "A system call", pairing, columns)
        .recorded_by("perf record -e 'raw_syscalls:*'")
}
