//! System calls, each made of a thread's entry event and its next exit event.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::{
    gaps::Hidden,
    hits::{replay_hits, roles, selection_of},
};
use crate::{
    error::Result,
    format::tracing::{Shape, TraceField},
    progress::Progress,
    recording::{
        REVISITED_BLOCK, Recording,
        order::{Untimed, in_time_order, stretches, visit_prefetched},
        row::{Row, Selection},
    },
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

/// What one stretch of time cannot settle without those before it.
pub enum Leftover {
    Hit(Row),
    /// The thread began a call, so one that was still open never returned.
    Interruption((i32, i32)),
}

struct Tracker<'a, Emit> {
    recording: &'a Recording,
    roles: Vec<Option<SyscallRole<'a>>>,
    /// Only if there is a 32-bit program.
    tasks: Option<TaskCache<'a>>,
    rules: Rules<'a>,
    /// By pid and tid, the call in progress.
    open: HashMap<(i32, i32), Option<Entry>>,
    /// By pid, the thread that last called exec.
    executing: HashMap<i32, (i32, i32)>,
    emit: Emit,
}

/// The thread of the last hit, which most hits share, and its call in progress.
type Current = Option<((i32, i32), Option<Entry>)>;

/// A hit of either end of a call.
#[derive(Clone, Copy)]
struct Hit {
    task: (i32, i32),
    number: i64,
    is_32_bit: bool,
    /// For an exit, its result.
    exit: Option<Option<i64>>,
}

#[derive(Clone, Copy)]
struct Entry {
    row: Row,
    number: i64,
    is_32_bit: bool,
}

impl Entry {
    #[inline(always)]
    fn span(&self, end: Option<u64>, result: Option<i64>) -> SyscallSpan {
        SyscallSpan {
            row: self.row,
            number: self.number,
            is_32_bit: self.is_32_bit,
            has_entry: true,
            end,
            result,
        }
    }
}

pub fn list_syscalls(
    recording: &Recording,
    progress: &Progress,
    emit: &mut dyn FnMut(SyscallSpan) -> Result<()>,
) -> Result<()> {
    let (roles, mut tracker) = (syscall_roles(recording), Tracker::new(recording, emit));
    replay_hits(recording, progress, &roles, |row, _, _| tracker.add(row))?;
    tracker.finish()
}

/// Stretches of time that [`pair_syscalls`] can take apart from each other.
pub fn syscall_stretches(recording: &Recording) -> Vec<RangeInclusive<u64>> {
    stretches(recording, &selection_of(&syscall_roles(recording)))
}

/// Gives the calls that lie within one stretch. With those of [`pair_leftovers`], they are the rows of [`list_syscalls`].
pub fn pair_syscalls(
    recording: &Recording,
    progress: &Progress,
    stretch: RangeInclusive<u64>,
    emit: impl FnMut(SyscallSpan) -> Result<()>,
) -> Result<Vec<Leftover>> {
    let (mut tracker, mut leftovers) = (Tracker::new(recording, emit), Vec::new());
    let selection = Selection {
        times: stretch.clone(),
        ..selection_of(&tracker.roles)
    };
    let mut current = None;
    for batch in in_time_order(recording, progress, &selection, Untimed::ByRole) {
        progress.check()?;
        visit_prefetched(recording, &batch.sorted(), |row| {
            match stretch.contains(&row.stamp) {
                true => tracker.add_in_stretch(row, &mut current, &mut leftovers),
                false => Ok(()),
            }
        })?;
    }
    tracker.open.extend(current);
    leftovers.extend(
        tracker
            .open
            .into_values()
            .flatten()
            .map(|entry| Leftover::Hit(entry.row)),
    );
    Ok(leftovers)
}

/// Takes those of all stretches, in order.
pub fn pair_leftovers(
    recording: &Recording,
    leftovers: Vec<Leftover>,
    emit: impl FnMut(SyscallSpan) -> Result<()>,
) -> Result<()> {
    let (mut tracker, mut last_block) = (Tracker::new(recording, emit), None);
    for leftover in leftovers {
        match leftover {
            Leftover::Hit(row) => {
                let block = row.position / REVISITED_BLOCK as u64;
                if last_block.replace(block) != Some(block) {
                    recording.revisit(&[row]);
                }
                tracker.add(&row)?
            }
            Leftover::Interruption(task) => {
                let unfinished = tracker.open.remove(&task).flatten();
                unfinished.map_or(Ok(()), |entry| (tracker.emit)(entry.span(None, None)))?
            }
        }
    }
    tracker.finish()
}

impl<'a, Emit: FnMut(SyscallSpan) -> Result<()>> Tracker<'a, Emit> {
    fn new(recording: &'a Recording, emit: Emit) -> Self {
        let roles = syscall_roles(recording);
        let rules = Rules::new(recording, roles.iter().any(Option::is_some));
        Self {
            recording,
            roles,
            tasks: recording
                .tasks
                .has_32_bit()
                .then(|| TaskCache::new(recording)),
            rules,
            open: HashMap::default(),
            executing: HashMap::default(),
            emit,
        }
    }

    #[inline(always)]
    fn read(&mut self, row: &Row) -> Option<Hit> {
        let role = self.roles[row.event_index()?]?;
        let (payload, task) = (self.recording.payload(row)?, self.recording.task(row)?);
        Some(Hit {
            task,
            number: role.number.integer(payload)? as i64,
            is_32_bit: self
                .tasks
                .as_mut()
                .is_some_and(|tasks| tasks.task_at(task, row).is_32_bit),
            exit: role
                .result
                .map(|result| result.integer(payload).map(|result| result as i64)),
        })
    }

