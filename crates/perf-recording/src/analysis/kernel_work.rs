//! Interrupt handlers, softirqs and the items of work queues, each from its start to its end.

use foldhash::HashMap;

use super::{
    gaps::Hidden,
    hits::{field_of, replay_hits, roles},
};
use crate::{
    error::Result,
    format::tracing::{TraceField, TraceFormat},
    progress::Progress,
    recording::{Recording, row::Row},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WorkKind {
    Irq,
    Softirq,
    Workqueue,
}

#[derive(Clone, Copy)]
pub struct Work {
    /// The sample of its start.
    pub row: Row,
    pub cpu: Option<u32>,
    pub kind: WorkKind,
    /// The number of the interrupt or the softirq, or the address of the work item.
    pub number: u64,
    /// The address of a work item's function.
    pub function: Option<u64>,
    pub duration: Option<u64>,
    /// Since it was first asked for.
    pub delay: Option<u64>,
}

#[derive(Clone, Copy)]
enum Step {
    Request,
    Start,
    End,
}

/// With the fields of the number and of the function.
fn role(format: &TraceFormat) -> Option<(WorkKind, Step, &TraceField, Option<&TraceField>)> {
    let (kind, step) = match (&*format.system, &*format.name) {
        ("irq", "irq_handler_entry") => (WorkKind::Irq, Step::Start),
        ("irq", "irq_handler_exit") => (WorkKind::Irq, Step::End),
        ("irq", "softirq_raise") => (WorkKind::Softirq, Step::Request),
        ("irq", "softirq_entry") => (WorkKind::Softirq, Step::Start),
        ("irq", "softirq_exit") => (WorkKind::Softirq, Step::End),
        ("workqueue", "workqueue_activate_work") => (WorkKind::Workqueue, Step::Request),
        ("workqueue", "workqueue_execute_start") => (WorkKind::Workqueue, Step::Start),
        ("workqueue", "workqueue_execute_end") => (WorkKind::Workqueue, Step::End),
        _ => return None,
    };
    let number = match kind {
        WorkKind::Irq => "irq",
        WorkKind::Softirq => "vec",
        WorkKind::Workqueue => "work",
    };
    Some((kind, step, format.field(number)?, format.field("function")))
}

/// The number, and in one word the kind and the CPU or the thread to which it is tied.
type WorkKey = (u64, u64);

fn key(kind: WorkKind, number: u64, tie: Option<u32>) -> WorkKey {
    (number, (kind as u64) << 33 | tie.map_or(1 << 32, u64::from))
}

/// What is under way for one key. Each value comes with the number of losses that there had been by then.
#[derive(Default)]
struct Pending {
    requested: Option<(u64, u64)>,
    running: Option<(Work, u64)>,
}

pub fn list_kernel_work(
    recording: &Recording,
    progress: &Progress,
    emit: &mut dyn FnMut(Work) -> Result<()>,
) -> Result<()> {
    let roles = roles(recording, role);
    if roles.iter().all(Option::is_none) {
        return Ok(());
    }
    let (hidden, mut all) = (
        Hidden::of(recording),
        HashMap::<WorkKey, Pending>::default(),
    );
    let mut sweep_at = 1024;
    replay_hits(
        recording,
        progress,
        &roles,
        |row, (kind, step, number, function), losses| {
            let payload = recording.payload(row).unwrap_or_default();
            let (Some(number), Some(time)) = (number.integer(payload), row.time()) else {
                return Ok(());
            };
            // Most keys come again soon, so idle ones are dropped only now and then.
            if all.len() >= sweep_at {
                all.retain(|_, pending| pending.requested.is_some() || pending.running.is_some());
                sweep_at = sweep_at.max(2 * all.len());
            }
            // An interrupt stays on its CPU. A work item is queued from anywhere, and its thread may move.
            let (cpu, is_item) = (recording.cpu(row), kind == WorkKind::Workqueue);
            let (request, run) = match is_item {
                true => (None, recording.task(row).map(|task| task.1.cast_unsigned())),
                false => (cpu, cpu),
            };
            let since = |(then, losses_then)| {
                let may_have_strayed = is_item && hidden.first_between(then, time).is_some();
                time.checked_sub(then)
                    .filter(|_| losses_then == losses && !may_have_strayed)
            };
            let tie = if matches!(step, Step::End) {
                run
            } else {
                request
            };
            let mut pending = all.entry(key(kind, number, tie)).or_default();
            match step {
                // A softirq runs once for all its raises. A work item that is queued again was cancelled meanwhile.
                Step::Request if kind == WorkKind::Softirq && pending.requested.is_some() => {}
                Step::Request => pending.requested = Some((time, losses)),
                Step::Start => {
                    let delay = pending.requested.take().and_then(since);
                    if is_item {
                        pending = all.entry(key(kind, number, run)).or_default();
                    }
                    if let Some((unfinished, _)) = &pending.running {
                        emit(*unfinished)?;
                    }
                    let function = function.and_then(|function| function.integer(payload));
                    let work = Work {
                        row: *row,
                        cpu,
                        function,
                        kind,
                        number,
                        duration: None,
                        delay,
                    };
                    pending.running = Some((work, losses));
                }
                Step::End => {
                    if let Some((work, losses_then)) = &pending.running {
                        let duration = since((work.row.stamp, *losses_then));
                        emit(Work { duration, ..*work })?;
                    }
                    pending.running = None;
                }
            }
            Ok(())
        },
    )?;
    let running = all.into_values().filter_map(|pending| pending.running);
    let mut unfinished: Vec<_> = running.map(|(work, _)| work).collect();
    unfinished.sort_by_key(|work| work.row.position);
    unfinished.into_iter().try_for_each(emit)
}

impl Work {
    /// The name of an interrupt handler or a softirq.
    pub fn name<'a>(&self, recording: &'a Recording) -> Option<&'a str> {
        /// Unchanged since Linux 4.5, whereas some kernels' formats have the names of constants in place of numbers.
        const SOFTIRQS: [&str; 10] = [
            "HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER",
            "RCU",
        ];
        if self.kind == WorkKind::Softirq {
            return SOFTIRQS.get(usize::try_from(self.number).ok()?).copied();
        }
        let (field, payload) = field_of(recording, &self.row, "name")?;
        let name = field.bytes(payload)?.split(|&byte| byte == 0).next()?;
        str::from_utf8(name).ok()
    }
}
