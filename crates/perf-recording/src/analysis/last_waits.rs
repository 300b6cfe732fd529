//! Sleeps after which a thread never ran again. That is only known where its return would have been recorded.

use super::sched::Departure;
use crate::{
    format::{record::Kinds, stat, uapi::PERF_RECORD_CPU_MAP},
    recording::Recording,
};

pub struct LastWait {
    pub tid: i32,
    pub left: Departure,
    /// When it became runnable, if it did.
    pub woken: Option<u64>,
}

/// What the switches show about whose were recorded. A recording of some processes has sched_switch only as they leave.
#[derive(Default)]
pub(crate) struct Coverage {
    pub has_switch_records: bool,
    pub has_idle_task: bool,
    /// Departures of the task that had last arrived on their CPU, and of another.
    pub in_line: u64,
    pub out_of_line: u64,
}

impl Coverage {
    /// `expected` is the task that last arrived on the CPU, if that is known.
    pub fn note_departure(&mut self, tid: i32, expected: Option<i32>) {
        self.has_idle_task |= tid == 0;
        self.in_line += u64::from(expected == Some(tid));
        self.out_of_line += u64::from(expected.is_some_and(|expected| expected != tid));
    }

    pub fn sees_return_of(&self, recording: &Recording, tid: i32, left: &Departure) -> bool {
        let is_of_all_tasks = self.has_idle_task || (self.in_line > 0 && self.out_of_line == 0);
        // In a pid namespace, switch records know the thread by another number than sched_switch does.
        let has_one_tid = recording.task(&left.row).is_some_and(|task| task.1 == tid);
        is_of_all_tasks || (self.has_switch_records && has_one_tid)
    }
}

/// With `perf record -C`, a thread may run on unseen.
pub(crate) fn watches_only_some_cpus(recording: &Recording) -> bool {
    let mut maps = recording.rows_of(Kinds::of(&[PERF_RECORD_CPU_MAP]));
    let watched = maps
        .next()
        .and_then(|row| stat::cpu_count(recording.record(&row)?));
    watched
        .zip(recording.metadata.features.cpus_online)
        .is_some_and(|(watched, online)| watched < online)
}

pub(crate) fn has_exited(recording: &Recording, wait: &LastWait) -> bool {
    let task = recording
        .task(&wait.left.row)
        .filter(|task| task.1 > 0)
        .unwrap_or((-1, wait.tid));
    let thread = recording
        .tasks
        .state(task, recording.moment(&wait.left.row))
        .thread;
    thread.is_some_and(|thread| recording.tasks.threads[thread as usize].end_time.is_some())
}
