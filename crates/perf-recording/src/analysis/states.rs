//! What each thread was doing, from the first record of it to the last, in stretches that leave no gap.

use foldhash::HashMap;

use super::{
    gaps::Hidden,
    last_waits::watches_only_some_cpus,
    sched::Departure,
    sched_events::{SWITCH_KINDS, SchedEvents, SchedRole},
};
use crate::{
    error::Result,
    format::{
        record::Body,
        uapi::{PERF_RECORD_COMM, PERF_RECORD_EXIT, PERF_RECORD_FORK, PERF_RECORD_SAMPLE},
    },
    progress::Progress,
    recording::{
        Recording,
        order::replay,
        row::{Row, Selection},
    },
    resolve::task_cache::TaskCache,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Running,
    /// Waiting for a CPU.
    Runnable,
    Blocked,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Runnable => "runnable",
            Self::Blocked => "blocked",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Stretch {
    pub thread: u32,
    /// `None` where records were lost, or where the recording does not show a thread arriving on a CPU.
    pub state: Option<State>,
    pub start: u64,
    pub end: u64,
    /// The record with which it began.
    pub cause: Row,
    /// For a wait, how the thread last left a CPU.
    pub left: Option<Departure>,
    /// For a sleep, the wakeup that ended it.
    pub wakeup: Option<Row>,
}

struct Life {
    /// Its end is the last time at which it was known to hold.
    current: Stretch,
    /// How many losses there had been by then.
    losses: usize,
    /// Whether it has a record of its own. Other threads' switches also name those that are not recorded.
    is_recorded: bool,
    /// A tracepoint has told of a switch, whose record is still to come.
    awaits_record: bool,
    has_exited: bool,
}

struct Tracker<'a> {
    recording: &'a Recording,
    emit: &'a mut dyn FnMut(Stretch) -> Result<()>,
    tasks: TaskCache<'a>,
    has_switch_records: bool,
    /// Whether the idle task is recorded, and so all tasks are.
    sees_all: bool,
    lives: Vec<Option<Life>>,
    /// In a pid namespace, tracepoints know a thread by another number than its samples do.
    by_kernel_tid: HashMap<i32, u32>,
    is_in_namespace: bool,
    /// The threads that have been seen.
    by_process: HashMap<u32, Vec<u32>>,
    /// When each loss may have begun.
    losses: Vec<u64>,
}

/// Emits each thread's stretches in order.
pub fn list_states(
    recording: &Recording,
    progress: &Progress,
    emit: &mut dyn FnMut(Stretch) -> Result<()>,
) -> Result<()> {
    let Some(events) = SchedEvents::of(recording) else {
        return Ok(());
    };
    let hidden = Hidden::of(recording);
    // Between two records of one CPU, a waiting thread may have run on another, whose buffer was full.
    let mut emit_known = |stretch: Stretch| {
        let is_wait = matches!(stretch.state, Some(State::Blocked | State::Runnable));
        let Some(doubt) = hidden
            .first_between(stretch.start, stretch.end)
            .filter(|_| is_wait)
        else {
            return emit(stretch);
        };
        let stretch = Stretch {
            wakeup: None,
            ..stretch
        };
        let parts = [
            Stretch {
                end: doubt,
                ..stretch
            },
            Stretch {
                state: None,
                start: doubt,
                left: None,
                ..stretch
            },
        ];
        parts
            .into_iter()
            .filter(|part| part.start < part.end)
            .try_for_each(&mut *emit)
    };
    let mut tracker = Tracker {
        recording,
        emit: &mut emit_known,
        by_process: HashMap::default(),
        tasks: TaskCache::new(recording),
        has_switch_records: events.has_switch_records,
        sees_all: false,
        lives: recording.tasks.threads.iter().map(|_| None).collect(),
        by_kernel_tid: HashMap::default(),
        is_in_namespace: false,
        losses: Vec::new(),
    };
    let kinds = [
        PERF_RECORD_SAMPLE,
        PERF_RECORD_FORK,
        PERF_RECORD_EXIT,
        PERF_RECORD_COMM,
    ];
    let selection = Selection {
        by_member: false,
        ..Selection::of(
            kinds
                .into_iter()
                .fold(SWITCH_KINDS, |all, kind| all.with(kind)),
        )
    };
    let mut losses = hidden.spans().iter().peekable();
    replay(recording, progress, &selection, |row| {
        let Some(now) = row.time().filter(|_| !row.is_off_cpu) else {
            return Ok(());
        };
        while let Some(loss) = losses.next_if(|loss| loss.end <= now) {
            tracker.losses.push(loss.start);
        }
        let role = row.event_index().and_then(|event| events.roles[event]);
        tracker.take(row, now, role.filter(|_| row.is_sample))
    })?;
    tracker.losses.extend(losses.map(|loss| loss.start));
    tracker.finish()
}

