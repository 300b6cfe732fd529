use perf_recording::analysis::counters::{Counter, list_counters};

use crate::tables::schema::{column::Column, table::Table};

type C = Column<Counter>;

pub fn table() -> Table {
    let columns = vec![
        C::time(
            "time",
            "When it was read. For `perf stat`, the end of the interval, since the start",
            |_, counter| counter.time,
        ),
        C::text("event", "The event's name", |r, counter| {
            Some(&r.recording.metadata.events[counter.event? as usize].name)
        }),
        C::int("pid", "The process", |_, counter| counter.pid),
        C::int("tid", "The thread", |_, counter| counter.tid),
        C::int("cpu", "The CPU", |_, counter| counter.cpu),
        C::int(
            "value",
            "The count. For `perf stat`, within the interval",
            |_, counter| Some(counter.reading.value),
        ),
        C::duration(
            "enabled",
            "Nanoseconds for which the event was switched on",
            |_, counter| counter.reading.enabled,
        ),
        C::duration(
            "running",
            "Nanoseconds for which it had a counter",
            |_, counter| counter.reading.running,
        ),
        C::int(
            "scaled",
            "`value` made up for the time without a counter; NULL if that cannot be done",
            |_, counter| counter.scaled(),
        ),
        C::text("source", "`READ` or `STAT`", |_, counter| {
            Some(if counter.is_stat { "STAT" } else { "READ" })
        }),
        C::id("thread_id", "The row of `threads`", |r, counter| {
            r.task_at((counter.pid.unwrap_or(-1), counter.tid?), &counter.row)
                .thread
        }),
    ];
    Table::listed("counters", "A counter reading", list_counters, columns)
        .recorded_by("perf stat record, or perf record -s")
}
