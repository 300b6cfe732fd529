use perf_recording::{
    format::sample::Field,
    recording::row::Row,
    resolve::{locations::SourcePosition, resolver::Resolver},
    symbols::binaries::binary::Detail,
};

use super::{code, common};
use crate::tables::{
    scan::row_source::{Items, RowSource},
    schema::{column::Column, key::Key, table::Table},
};

type C = Column<Row>;

fn source(r: &mut Resolver, row: &Row) -> Option<SourcePosition> {
    let frame = r.frame(row.frame());
    let sources = r.sources(frame.location)?;
    if frame.is_inlined {
        sources.get(usize::from(frame.level))
    } else {
        sources.last()
    }
    .copied()
}

fn call_columns() -> [C; 3] {
    [
        C::id("function_id", code::FUNCTION_ID, |r, row| {
            r.function_id(r.frame(row.frame()).location)
        })
        .reading(Detail::Symbols)
        .by(Key::Frame)
        .looked_up(),
        C::int(
            "call_offset",
            "For a caller, the `symbol_offset` of its call in `instructions`",
            |r, row| r.call_offset(r.frame(row.frame())),
        )
        .by(Key::Frame),
        C::flag(
            "repeated_call",
            "Whether a frame nearer to the leaf is in the same call, as in recursion",
            |r, row| Some(r.repeats_call(row.frame())),
        )
        .telling_calls_apart()
        .by_passage(),
    ]
}

pub fn table() -> Table {
    let mut rows = RowSource::samples(|recording, event| {
        let layout = &recording.metadata.layouts.all()[event];
        let has_chain = layout.has(Field::Callchain)
            || layout.has(Field::UserStack)
            || layout.attr.branches_are_calls();
        has_chain || recording.metadata.events[event].is_off_cpu
    });
    rows.items = Some(Items::Frames);
    let per_frame = [
        C::int("depth", "0 is the leaf", |r, row| Some(r.frame(row.frame()).depth)).counting_inlined(),
        C::unsigned("ip", "The instruction, or for a caller the return address", |r, row| {
            Some(r.frame_ip(r.frame(row.frame())))
        })
        .frame_address()
        .by(Key::Frame),
        C::text("dso", "The mapped file's base name", |r, row| {
            Some(&r.dso(r.frame(row.frame()).location)?.name)
        })
        .by(Key::FrameFunction),
        C::unsigned("dso_address", "`ip` as objdump shows it", |r, row| {
            let frame = r.frame(row.frame());
            r.function(frame.location).file_address?.checked_add(frame.is_return.into())
        })
        .by(Key::Frame),
        C::text("symbol", "The function", |r, row| Some(r.name(r.frame(row.frame()).name?)))
            .reading(Detail::Symbols)
            .by(Key::FrameFunction),
        C::flag(
            "inlined",
            "Whether it was inlined into the next frame. `where not inlined` skips the debug information",
            |r, row| Some(r.frame(row.frame()).is_inlined),
        )
        .by(Key::FrameFunction),
        C::text("source_file", "The file of the instruction or call", |r, row| {
            source(r, row)?.file.map(|file| r.name(file))
        })
        .reading(Detail::Sources)
        .by(Key::Frame),
        C::int("source_line", "The line of the instruction or call", |r, row| source(r, row)?.line)
            .reading(Detail::Sources)
            .by(Key::Frame),
        C::int("call_depth", "The depth without inlined frames, which share that of their host", |r, row| {
            Some(r.frame(row.frame()).call_depth)
        }),
        C::flag("leaf", "Whether `call_depth` is 0", |r, row| Some(r.frame(row.frame()).call_depth == 0)).by_passage(),
        C::flag(
            "repeated",
            "False for exactly one frame of each function in a stack, so that recursion counts once",
            |r, row| Some(r.frame(row.frame()).is_repeated),
        ),
    ];
    let mut columns = vec![common::sample_id(), common::event(), common::period()];
    columns.extend(per_frame.map(C::per_item));
    columns.extend(common::of_sample());
    columns.push(common::elapsed());
    columns.extend(call_columns().map(C::per_item));
    Table::scanned("frames", "A frame of a sample's stack", rows, columns)
        .recorded_by("perf record -g, or perf record --call-graph dwarf")
}
