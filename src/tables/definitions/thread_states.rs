use perf_recording::{
    analysis::{
        sched::departure_state,
        states::{Stretch, is_in_interrupt, list_states},
    },
    recording::row::Row,
    resolve::resolver::Resolver,
    state::tasks::Thread,
};

use crate::tables::schema::{column::Column, table::Table};

type C = Column<Stretch>;

fn thread<'a>(r: &Resolver<'a>, stretch: &Stretch) -> &'a Thread {
    &r.recording.tasks.threads[stretch.thread as usize]
}

fn switch_sample(stretch: &Stretch) -> Option<Row> {
    stretch
        .left
        .map(|left| left.row)
        .filter(|row| row.is_sample)
}

/// An interrupt only borrows the thread that was running.
fn waking_sample(r: &Resolver, stretch: &Stretch) -> Option<Row> {
    stretch
        .wakeup
        .filter(|row| is_in_interrupt(r.recording, row) == Some(false))
}

pub fn table() -> Table {
    let columns = vec![
        C::id("thread_id", "The row of `threads`", |_, stretch| {
            Some(stretch.thread)
        }),
        C::int("pid", "The process", |r, stretch| {
            Some(thread(r, stretch).pid)
        }),
        C::int("tid", "The thread", |r, stretch| {
            Some(thread(r, stretch).tid)
        }),
        C::text("comm", "The thread's name at the start", |r, stretch| {
            let Thread { pid, tid, .. } = *thread(r, stretch);
            Some(
                r.recording
                    .tasks
                    .name(r.task_at((pid, tid), &stretch.cause).name?),
            )
        }),
        C::text(
            "state",
            "`running`, `runnable` while it waits for a CPU, or `blocked`; NULL where the recording does not show it",
            |_, stretch| Some(stretch.state?.name()),
        ),
        C::time("start_time", "When it began", |_, stretch| {
            Some(stretch.start)
        }),
        C::time(
            "end_time",
            "When it ended, and the thread's next began",
            |_, stretch| Some(stretch.end),
        ),
        C::duration("duration", "Nanoseconds between the two", |_, stretch| {
            Some(stretch.end - stretch.start)
        }),
        C::text(
            "wait_state",
            "For a wait, how the thread left its CPU, as in `sched_slices`",
            |r, stretch| departure_state(r.recording, stretch.left.as_ref()?),
        ),
        C::id(
            "wait_sample_id",
            "The sched_switch sample of that moment",
            |_, stretch| Some(switch_sample(stretch)?.id()),
        ),
        C::id(
            "stack_id",
            "That sample's stack, as in `samples`",
            |r, stretch| {
                r.stack(&switch_sample(stretch)?)
                    .map(|stack| r.stack_hash(stack))
            },
        ),
        C::id(
            "waker_sample_id",
            "For a sleep, the sample of the wakeup that ended it",
            |_, stretch| Some(stretch.wakeup?.id()),
        ),
        C::flag(
            "woken_by_interrupt",
            "Whether that came from an interrupt, as those of devices and timers do",
            |r, stretch| is_in_interrupt(r.recording, &stretch.wakeup?),
        ),
        C::id(
            "waker_thread_id",
            "Otherwise, the waker's row of `threads`",
            |r, stretch| r.task(&waking_sample(r, stretch)?)?.thread,
        ),
        C::int("waker_tid", "That thread", |r, stretch| {
            Some(r.recording.task(&waking_sample(r, stretch)?)?.1)
        }),
    ];
    let doc = "A stretch in which a thread ran, waited for a CPU, or was blocked";
    Table::listed("thread_states", doc, list_states, columns)
        .recorded_by("perf record -g -e sched:sched_switch -e sched:sched_waking --switch-events")
}