impl Tracker<'_> {
    fn take(&mut self, row: &Row, now: u64, role: Option<SchedRole>) -> Result<()> {
        let task = self.recording.task(row);
        self.sees_all |= task.is_some_and(|task| task.1 == 0);
        let own = task
            .filter(|task| task.1 > 0)
            .and_then(|task| self.tasks.task_at(task, row).thread);
        if let Some(thread) = own {
            match self.recording.body(row).filter(|_| !row.is_sample) {
                Some(Body::Switch {
                    is_out: true,
                    preempted,
                    ..
                }) => {
                    let departure = Departure {
                        row: *row,
                        state: None,
                        is_runnable: preempted,
                    };
                    self.leave(thread, now, departure)?;
                }
                Some(Body::Switch { .. }) => self.arrive(thread, row, now, true)?,
                Some(Body::Fork(_)) => {
                    self.life(thread, row, now)?.is_recorded = true;
                    self.change(thread, row, now, State::Runnable)?;
                }
                Some(Body::Exit(_)) => {
                    self.witness(thread, row, now)?;
                    self.change(thread, row, now, State::Blocked)?;
                    self.life(thread, row, now)?.has_exited = true;
                }
                Some(Body::Comm { is_exec, .. }) => self.rename(thread, row, now, is_exec)?,
                _ => self.witness(thread, row, now)?,
            }
        }
        role.and_then(|role| self.hit(row, now, own, role))
            .unwrap_or(Ok(()))
    }

    fn hit(
        &mut self,
        row: &Row,
        now: u64,
        own: Option<u32>,
        role: SchedRole,
    ) -> Option<Result<()>> {
        let payload = self.recording.payload(row)?;
        match role {
            SchedRole::Switch(fields) => {
                let switch = fields.read(row, payload)?;
                let left = own.map_or(Ok(()), |thread| {
                    if self.recording.tasks.threads[thread as usize].tid != switch.previous {
                        self.is_in_namespace = true;
                        self.by_kernel_tid.insert(switch.previous, thread);
                    }
                    self.leave(thread, now, switch.departure)
                });
                let next = self.named(switch.next, row);
                Some(left.and_then(|()| {
                    next.map_or(Ok(()), |thread| self.arrive(thread, row, now, false))
                }))
            }
            SchedRole::Wakeup { tid: woken } => {
                let thread = self.named(woken.integer(payload)? as i32, row)?;
                Some(self.wake(thread, row, now))
            }
            SchedRole::Runtime { .. } => None,
        }
    }

    /// The thread that a tracepoint's field names.
    fn named(&mut self, tid: i32, row: &Row) -> Option<u32> {
        match tid {
            ..=0 => None,
            _ if self.is_in_namespace => self.by_kernel_tid.get(&tid).copied(),
            _ => self.tasks.task_at((-1, tid), row).thread,
        }
    }

    /// The thread, whose state is unknown from the first loss on that it has not been seen after.
    fn life(&mut self, thread: u32, row: &Row, now: u64) -> Result<&mut Life> {
        if self.lives[thread as usize].is_none() {
            let process = self.recording.tasks.threads[thread as usize].process;
            self.by_process.entry(process).or_default().push(thread);
        }
        let life = self.lives[thread as usize].get_or_insert(Life {
            current: Stretch {
                thread,
                state: None,
                start: now,
                end: now,
                cause: *row,
                left: None,
                wakeup: None,
            },
            losses: self.losses.len(),
            is_recorded: false,
            awaits_record: false,
            has_exited: false,
        });
        if let Some(&began) = self.losses.get(life.losses) {
            (life.losses, life.awaits_record) = (self.losses.len(), false);
            if life.current.state.is_some() {
                life.turn(
                    None,
                    row,
                    began.clamp(life.current.end, now.max(life.current.end)),
                    self.emit,
                )?;
            }
        }
        Ok(life)
    }

    fn change(&mut self, thread: u32, row: &Row, now: u64, state: State) -> Result<()> {
        self.life(thread, row, now)?;
        let life = self.lives[thread as usize].as_mut();
        life.map_or(Ok(()), |life| life.turn(Some(state), row, now, self.emit))
    }

    /// A record shows that the thread is running.
    fn witness(&mut self, thread: u32, row: &Row, now: u64) -> Result<()> {
        let has_switch_records = self.has_switch_records;
        let life = self.life(thread, row, now)?;
        life.is_recorded = true;
        match life.current.state {
            Some(State::Running) => life.current.end = now,
            // A counter can fire in the midst of a switch.
            Some(_) if has_switch_records => {}
            // It came back unseen, at any time since it left.
            _ => {
                life.current.state = None;
                self.change(thread, row, now, State::Running)?;
            }
        }
        Ok(())
    }

    /// Another thread that calls exec ends the main one, and goes on under its tid.
    fn take_over(&mut self, main: u32, row: &Row, now: u64) -> Result<()> {
        if self.lives[main as usize]
            .as_ref()
            .is_none_or(|life| !life.has_exited)
        {
            return Ok(());
        }
        let process = self.recording.tasks.threads[main as usize].process;
        for thread in self.by_process.remove(&process).unwrap_or_default() {
            self.change(thread, row, now, State::Blocked)?;
            self.life(thread, row, now)?.has_exited = true;
        }
        self.lives[main as usize] = None;
        Ok(())
    }

    /// A run goes on as another stretch, so that each name gets its own time.
    fn rename(&mut self, thread: u32, row: &Row, now: u64, is_exec: bool) -> Result<()> {
        // Any thread can rename another, so only an exec shows that this one runs.
        if is_exec {
            self.take_over(thread, row, now)?;
            self.witness(thread, row, now)?;
        }
        let life = self.lives[thread as usize].as_ref();
        if life.is_some_and(|life| {
            life.current.state == Some(State::Running) && life.losses == self.losses.len()
        }) {
            self.change(thread, row, now, State::Running)?;
        }
        Ok(())
    }

    fn arrive(&mut self, thread: u32, row: &Row, now: u64, is_record: bool) -> Result<()> {
        let life = self.life(thread, row, now)?;
        life.is_recorded |= is_record;
        let was_announced = std::mem::replace(&mut life.awaits_record, !is_record);
        if life.current.state == Some(State::Running) {
            if is_record && was_announced {
                return Ok(());
            }
            // It left unseen, after the last record that showed it running.
            let seen = life.current.end;
            self.change(thread, row, seen, State::Blocked)?;
            self.life(thread, row, now)?.current.state = None;
        }
        self.change(thread, row, now, State::Running)
    }

    fn leave(&mut self, thread: u32, now: u64, departure: Departure) -> Result<()> {
        let (row, is_record) = (&departure.row, departure.state.is_none());
        let life = self.life(thread, row, now)?;
        life.is_recorded = true;
        let was_announced = std::mem::replace(&mut life.awaits_record, !is_record);
        if life.current.state != Some(State::Running) {
            if is_record && was_announced {
                return Ok(());
            }
            life.current.state = None;
        }
        let state = if departure.is_runnable {
            State::Runnable
        } else {
            State::Blocked
        };
        self.change(thread, row, now, state)?;
        self.life(thread, row, now)?.current.left = Some(departure);
        Ok(())
    }

    fn wake(&mut self, thread: u32, row: &Row, now: u64) -> Result<()> {
        let life = self.life(thread, row, now)?;
        // A thread can be woken before it has left its CPU, and then may never leave.
        if life.current.state != Some(State::Blocked) {
            return Ok(());
        }
        let left = life.current.left;
        life.current.wakeup = Some(*row);
        self.change(thread, row, now, State::Runnable)?;
        self.life(thread, row, now)?.current.left = left;
        Ok(())
    }

    /// A last stretch goes on to the end of the recording if a change would have shown.
    fn finish(mut self) -> Result<()> {
        let sees_changes =
            (self.has_switch_records || self.sees_all) && !watches_only_some_cpus(self.recording);
        let last = self.recording.record_span.map_or(0, |span| span.1);
        for thread in 0..self.lives.len() as u32 {
            let Some(Stretch { cause, end, .. }) = self.lives[thread as usize]
                .as_ref()
                .map(|life| life.current)
            else {
                continue;
            };
            let end = if sees_changes { last.max(end) } else { end };
            self.change(thread, &cause, end, State::Blocked)?;
        }
        Ok(())
    }
}

