//! Columns that several tables of records have.

use perf_recording::{recording::row::Row, resolve::resolver::Resolver};

use crate::{
    tables::schema::{column::Column, key::Key},
    units::Unit,
};

type C = Column<Row>;

pub fn sample_id() -> C {
    C::id(
        "sample_id",
        "The sample, unique among all that is open",
        |_, row| row.is_sample.then(|| row.id()),
    )
    .rising()
}

pub fn time() -> C {
    C::time("time", "Nanoseconds on the recording's clock", |_, row| {
        row.time()
    })
    .rising()
}

pub fn elapsed() -> C {
    C::duration("elapsed", "Nanoseconds since the first sample", |r, row| {
        row.time()?.checked_sub(r.recording.sample_span?.0)
    })
    .rising()
}

pub fn file_offset() -> C {
    let doc = "Where the record starts. In a compressed recording or a folder, counted over all records end to end";
    C::int("file_offset", doc, |_, row| Some(row.position)).rising()
}

pub fn event() -> C {
    C::text("event", "The event's name", |r, row| {
        Some(&r.recording.event(row)?.name)
    })
    .by(Key::Event)
}

pub fn period() -> C {
    C::int(
        "period",
        "How many events the sample stands for",
        |r, row| r.recording.period(row),
    )
    .in_unit(Unit::Period)
}

pub fn pid() -> C {
    C::int("pid", "The process", |r, row| {
        Some(r.recording.task(row)?.0).filter(|&pid| pid != -1 || !r.recording.is_traced(row))
    })
}

pub fn tid() -> C {
    C::int("tid", "The thread", |r, row| Some(r.recording.task(row)?.1))
}

pub fn thread_id() -> C {
    C::id(
        "thread_id",
        "The row of `threads`, which tells the lives of a reused tid apart",
        |r, row| r.task(row)?.thread,
    )
}

pub fn cpu() -> C {
    C::int("cpu", "The CPU", |r, row| r.recording.cpu(row))
}

pub fn comm_at<'r>(r: &'r mut Resolver, row: &'r Row) -> Option<&'r str> {
    Some(r.recording.tasks.name(r.task(row)?.name?))
}

pub fn comm() -> C {
    C::text("comm", "The thread's name at that time", comm_at).by(Key::Names)
}

/// The columns of a sample that its frames and branches repeat.
pub fn of_sample() -> Vec<C> {
    vec![time(), pid(), tid(), thread_id(), cpu(), comm()]
}
