//! Threads and processes over time. A thread is one life of a tid.

use std::ops::Range;

use foldhash::HashMap;

use crate::{format::record::Lifecycle, open::moment::Moment, symbols::jit::layers::Version};

/// A value that changes at given moments, which must be added in order.
#[derive(Default)]
pub struct Timeline<T>(Vec<(Moment, T)>);

impl<T: Copy> Timeline<T> {
    pub fn set(&mut self, at: Moment, value: T) {
        self.0.push((at, value));
    }

    pub fn latest(&self) -> Option<T> {
        self.0.last().map(|change| change.1)
    }

    /// The value at `at`. Narrows `valid` to the moments that have the same answer.
    pub fn at(&self, at: Moment, valid: &mut Range<Moment>) -> Option<T> {
        let after = self.0.partition_point(|change| change.0 <= at);
        if let Some((next, _)) = self.0.get(after) {
            valid.end = valid.end.min(*next);
        }
        let (since, value) = self.0[after.checked_sub(1)?];
        valid.start = valid.start.max(since);
        Some(value)
    }

    /// Like [`Self::at`], but the first value also stands for the time before it.
    fn nearest(&self, at: Moment, valid: &mut Range<Moment>) -> Option<T> {
        self.at(at, valid).or(self.0.first().map(|change| change.1))
    }
}

#[derive(Default)]
pub struct Thread {
    pub pid: i32,
    pub tid: i32,
    /// The thread that created it.
    pub parent: Option<u32>,
    pub start_time: Option<u64>,
    pub end_time: Option<u64>,
    pub depth: u32,
    /// Its place when parents come before children, and siblings go by tid.
    pub tree_order: u32,
    /// Itself and all its descendants.
    pub subtree_size: u32,
    pub process: u32,
    /// Indexes into [`Tasks::namings`].
    names: Timeline<u32>,
}

#[derive(Default)]
pub struct Process {
    pub ppid: Option<i32>,
    pub main_thread: u32,
    pub(crate) spaces: Timeline<Version>,
    /// At each exec, the space that it ended.
    ended_spaces: Timeline<Version>,
    /// The process that it is a copy of, and since when.
    pub(crate) forked: Option<(u32, u64)>,
    /// Whether its program is a 32-bit one.
    pub(crate) widths: Timeline<bool>,
    /// Whether its program's code has been mapped.
    pub(crate) has_program: bool,
}

/// A COMM record.
pub struct Naming {
    pub time: Option<u64>,
    pub thread: u32,
    pub name: String,
    pub is_exec: bool,
}

/// What a sample sees of its thread.
#[derive(Clone, Default)]
pub struct TaskState {
    pub thread: Option<u32>,
    pub name: Option<u32>,
    pub process_name: Option<u32>,
    pub(crate) process: Option<u32>,
    pub(crate) is_32_bit: bool,
    pub(crate) space: Version,
    pub(crate) space_before_exec: Option<Version>,
    pub(crate) valid: Range<Moment>,
}

#[derive(Default)]
pub struct Tasks {
    pub threads: Vec<Thread>,
    pub processes: Vec<Process>,
    pub namings: Vec<Naming>,
    by_task: HashMap<(i32, i32), Timeline<u32>>,
    by_tid: HashMap<i32, Timeline<u32>>,
}

/// Stands for the idle task's name, which no record gives.
const SWAPPER: u32 = u32::MAX;

impl Tasks {
    fn current(&self, (pid, tid): (i32, i32)) -> Option<u32> {
        if pid == -1 && tid != -1 {
            self.by_tid.get(&tid)
        } else {
            self.by_task.get(&(pid, tid))
        }?
        .latest()
    }

    /// The thread that has this pid and tid now. One that was never announced begins here.
    pub(crate) fn mention(&mut self, task: (i32, i32), at: Moment) -> u32 {
        self.current(task).unwrap_or_else(|| self.begin(task, at))
    }

    fn begin(&mut self, (pid, tid): (i32, i32), at: Moment) -> u32 {
        let process = if pid == tid || pid == -1 {
            self.processes.push(Process {
                main_thread: self.threads.len() as u32,
                ..Process::default()
            });
            self.processes.len() as u32 - 1
        } else {
            let main_thread = self.mention((pid, pid), at);
            self.threads[main_thread as usize].process
        };
        let (index, mut thread) = (
            self.threads.len() as u32,
            Thread {
                pid,
                tid,
                process,
                ..Thread::default()
            },
        );
        if tid == 0 {
            thread.names.set(0, SWAPPER);
        }
        self.threads.push(thread);
        self.by_task.entry((pid, tid)).or_default().set(at, index);
        self.by_tid.entry(tid).or_default().set(at, index);
        index
    }

    pub(crate) fn process_of(&mut self, thread: u32) -> &mut Process {
        &mut self.processes[self.threads[thread as usize].process as usize]
    }

    pub(crate) fn rename(
        &mut self,
        task: (i32, i32),
        name: &str,
        is_exec: bool,
        at: Moment,
        time: Option<u64>,
    ) {
        let thread = self.mention(task, at);
        self.threads[thread as usize]
            .names
            .set(at, self.namings.len() as u32);
        self.namings.push(Naming {
            time,
            thread,
            name: name.into(),
            is_exec,
        });
        if is_exec {
            let process = self.process_of(thread);
            process
                .spaces
                .latest()
                .into_iter()
                .for_each(|old| process.ended_spaces.set(at, old));
            process.spaces.set(at, Version::default());
            process.widths.set(at, false);
            process.has_program = false;
            // When another thread calls exec, the main thread exits and its tid lives on.
            self.threads[thread as usize].end_time = None;
        }
    }

