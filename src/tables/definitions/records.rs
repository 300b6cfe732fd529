use perf_recording::{
    format::record::{Kinds, kind_name},
    recording::row::{Row, Selection},
};

use super::common;
use crate::tables::{
    scan::row_source::RowSource,
    schema::{column::Column, key::Key, table::Table},
};

type C = Column<Row>;

pub fn detail() -> C {
    C::string("detail", "A line for people", |r, row| r.describe(row))
}

pub fn table() -> Table {
    let rows = RowSource::selected(|_| Selection {
        by_member: false,
        ..Selection::of(Kinds::ALL)
    });
    let columns = vec![
        common::file_offset(),
        C::text(
            "type",
            "`SAMPLE`, `MMAP2` and so on, or `UNKNOWN`",
            |r, row| Some(kind_name(r.recording.record(row)?.kind).unwrap_or("UNKNOWN")),
        )
        .by(Key::Kind),
        C::int("type_id", "The type's number", |r, row| {
            Some(r.recording.record(row)?.kind)
        }),
        C::int(
            "size",
            "Bytes, as the record's header gives them",
            |r, row| Some(r.recording.record(row)?.bytes.len()),
        ),
        common::time(),
        common::pid(),
        common::tid(),
        common::cpu(),
        detail(),
        common::event(),
        common::thread_id(),
    ];
    Table::scanned("records", "Any record, of unknown types too", rows, columns)
}