impl Life {
    /// Ends the current stretch, and begins another.
    fn turn(
        &mut self,
        state: Option<State>,
        row: &Row,
        now: u64,
        emit: &mut dyn FnMut(Stretch) -> Result<()>,
    ) -> Result<()> {
        let now = now.max(self.current.start);
        let next = Stretch {
            state,
            start: now,
            end: now,
            cause: *row,
            left: None,
            wakeup: None,
            ..self.current
        };
        let ended = Stretch {
            end: now,
            ..std::mem::replace(&mut self.current, next)
        };
        if self.is_recorded && !self.has_exited && ended.start < ended.end {
            emit(ended)?;
        }
        Ok(())
    }
}

/// Whether a tracepoint was hit in an interrupt handler or a softirq, and so not by the thread that it names.
pub fn is_in_interrupt(recording: &Recording, row: &Row) -> Option<bool> {
    const COMMON_FLAGS: usize = 2;
    const TRACE_FLAG_HARDIRQ: u8 = 0x08;
    const TRACE_FLAG_SOFTIRQ: u8 = 0x10;
    let flags = recording.payload(row)?.get(COMMON_FLAGS)?;
    Some(flags & (TRACE_FLAG_HARDIRQ | TRACE_FLAG_SOFTIRQ) != 0)
}
