use perf_recording::{
    analysis::{
        last_waits::LastWait,
        sched::{departure_state, list_last_waits},
    },
    resolve::resolver::Resolver,
    state::tasks::TaskState,
};

use super::sched_slices::{departed_task, traced_name};
use crate::tables::schema::{column::Column, table::Table};

type C = Column<LastWait>;

fn task<'r>(r: &'r mut Resolver, wait: &LastWait) -> &'r TaskState {
    let task = departed_task(r, &wait.left).unwrap_or((-1, wait.tid));
    r.task_at(task, &wait.left.row)
}

pub fn table() -> Table {
    let columns = vec![
        C::id("thread_id", "The row of `threads`", |r, wait| {
            task(r, wait).thread
        }),
        C::int("tid", "The thread", |_, wait| Some(wait.tid)),
        C::string("comm", "The thread's name", |r, wait| {
            let name = task(r, wait)
                .name
                .map(|name| r.recording.tasks.name(name).to_owned());
            name.or_else(|| traced_name(r, &wait.left))
        }),
        C::time("start_time", "When it left its CPU", |_, wait| {
            wait.left.row.time()
        }),
        C::duration(
            "duration",
            "Nanoseconds until it was woken, or else until the recording's last record",
            |r, wait| {
                wait.woken
                    .or(Some(r.recording.record_span?.1))?
                    .checked_sub(wait.left.row.time()?)
            },
        ),
        C::flag(
            "unfinished",
            "Whether it was still asleep at the end",
            |_, wait| Some(wait.woken.is_none()),
        ),
        C::text(
            "state",
            "How it left, as in `sched_slices.end_state`",
            |r, wait| departure_state(r.recording, &wait.left),
        ),
        C::id(
            "sample_id",
            "The sched_switch sample of that moment, with its stack",
            |_, wait| wait.left.row.is_sample.then(|| wait.left.row.id()),
        ),
        C::int("pid", "The process", |r, wait| {
            Some(r.recording.tasks.threads[task(r, wait).thread? as usize].pid)
        }),
    ];
    Table::listed(
        "last_waits",
        "A sleep after which a thread was not seen to run again",
        list_last_waits,
        columns,
    )
    .recorded_by("perf sched record, or perf record --switch-events")
}
