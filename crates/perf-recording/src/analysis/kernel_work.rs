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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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

/// The kind, the number, and the CPU or the thread to which it is tied.
type WorkKey = (WorkKind, u64, Option<u32>);

pub fn list_kernel_work(
    recording: &Recording,
    progress: &Progress,
    emit: &mut dyn FnMut(Work) -> Result<()>,
) -> Result<()> {
    // Each value comes with the number of losses that there had been by then.
    let mut requested = HashMap::<WorkKey, (u64, u64)>::default();
    let mut running = HashMap::<WorkKey, (Work, u64)>::default();
    let (roles, hidden) = (roles(recording, role), Hidden::of(recording));
    replay_hits(
        recording,
        progress,
        &roles,
        |row, (kind, step, number, function), losses| {
            let number = recording
                .payload(row)
                .and_then(|payload| number.integer(payload));
            let (Some(number), Some(time)) = (number, row.time()) else {
                return Ok(());
            };
            // An interrupt stays on its CPU. A work item is queued from anywhere, and its thread may move.
            let (request, run) = match kind {
                WorkKind::Workqueue => {
                    (None, recording.task(row).map(|task| task.1.cast_unsigned()))
                }
                _ => (recording.cpu(row), recording.cpu(row)),
            };
            let (request, run) = ((kind, number, request), (kind, number, run));
            let since = |(then, losses_then)| {
                let may_have_strayed =
                    kind == WorkKind::Workqueue && hidden.first_between(then, time).is_some();
                time.checked_sub(then)
                    .filter(|_| losses_then == losses && !may_have_strayed)
            };
            match step {
                // A softirq runs once for all its raises. A work item that is queued again was cancelled meanwhile.
                Step::Request if kind == WorkKind::Softirq => {
                    requested.entry(request).or_insert((time, losses));
                }
                Step::Request => {
                    requested.insert(request, (time, losses));
                }
                Step::Start => {
                    let delay = requested.remove(&request).and_then(since);
                    let work = Work {
                        row: *row,
                        cpu: recording.cpu(row),
                        function: function
                            .and_then(|function| function.integer(recording.payload(row)?)),
                        kind,
                        number,
                        duration: None,
                        delay,
                    };
                    if let Some((unfinished, _)) = running.insert(run, (work, losses)) {
                        emit(unfinished)?;
                    }
                }
                Step::End => {
                    if let Some((work, losses_then)) = running.remove(&run) {
                        let duration = since((work.row.stamp, losses_then));
                        emit(Work { duration, ..work })?;
                    }
                }
            }
            Ok(())
        },
    )?;
    let mut unfinished: Vec<_> = running.into_values().map(|(work, _)| work).collect();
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
