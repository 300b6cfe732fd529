use perf_recording::{
    format::{
        record::{Body, Kinds},
        uapi::{PERF_RECORD_SWITCH, PERF_RECORD_SWITCH_CPU_WIDE},
    },
    recording::row::{Row, Selection},
    resolve::resolver::Resolver,
};

use super::common;
use crate::tables::{
    scan::row_source::RowSource,
    schema::{column::Column, table::Table},
};

type C = Column<Row>;

struct Switch {
    is_out: bool,
    preempted: bool,
    other: Option<(i32, i32)>,
}

fn switch(r: &Resolver, row: &Row) -> Option<Switch> {
    let Body::Switch {
        is_out,
        preempted,
        other,
    } = r.recording.body(row)?
    else {
        return None;
    };
    Some(Switch {
        is_out,
        preempted,
        other,
    })
}

pub fn table() -> Table {
    let rows = RowSource::selected(|_| {
        Selection::of(Kinds::of(&[
            PERF_RECORD_SWITCH,
            PERF_RECORD_SWITCH_CPU_WIDE,
        ]))
    });
    let mut columns = common::of_sample();
    columns.extend([
        C::flag(
            "is_out",
            "Whether the thread left the CPU, as opposed to getting it",
            |r, row| Some(switch(r, row)?.is_out),
        ),
        C::flag(
            "preempted",
            "Whether it left while still runnable",
            |r, row| {
                switch(r, row)
                    .filter(|switch| switch.is_out)
                    .map(|switch| switch.preempted)
            },
        ),
        C::int(
            "other_pid",
            "In a system-wide recording, the process that came next or before",
            |r, row| Some(switch(r, row)?.other?.0),
        ),
        C::int(
            "other_tid",
            "The thread that came next or before",
            |r, row| Some(switch(r, row)?.other?.1),
        ),
        common::file_offset(),
    ]);
    Table::scanned(
        "switches",
        "A thread getting or leaving a CPU",
        rows,
        columns,
    )
    .recorded_by("perf record --switch-events")
}
