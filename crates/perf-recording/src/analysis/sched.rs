//! Stretches on a CPU, from sched_switch with its wakeups and from context-switch records.
//!
//! An interval is known only if both its ends were seen and no record was lost between them.

use foldhash::HashMap;

use super::{
    gaps::{Hidden, gaps},
    last_waits::{Coverage, LastWait, has_exited, watches_only_some_cpus},
    sched_events::{SWITCH_KINDS, SchedEvents, SchedRole},
};
use crate::{
    error::Result,
    format::{record::Body, tracing::TraceField, uapi::PERF_RECORD_SAMPLE},
    progress::Progress,
    recording::{
        Recording,
        order::replay,
        row::{Row, Selection},
    },
};

#[derive(Clone, Copy)]
pub struct Slice {
    pub tid: i32,
    pub cpu: Option<u32>,
    /// The latest record about it, as of which its thread is looked up.
    pub seen: Row,
    pub start: Option<u64>,
    pub end: Option<Departure>,
    pub duration: Option<u64>,
    /// The time since the task became runnable.
    pub delay: Option<u64>,
    pub waker: Option<(i32, Row)>,
    /// How the task last left a CPU.
    pub previous: Option<Departure>,
    /// What the scheduler charged it.
    pub cpu_time: Option<u64>,
    cpu_losses: u64,
    /// No other record mentions its tid. A recording of some processes sees such tasks arrive, but never leave.
    is_stranger: bool,
}

/// A task leaving a CPU.
#[derive(Clone, Copy)]
pub struct Departure {
    pub row: Row,
    /// sched_switch's `prev_state`. Context-switch records tell only whether the task stayed runnable.
    pub state: Option<u64>,
    pub is_runnable: bool,
}

#[derive(Default)]
struct SchedTask {
    running: Option<Slice>,
    left: Option<Departure>,
    ready: Option<u64>,
    waker: Option<(i32, Row)>,
    cpu_time: Option<(u64, Row)>,
    losses: u64,
}

/// Each CPU has its own idle task, all with tid 0.
type TaskKey = (i32, Option<u32>);

fn key(tid: i32, cpu: Option<u32>) -> TaskKey {
    (tid, cpu.filter(|_| tid == 0))
}

struct Tracker<'a> {
    recording: &'a Recording,
    emit: &'a mut dyn FnMut(Slice) -> Result<()>,
    tasks: HashMap<TaskKey, SchedTask>,
    on_cpu: HashMap<u32, i32>,
    losses: u64,
    losses_by_cpu: HashMap<Option<u32>, u64>,
    coverage: Coverage,
}

pub fn list_slices(
    recording: &Recording,
    progress: &Progress,
    emit: &mut dyn FnMut(Slice) -> Result<()>,
) -> Result<()> {
    track(recording, progress, emit)?.map_or(Ok(()), Tracker::finish)
}

pub fn list_last_waits(
    recording: &Recording,
    progress: &Progress,
    emit: &mut dyn FnMut(LastWait) -> Result<()>,
) -> Result<()> {
    let mut ignore = |_| Ok(());
    let waits = track(recording, progress, &mut ignore)?.map(Tracker::last_waits);
    waits.into_iter().flatten().try_for_each(emit)
}

/// Emits the slices that end. `None` if the recording has no switches.
fn track<'a>(
    recording: &'a Recording,
    progress: &Progress,
    emit: &'a mut dyn FnMut(Slice) -> Result<()>,
) -> Result<Option<Tracker<'a>>> {
    let Some(SchedEvents {
        roles,
        has_tracepoint,
        has_switch_records,
    }) = SchedEvents::of(recording)
    else {
        return Ok(None);
    };
    let events = Some(roles.iter().map(Option::is_some).collect());
    let selection = Selection {
        events,
        ..Selection::of(SWITCH_KINDS.with(PERF_RECORD_SAMPLE))
    };
    let mut tracker = Tracker {
        recording,
        emit,
        tasks: HashMap::default(),
        on_cpu: HashMap::default(),
        losses: 0,
        losses_by_cpu: HashMap::default(),
        coverage: Coverage {
            has_switch_records,
            ..Coverage::default()
        },
    };
    let mut gaps = gaps(recording);
    replay(recording, progress, &selection, |row| {
        if row.time().is_none() {
            return Ok(());
        }
        while let Some(cpu) = gaps.next_before(row) {
            tracker.losses += 1;
            *tracker.losses_by_cpu.entry(cpu).or_default() += 1;
        }
        match row.event_index().and_then(|event| roles[event]) {
            Some(role) if row.is_sample => tracker.hit(row, role).unwrap_or(Ok(())),
            _ => tracker.record(row, has_tracepoint),
        }
    })?;
    tracker.losses += u64::from(gaps.has_more());
    Ok(Some(tracker))
}

