//! System calls, each made of a thread's entry event and its next exit event.

use foldhash::HashMap;

use super::{
    gaps::Hidden,
    hits::{replay_hits, roles},
};
use crate::{
    error::Result,
    format::tracing::{Shape, TraceField},
    progress::Progress,
    recording::{Recording, row::Row},
    resolve::task_cache::TaskCache,
};

#[derive(Clone, Copy)]
pub struct SyscallSpan {
    /// Its entry, or its exit if the entry was not recorded.
    pub row: Row,
    pub number: i64,
    /// Whether the number is one of a 32-bit program, which has its own.
    is_32_bit: bool,
    pub has_entry: bool,
    pub end: Option<u64>,
    pub result: Option<i64>,
}

impl SyscallSpan {
    pub fn start(&self) -> Option<u64> {
        self.row.time().filter(|_| self.has_entry)
    }
}

#[derive(Clone, Copy)]
struct SyscallRole<'a> {
    number: &'a TraceField,
    /// Exits have one.
    result: Option<&'a TraceField>,
}

pub fn list_syscalls(
    recording: &Recording,
    progress: &Progress,
    emit: &mut dyn FnMut(SyscallSpan) -> Result<()>,
) -> Result<()> {
    let roles = syscall_roles(recording);
    if roles.iter().all(Option::is_none) {
        return Ok(());
    }
    let name = |span: &SyscallSpan| {
        recording
            .metadata
            .syscall_name(span.number, span.is_32_bit)
            .unwrap_or_default()
    };
    let mut tasks = recording
        .tasks
        .has_32_bit()
        .then(|| TaskCache::new(recording));
    let hidden = Hidden::of(recording);
    // By pid and tid, the call in progress.
    let mut open = HashMap::<(i32, i32), Option<SyscallSpan>>::default();
    let mut executing = HashMap::<i32, (i32, i32)>::default();
    let exec_numbers = [false, true].map(|is_32_bit| {
        let is_exec = |name: &str| name.starts_with("execve");
        Vec::from_iter((0..1024).filter(|&number| {
            recording
                .metadata
                .syscall_name(number, is_32_bit)
                .is_some_and(is_exec)
        }))
    });
    let is_exec =
        |span: &SyscallSpan| exec_numbers[usize::from(span.is_32_bit)].contains(&span.number);
    replay_hits(recording, progress, &roles, |row, role, _| {
        let read = || {
            let payload = recording.payload(row)?;
            let result = role
                .result
                .map(|result| result.integer(payload).map(|result| result as i64));
            Some((
                recording.task(row)?,
                role.number.integer(payload)? as i64,
                result,
            ))
        };
        let Some((task, number, exit)) = read() else {
            return Ok(());
        };
        let is_32_bit = tasks
            .as_mut()
            .is_some_and(|tasks| tasks.task_at(task, row).is_32_bit);
        let span = SyscallSpan {
            row: *row,
            number,
            is_32_bit,
            has_entry: exit.is_none(),
            end: None,
            result: None,
        };
        let Some(result) = exit else {
            if is_exec(&span) {
                executing.insert(task.0, task);
            }
            return open
                .entry(task)
                .or_default()
                .replace(span)
                .map_or(Ok(()), &mut *emit);
        };
        // A thread that calls exec returns with the tid of the main thread.
        let caller = (result == Some(0) && is_exec(&span))
            .then(|| executing.remove(&task.0))
            .flatten();
        match open.get_mut(&caller.unwrap_or(task)).and_then(Option::take) {
            // rt_sigreturn restores registers, so its exit has no number, and the interrupted call's result.
            // An exec returns with the number that it has in the new program.
            Some(entry)
                if entry.number == number
                    || number == -1
                    || (is_exec(&entry) && is_exec(&span)) =>
            {
                // After a loss, this may be the return of a later call.
                let end = row.time().filter(|_| hidden.spares(&entry.row, row));
                let result = result.filter(|_| !name(&entry).ends_with("sigreturn"));
                return emit(SyscallSpan {
                    end,
                    result,
                    ..entry
                });
            }
            Some(unfinished) => emit(unfinished)?,
            None => {}
        }
        let is_child =
            result == Some(0) && matches!(name(&span), "clone" | "clone3" | "fork" | "vfork");
        if is_child {
            Ok(())
        } else {
            emit(SyscallSpan {
                end: row.time(),
                result,
                ..span
            })
        }
    })?;
    let mut unfinished: Vec<_> = open.into_values().flatten().collect();
    unfinished.sort_by_key(|span| span.row.position);
    unfinished.into_iter().try_for_each(emit)
}

/// Both families fire for the same call, so the raw one wins where both were recorded.
fn syscall_roles(recording: &Recording) -> Vec<Option<SyscallRole<'_>>> {
    let has_raw = ["sys_enter", "sys_exit"]
        .iter()
        .any(|name| recording.metadata.format("raw_syscalls", name).is_some());
    let system = if has_raw { "raw_syscalls" } else { "syscalls" };
    roles(recording, |format| {
        (format.system == system).then_some(())?;
        let result = if format.name.starts_with("sys_exit") {
            Some(format.field("ret")?)
        } else {
            None
        };
        Some(SyscallRole {
            number: format.fields.first()?,
            result,
        })
    })
}

pub fn syscall_name<'a>(recording: &'a Recording, span: &SyscallSpan) -> Option<&'a str> {
    recording
        .metadata
        .syscall_name(span.number, span.is_32_bit)
        .or_else(|| {
            let event = &recording.event(&span.row)?.format.as_ref()?.name;
            event
                .strip_prefix("sys_enter_")
                .or(event.strip_prefix("sys_exit_"))
        })
}

pub fn syscall_arguments(recording: &Recording, span: &SyscallSpan) -> Option<Vec<u64>> {
    let (format, payload) = (
        recording
            .event(&span.row)?
            .format
            .as_ref()
            .filter(|_| span.has_entry)?,
        recording.payload(&span.row)?,
    );
    if format.system == "raw_syscalls" {
        return format.field("args")?.integers(payload);
    }
    let scalars = format
        .fields
        .iter()
        .skip(1)
        .filter(|field| matches!(field.shape, Shape::Signed | Shape::Unsigned));
    scalars.map(|field| field.integer(payload)).collect()
}
