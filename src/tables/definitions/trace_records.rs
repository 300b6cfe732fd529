use perf_recording::{
    format::{
        record::{Kinds, kind_name},
        uapi::*,
    },
    recording::{
        order::{Untimed, is_closing},
        row::{Row, Selection},
    },
    resolve::resolver::Resolver,
};

use super::{common, records};
use crate::tables::{
    scan::row_source::RowSource,
    schema::{column::Column, key::Key, table::Table},
};

type C = Column<Row>;

fn time(r: &Resolver, row: &Row) -> Option<u64> {
    row.time().or_else(|| {
        r.recording.record_span.map(|(first, last)| {
            if is_closing(r.recording, row) {
                last
            } else {
                first
            }
        })
    })
}

pub fn table() -> Table {
    let kinds = Kinds::of(&[
        PERF_RECORD_SAMPLE,
        PERF_RECORD_COMM,
        PERF_RECORD_FORK,
        PERF_RECORD_EXIT,
        PERF_RECORD_MMAP,
        PERF_RECORD_MMAP2,
        PERF_RECORD_SWITCH,
        PERF_RECORD_SWITCH_CPU_WIDE,
        PERF_RECORD_LOST,
        PERF_RECORD_LOST_SAMPLES,
    ]);
    let mut rows = RowSource::selected(move |_| Selection::of(kinds));
    rows.untimed = Untimed::ByRole;
    let columns = vec![
        C::time(
            "time",
            "Its time. Start-up records take the recording's first time, and closing ones its last",
            |r, row| time(r, row),
        )
        .rising(),
        common::cpu(),
        common::pid(),
        common::tid(),
        common::comm(),
        C::text(
            "event",
            "A sample's event, or the type of another record",
            |r, row| match row.is_sample {
                true => Some(&r.recording.event(row)?.name),
                false => kind_name(r.recording.record(row)?.kind),
            },
        )
        .by(Key::Kind),
        records::detail(),
        C::flag(
            "time_known",
            "Whether the record itself has that time",
            |_, row| Some(row.time().is_some()),
        ),
        C::id(
            "sequence",
            "Orders rows of equal time: start-up records, the others as written, then closing ones",
            |r, row| {
                let phase = if row.time().is_some() {
                    1
                } else {
                    2 * u64::from(is_closing(r.recording, row))
                };
                Some(phase << 38 | row.id())
            },
        )
        .rising(),
        common::period(),
        C::id(
            "sample_id",
            "For a sample, its row of `samples`",
            |_, row| row.is_sample.then(|| row.id()),
        )
        .by(Key::Row),
    ];
    Table::scanned(
        "trace_records",
        "A sample or a task event: comm, fork, exit, mmap, switch or loss",
        rows,
        columns,
    )
}