    #[inline(always)]
    fn add(&mut self, row: &Row) -> Result<()> {
        let Some(hit) = self.read(row) else {
            return Ok(());
        };
        let is_exec = self.rules.execs.contains(hit.number, hit.is_32_bit);
        // A thread that calls exec returns with the tid of the main thread.
        let caller = match hit.exit {
            None if is_exec => {
                self.executing.insert(hit.task.0, hit.task);
                None
            }
            Some(Some(0)) if is_exec => self.executing.remove(&hit.task.0),
            _ => None,
        };
        let task = caller.unwrap_or(hit.task);
        // An exec returns with the number that it has in the new program.
        let was_exec = |entry: &Entry| self.rules.execs.contains(entry.number, entry.is_32_bit);
        let ends_exec = is_exec
            && self
                .open
                .get(&task)
                .is_some_and(|open| open.as_ref().is_some_and(was_exec));
        let open = self.open.entry(task).or_default();
        self.rules.pair(open, row, hit, ends_exec, &mut self.emit)
    }

    /// Here, a thread that `open` lacks is one whose state only the earlier stretches know.
    #[inline(always)]
    fn add_in_stretch(
        &mut self,
        row: &Row,
        current: &mut Current,
        leftovers: &mut Vec<Leftover>,
    ) -> Result<()> {
        let Some(hit) = self.read(row) else {
            return Ok(());
        };
        let is_exec = self.rules.execs.contains(hit.number, hit.is_32_bit);
        if current.as_ref().is_none_or(|(task, _)| *task != hit.task) || is_exec {
            self.open.extend(current.take());
            *current = self.switch_to(row, hit, is_exec, leftovers);
        }
        match current {
            Some((_, open)) => self.rules.pair(open, row, hit, false, &mut self.emit),
            None => Ok(()),
        }
    }

    /// Takes a thread out of `open`. `None` if the hit is left over instead.
    #[inline(never)]
    fn switch_to(
        &mut self,
        row: &Row,
        hit: Hit,
        is_exec: bool,
        leftovers: &mut Vec<Leftover>,
    ) -> Current {
        match self.open.remove(&hit.task) {
            open if is_exec => {
                let entry = open.flatten().map(|entry| entry.row);
                leftovers.extend(entry.into_iter().chain([*row]).map(Leftover::Hit));
                None
            }
            Some(open) => Some((hit.task, open)),
            None if hit.exit.is_some() => {
                leftovers.push(Leftover::Hit(*row));
                self.open.insert(hit.task, None);
                None
            }
            None => {
                leftovers.push(Leftover::Interruption(hit.task));
                Some((hit.task, None))
            }
        }
    }

    fn finish(self) -> Result<()> {
        let mut unfinished: Vec<_> = self.open.into_values().flatten().collect();
        unfinished.sort_by_key(|entry| entry.row.position);
        unfinished
            .iter()
            .map(|entry| entry.span(None, None))
            .try_for_each(self.emit)
    }
}

/// The numbers of some calls, by whether the program is a 32-bit one.
#[derive(Default)]
struct Calls([Vec<i64>; 2]);

impl Calls {
    #[inline(always)]
    fn contains(&self, number: i64, is_32_bit: bool) -> bool {
        self.0[usize::from(is_32_bit)].contains(&number)
    }
}

/// What pairing needs to know of a recording.
#[derive(Default)]
struct Rules<'a> {
    hidden: Hidden<'a>,
    execs: Calls,
    sigreturns: Calls,
    forks: Calls,
}

impl<'a> Rules<'a> {
    fn new(recording: &'a Recording, has_calls: bool) -> Self {
        if !has_calls {
            return Self::default();
        }
        let named = [false, true].map(|is_32_bit| {
            let name = |number| Some((number, recording.metadata.syscall_name(number, is_32_bit)?));
            Vec::from_iter((0..1024).filter_map(name))
        });
        let calls = |is_one: fn(&str) -> bool| {
            Calls(named.each_ref().map(|named| {
                named
                    .iter()
                    .filter(|call| is_one(call.1))
                    .map(|call| call.0)
                    .collect()
            }))
        };
        Self {
            hidden: Hidden::of(recording),
            execs: calls(|name| name.starts_with("execve")),
            sigreturns: calls(|name| name.ends_with("sigreturn")),
            forks: calls(|name| matches!(name, "clone" | "clone3" | "fork" | "vfork")),
        }
    }

    /// Applies a hit to the call that its thread has `open`.
    #[inline(always)]
    fn pair(
        &self,
        open: &mut Option<Entry>,
        row: &Row,
        hit: Hit,
        ends_exec: bool,
        emit: &mut impl FnMut(SyscallSpan) -> Result<()>,
    ) -> Result<()> {
        match (&*open, hit.exit) {
            // rt_sigreturn restores registers, so its exit has no number, and the interrupted call's result.
            (Some(entry), Some(result))
                if entry.number == hit.number || hit.number == -1 || ends_exec =>
            {
                // After a loss, this may be the return of a later call.
                let end = row.time().filter(|_| self.hidden.spares(&entry.row, row));
                emit(entry.span(
                    end,
                    result.filter(|_| !self.sigreturns.contains(entry.number, entry.is_32_bit)),
                ))?;
                *open = None;
                return Ok(());
            }
            (Some(unfinished), _) => emit(unfinished.span(None, None))?,
            (None, _) => {}
        }
        let own = Entry {
            row: *row,
            number: hit.number,
            is_32_bit: hit.is_32_bit,
        };
        let Some(result) = hit.exit else {
            *open = Some(own);
            return Ok(());
        };
        *open = None;
        if result == Some(0) && self.forks.contains(hit.number, hit.is_32_bit) {
            // The child returns from a call that it never made.
            return Ok(());
        }
        emit(SyscallSpan {
            has_entry: false,
            ..own.span(row.time(), result)
        })
    }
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