/// The letter for how a task left a CPU. Context-switch records do not tell one sleep from another.
pub fn departure_state<'a>(recording: &'a Recording, departure: &Departure) -> Option<&'a str> {
    let Some(state) = departure.state else {
        return Some(if departure.is_runnable {
            "R"
        } else {
            "blocked"
        });
    };
    Some(
        recording
            .event(&departure.row)?
            .format
            .as_ref()?
            .field("prev_state")?
            .presentation
            .task_state(state),
    )
}

impl Tracker<'_> {
    fn hit(&mut self, row: &Row, role: SchedRole) -> Option<Result<()>> {
        let (payload, cpu) = (self.recording.payload(row)?, self.recording.cpu(row));
        let tid = |field: &TraceField| Some(field.integer(payload)? as i32);
        match role {
            SchedRole::Switch(fields) => {
                let switch = fields.read(row, payload)?;
                let left = self.leave(switch.previous, cpu, switch.departure);
                if switch.is_last {
                    self.tasks.remove(&key(switch.previous, cpu));
                }
                return Some(left.and_then(|()| self.arrive(switch.next, cpu, row)));
            }
            SchedRole::Wakeup { tid: woken } => {
                let waker = self.recording.task(row).map(|task| (task.1, *row));
                let task = self.task(key(tid(woken)?, cpu));
                if task.ready.is_none() {
                    (task.ready, task.waker) = (row.time(), waker);
                }
            }
            SchedRole::Runtime {
                tid: charged,
                runtime,
            } => {
                let task = self.task(key(tid(charged)?, cpu));
                task.cpu_time = Some((
                    task.cpu_time
                        .map_or(0, |sum| sum.0)
                        .saturating_add(runtime.integer(payload)?),
                    *row,
                ));
            }
        }
        None
    }

    fn record(&mut self, row: &Row, has_tracepoint: bool) -> Result<()> {
        let cpu = self.recording.cpu(row);
        let running = cpu.and_then(|cpu| self.on_cpu.get(&cpu).copied());
        // A task that has been reaped has no tid any more.
        let tid = self
            .recording
            .task(row)
            .map(|task| task.1)
            .filter(|&tid| tid != -1);
        match (self.recording.body(row), tid) {
            (
                Some(Body::Switch {
                    is_out: true,
                    preempted,
                    ..
                }),
                _,
            ) if !has_tracepoint => match tid.or(running) {
                Some(tid) => self.leave(
                    tid,
                    cpu,
                    Departure {
                        row: *row,
                        state: None,
                        is_runnable: preempted,
                    },
                ),
                None => Ok(()),
            },
            (Some(Body::Switch { is_out: false, .. }), Some(tid))
                if !has_tracepoint || !self.has_arrived(tid, cpu) =>
            {
                self.arrive(tid, cpu, row)
            }
            _ => Ok(()),
        }
    }

    /// Whether sched_switch has already told of an arrival. The record of it has no CPU if its event samples none.
    fn has_arrived(&self, tid: i32, cpu: Option<u32>) -> bool {
        let begun = || self.tasks.get(&key(tid, None))?.running.as_ref();
        let cpu = cpu.or_else(|| {
            begun()
                .filter(|slice| slice.cpu_losses == self.losses_on(slice.cpu))?
                .cpu
        });
        cpu.is_some_and(|cpu| self.on_cpu.get(&cpu) == Some(&tid))
    }

    /// The task, without what it was known to wait for before the latest loss.
    fn task(&mut self, key: TaskKey) -> &mut SchedTask {
        let task = self.tasks.entry(key).or_default();
        if task.losses != self.losses {
            (task.losses, task.ready, task.waker, task.left) = (self.losses, None, None, None);
        }
        task
    }

    fn losses_on(&self, cpu: Option<u32>) -> u64 {
        let count = |cpu| self.losses_by_cpu.get(&cpu).copied().unwrap_or(0);
        if cpu.is_some() {
            count(cpu) + count(None)
        } else {
            self.losses
        }
    }

    fn arrive(&mut self, tid: i32, cpu: Option<u32>, row: &Row) -> Result<()> {
        self.on_cpu.extend(cpu.map(|cpu| (cpu, tid)));
        let is_stranger = self
            .recording
            .tasks
            .state((-1, tid), self.recording.moment(row))
            .thread
            .is_none();
        let mut slice = Slice {
            is_stranger,
            start: row.time(),
            cpu_losses: self.losses_on(cpu),
            ..Slice::unseen(tid, cpu, *row)
        };
        let hidden = Hidden::of(self.recording);
        let task = self.task(key(tid, cpu));
        let (ready, waker, left) = (task.ready.take(), task.waker.take(), task.left.take());
        // Since then it may have run on another CPU, whose buffer was full.
        let is_sure = |since: u64| hidden.first_between(since, row.stamp).is_none();
        let (ready, left) = (
            ready.filter(|&time| is_sure(time)),
            left.filter(|left| is_sure(left.row.stamp)),
        );
        let waker = waker.filter(|_| ready.is_some());
        if task.running.is_none() && tid != 0 {
            slice.delay = row
                .time()
                .zip(ready)
                .and_then(|(now, ready)| now.checked_sub(ready));
            (slice.waker, slice.previous) = (waker, left);
        }
        let unfinished = task
            .running
            .replace(slice)
            .filter(|slice| !slice.is_stranger);
        let unfinished = unfinished.map(|slice| Slice {
            cpu_time: task.cpu_time.take().map(|sum| sum.0),
            ..slice
        });
        unfinished.map_or(Ok(()), &mut self.emit)
    }

    fn leave(&mut self, tid: i32, cpu: Option<u32>, departure: Departure) -> Result<()> {
        let expected = cpu.map(|cpu| self.on_cpu.remove(&cpu));
        let is_next_in_line = expected.is_none_or(|expected| expected == Some(tid));
        self.coverage
            .note_departure(tid, expected.flatten().filter(|_| self.losses == 0));
        let (losses, all_losses, now) = (self.losses_on(cpu), self.losses, departure.row.time());
        let is_whole = |begun: &Slice| match begun.cpu {
            // A task stays on its CPU until it leaves.
            None if cpu.is_some() => begun.cpu_losses == all_losses,
            _ => is_next_in_line && begun.cpu == cpu && begun.cpu_losses == losses,
        };
        let task = self.task(key(tid, cpu));
        (task.left, task.ready, task.waker) =
            (Some(departure), now.filter(|_| departure.is_runnable), None);
        let cpu_time = task.cpu_time.take().map(|sum| sum.0);
        let mut slice = Slice::unseen(tid, cpu, departure.row);
        match task.running.take() {
            Some(begun) if is_whole(&begun) => {
                slice = Slice {
                    duration: now
                        .zip(begun.start)
                        .and_then(|(now, start)| now.checked_sub(start)),
                    seen: departure.row,
                    cpu,
                    ..begun
                };
            }
            Some(unfinished) if !unfinished.is_stranger => (self.emit)(unfinished)?,
            _ => {}
        }
        (self.emit)(Slice {
            end: Some(departure),
            cpu_time,
            ..slice
        })
    }

    fn last_waits(self) -> Vec<LastWait> {
        let recording = self.recording;
        if watches_only_some_cpus(recording) {
            return Vec::new();
        }
        let waits = self.tasks.iter().filter_map(|(&(tid, _), task)| {
            let left = task
                .left
                .filter(|left| tid > 0 && !left.is_runnable && task.losses == self.losses)?;
            self.coverage
                .sees_return_of(recording, tid, &left)
                .then_some(LastWait {
                    tid,
                    left,
                    woken: task.ready,
                })
        });
        let mut waits: Vec<_> = waits.filter(|wait| !has_exited(recording, wait)).collect();
        waits.sort_by_key(|wait| wait.left.row.position);
        waits
    }

    fn finish(self) -> Result<()> {
        let unfinished = self.tasks.into_iter().filter_map(|((tid, _), task)| {
            let charged = task.cpu_time.map(|(_, row)| Slice::unseen(tid, None, row));
            Some(Slice {
                cpu_time: task.cpu_time.map(|sum| sum.0),
                ..task
                    .running
                    .filter(|slice| !slice.is_stranger)
                    .or(charged)?
            })
        });
        let mut unfinished: Vec<_> = unfinished.collect();
        unfinished.sort_by_key(|slice| (slice.seen.position, slice.tid));
        unfinished.into_iter().try_for_each(self.emit)
    }
}

impl Slice {
    fn unseen(tid: i32, cpu: Option<u32>, seen: Row) -> Self {
        Self {
            tid,
            cpu,
            seen,
            start: None,
            end: None,
            duration: None,
            delay: None,
            waker: None,
            previous: None,
            cpu_time: None,
            cpu_losses: 0,
            is_stranger: false,
        }
    }
}
