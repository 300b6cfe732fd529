use perf_recording::{resolve::resolver::Resolver, state::tasks::Thread};

use crate::tables::schema::{column::Column, table::Table};

type C = Column<usize>;

fn thread<'a>(r: &Resolver<'a>, index: &usize) -> &'a Thread {
    &r.recording.tasks.threads[*index]
}

pub fn table() -> Table {
    let columns = vec![
        C::id(
            "thread_id",
            "The thread, unique among all that is open",
            |_, row| Some(*row as u64),
        ),
        C::id(
            "parent_thread_id",
            "The thread that created it",
            |r, row| thread(r, row).parent,
        ),
        C::int("pid", "The process", |r, row| Some(thread(r, row).pid)),
        C::int(
            "tid",
            "The thread's number, which the kernel reuses",
            |r, row| Some(thread(r, row).tid),
        ),
        C::int("ppid", "The parent of its process", |r, row| {
            r.recording.tasks.processes[thread(r, row).process as usize].ppid
        }),
        C::text("comm", "Its last name", |r, row| {
            r.recording.tasks.last_name(thread(r, row))
        }),
        C::time(
            "start_time",
            "When it was created, if that was recorded",
            |r, row| thread(r, row).start_time,
        ),
        C::time(
            "end_time",
            "When it exited, if that was recorded",
            |r, row| thread(r, row).end_time,
        ),
        C::int("ptid", "The tid of the thread that created it", |r, row| {
            Some(thread(r, &(thread(r, row).parent? as usize)).tid)
        }),
        C::int("depth", "How many ancestors it has", |r, row| {
            Some(thread(r, row).depth)
        }),
        C::id(
            "tree_order",
            "Its place when parents come before children, and siblings go by tid",
            |r, row| Some(thread(r, row).tree_order),
        ),
        C::int(
            "subtree_size",
            "Itself and its descendants, which follow it in `tree_order`",
            |r, row| Some(thread(r, row).subtree_size),
        ),
    ];
    Table::indexed(
        "threads",
        "A thread's life; a reused tid gives two",
        |recording| recording.tasks.threads.len(),
        columns,
    )
}