    /// A synthesized FORK describes a task that already ran, so it replaces neither a thread nor its maps.
    pub(crate) fn fork(
        &mut self,
        fork: &Lifecycle,
        is_synthesized: bool,
        at: Moment,
        time: Option<u64>,
    ) {
        let task = (fork.pid, fork.tid);
        let parent = (fork.ptid != -1 && fork.ptid != fork.tid)
            .then(|| self.mention((fork.ppid, fork.ptid), at));
        // A task that starts while perf lists the existing ones gets both kinds of FORK.
        let is_listed = |&known: &u32| {
            let known = &self.threads[known as usize];
            known.parent.is_some()
                && known.parent == parent
                && known.start_time.or(known.end_time).is_none()
        };
        let known = self
            .current(task)
            .filter(|known| is_synthesized || is_listed(known));
        let child = known.unwrap_or_else(|| self.begin(task, at));
        let is_process = fork.pid == fork.tid && fork.pid != fork.ppid;
        if is_process {
            self.process_of(child).ppid = Some(fork.ppid);
        }
        self.threads[child as usize].parent = parent;
        if is_synthesized {
            return;
        }
        self.threads[child as usize].start_time = time;
        let Some(parent) = parent else { return };
        if let Some(name) = self.threads[parent as usize].names.latest() {
            self.threads[child as usize].names.set(at, name);
        }
        if let Some(space) = self
            .process_of(parent)
            .spaces
            .latest()
            .filter(|_| is_process)
        {
            let (original, is_32_bit) = (
                self.threads[parent as usize].process,
                self.process_of(parent).widths.latest(),
            );
            let process = self.process_of(child);
            process.spaces.set(at, space);
            process.widths.set(at, is_32_bit == Some(true));
            (process.forked, process.has_program) = (Some((original, time.unwrap_or(0))), true);
        }
    }

    pub(crate) fn exit(&mut self, exit: &Lifecycle, at: Moment, time: Option<u64>) {
        let thread = self.mention((exit.pid, exit.tid), at);
        self.threads[thread as usize].end_time = time;
        // Old kernels repeat the task's own pid here.
        if exit.ppid != exit.pid {
            self.process_of(thread).ppid.get_or_insert(exit.ppid);
        }
    }

    pub(crate) fn has_32_bit(&self) -> bool {
        self.processes
            .iter()
            .any(|process| process.widths.0.iter().any(|change| change.1))
    }

    pub fn name(&self, naming: u32) -> &str {
        self.namings
            .get(naming as usize)
            .map_or("swapper", |naming| &naming.name)
    }

    pub fn last_name(&self, thread: &Thread) -> Option<&str> {
        Some(self.name(thread.names.latest()?))
    }

    /// The state of a task at a moment. A pid of -1 finds the thread by its tid alone.
    pub(crate) fn state(&self, (pid, tid): (i32, i32), at: Moment) -> TaskState {
        let mut valid = 0..Moment::MAX;
        let lives = if pid == -1 && tid != -1 {
            self.by_tid.get(&tid)
        } else {
            self.by_task.get(&(pid, tid))
        };
        let Some(index) = lives.and_then(|lives| lives.nearest(at, &mut valid)) else {
            return TaskState {
                valid,
                ..TaskState::default()
            };
        };
        let thread = &self.threads[index as usize];
        let process = &self.processes[thread.process as usize];
        TaskState {
            thread: Some(index),
            name: thread.names.at(at, &mut valid),
            process_name: self.threads[process.main_thread as usize]
                .names
                .at(at, &mut valid),
            process: Some(thread.process),
            is_32_bit: process.widths.at(at, &mut valid) == Some(true),
            space_before_exec: process.ended_spaces.at(at, &mut valid),
            space: process.spaces.at(at, &mut valid).unwrap_or_default(),
            valid,
        }
    }

    /// Numbers the threads in tree order, without recursion: a tree may be very deep.
    pub(crate) fn arrange_tree(&mut self) {
        self.break_cycles();
        let threads = &mut self.threads;
        let mut last_first: Vec<usize> = (0..threads.len()).collect();
        last_first.sort_by_key(|&index| std::cmp::Reverse((threads[index].tid, index)));
        let (mut children, mut waiting) = (vec![Vec::new(); threads.len()], Vec::new());
        for index in last_first {
            threads[index]
                .parent
                .map_or(&mut waiting, |parent| &mut children[parent as usize])
                .push(index);
        }
        let mut order = Vec::with_capacity(threads.len());
        while let Some(index) = waiting.pop() {
            threads[index].depth = threads[index]
                .parent
                .map_or(0, |parent| threads[parent as usize].depth + 1);
            threads[index].tree_order = order.len() as u32;
            order.push(index);
            waiting.append(&mut children[index]);
        }
        for index in order.into_iter().rev() {
            threads[index].subtree_size += 1;
            if let Some(parent) = threads[index].parent {
                threads[parent as usize].subtree_size += threads[index].subtree_size;
            }
        }
    }

    fn break_cycles(&mut self) {
        let mut reached_from = vec![usize::MAX; self.threads.len()];
        for start in 0..self.threads.len() {
            let mut index = start;
            while reached_from[index] == usize::MAX {
                reached_from[index] = start;
                match self.threads[index].parent.map(|parent| parent as usize) {
                    Some(parent) if reached_from[parent] == start => {
                        self.threads[index].parent = None
                    }
                    Some(parent) => index = parent,
                    None => {}
                }
            }
        }
    }
}
