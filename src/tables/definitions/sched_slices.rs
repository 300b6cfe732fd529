use perf_recording::{
    analysis::sched::{Departure, Slice, departure_state, list_slices},
    format::bytes::text,
    resolve::resolver::Resolver,
    state::tasks::TaskState,
};

use crate::tables::schema::{column::Column, table::Table};

type C = Column<Slice>;

/// In a pid namespace, a tracepoint's fields and its sample give one thread different numbers.
pub fn departed_task(r: &Resolver, departure: &Departure) -> Option<(i32, i32)> {
    r.recording.task(&departure.row).filter(|task| task.1 > 0)
}

fn task<'r>(r: &'r mut Resolver, slice: &Slice) -> &'r TaskState {
    let sampled = slice.end.and_then(|end| departed_task(r, &end));
    r.task_at(sampled.unwrap_or((-1, slice.tid)), &slice.seen)
}

/// sched_switch names the task itself, which helps where no COMM record does.
pub fn traced_name(r: &Resolver, departure: &Departure) -> Option<String> {
    let row = &departure.row;
    let field = r
        .recording
        .event(row)?
        .format
        .as_ref()?
        .field("prev_comm")?;
    Some(text(field.bytes(r.recording.payload(row)?)?).into_owned())
}

pub fn table() -> Table {
    let columns = vec![
        C::id("thread_id", "The row of `threads`", |r, slice| {
            task(r, slice).thread
        }),
        C::int("tid", "The thread; 0 is idle", |_, slice| Some(slice.tid)),
        C::string("comm", "The thread's name at the end", |r, slice| {
            task(r, slice)
                .name
                .map(|name| r.recording.tasks.name(name).to_owned())
                .or_else(|| traced_name(r, slice.end.as_ref()?))
        }),
        C::int("cpu", "The CPU", |_, slice| slice.cpu),
        C::time("start_time", "When it got the CPU", |_, slice| slice.start),
        C::duration(
            "duration",
            "Nanoseconds on the CPU; NULL unless both ends were seen",
            |_, slice| slice.duration,
        ),
        C::duration(
            "delay",
            "Nanoseconds for which it was runnable before it ran",
            |_, slice| slice.delay,
        ),
        C::text(
            "end_state",
            "How it left: `R` or `R+` runnable, `S`, `D` and so on. Without sched_switch, `R` or `blocked`",
            |r, slice| departure_state(r.recording, slice.end.as_ref()?),
        ),
        C::int(
            "waker_tid",
            "The thread that was running when it was woken",
            |_, slice| Some(slice.waker?.0),
        ),
        C::int("pid", "The process", |r, slice| {
            Some(r.recording.tasks.threads[task(r, slice).thread? as usize].pid)
        }),
        C::time("end_time", "When it left the CPU", |_, slice| {
            slice.end?.row.time()
        }),
        C::duration(
            "wait",
            "Nanoseconds since it last left a CPU, `delay` included",
            |_, slice| slice.start?.checked_sub(slice.previous?.row.time()?),
        ),
        C::text("wait_state", "How it last left a CPU", |r, slice| {
            departure_state(r.recording, slice.previous.as_ref()?)
        }),
        C::id(
            "wait_sample_id",
            "The sched_switch sample of that moment, with its stack",
            |_, slice| {
                slice
                    .previous
                    .filter(|left| left.row.is_sample)
                    .map(|left| left.row.id())
            },
        ),
        C::id(
            "waker_thread_id",
            "The waker's row of `threads`",
            |r, slice| r.task(&slice.waker?.1)?.thread,
        ),
        C::duration(
            "cpu_time",
            "Nanoseconds that the scheduler charged it, from sched_stat_runtime",
            |_, slice| slice.cpu_time,
        ),
        C::id(
            "waker_sample_id",
            "The sample of the wakeup, with the waker's stack",
            |_, slice| Some(slice.waker?.1.id()),
        ),
    ];
    Table::listed(
        "sched_slices",
        "A thread's stretch on a CPU",
        list_slices,
        columns,
    )
    .recorded_by("perf sched record, or perf record --switch-events")
}
