use perf_recording::{
    resolve::resolver::Resolver,
    state::tasks::{Naming, Thread},
};

use crate::tables::schema::{column::Column, table::Table};

type C = Column<usize>;

fn naming<'a>(r: &Resolver<'a>, index: &usize) -> &'a Naming {
    &r.recording.tasks.namings[*index]
}

fn thread<'a>(r: &Resolver<'a>, index: &usize) -> &'a Thread {
    &r.recording.tasks.threads[naming(r, index).thread as usize]
}

pub fn table() -> Table {
    let columns = vec![
        C::time(
            "time",
            "When; NULL for a name that it had from the start",
            |r, row| naming(r, row).time,
        ),
        C::int("pid", "The process", |r, row| Some(thread(r, row).pid)),
        C::int("tid", "The thread", |r, row| Some(thread(r, row).tid)),
        C::id("thread_id", "The row of `threads`", |r, row| {
            Some(naming(r, row).thread)
        }),
        C::text("comm", "The new name", |r, row| Some(&naming(r, row).name)),
        C::flag("is_exec", "Whether exec gave the name", |r, row| {
            Some(naming(r, row).is_exec)
        }),
    ];
    Table::indexed(
        "comms",
        "A naming of a thread",
        |recording| recording.tasks.namings.len(),
        columns,
    )
}
