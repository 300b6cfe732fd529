use perf_recording::{
    open::traces::{Decoded, Stream},
    resolve::resolver::Resolver,
};

use crate::tables::schema::{column::Column, table::Table};

type C = Column<usize>;

fn stream<'a>(r: &Resolver<'a>, row: &usize) -> &'a Stream {
    &r.recording.traces.streams[*row]
}

fn decoded<'a>(r: &Resolver<'a>, row: &usize) -> Option<&'a Decoded> {
    stream(r, row).decoded.as_ref()
}

pub fn table() -> Table {
    let columns = vec![
        C::text(
            "kind",
            "`Arm SPE`, `Intel PT`, `Intel BTS` or `CoreSight`",
            |r, _| r.recording.traces.kind?.name(),
        ),
        C::text("event", "The event of its samples", |r, row| {
            Some(&r.recording.metadata.events[usize::from(decoded(r, row)?.event)].name)
        }),
        C::int("cpu", "The CPU that it is of", |r, row| stream(r, row).cpu),
        C::int(
            "tid",
            "Under `--per-thread`, the thread that it is of",
            |r, row| stream(r, row).tid.filter(|_| stream(r, row).cpu.is_none()),
        ),
        C::int(
            "size",
            "Its bytes; under `--window`, those of all buffers that are still held",
            |r, row| Some(stream(r, row).bytes),
        ),
        C::int(
            "records",
            "Its whole records; NULL if it is not decoded",
            |r, row| Some(decoded(r, row)?.records),
        ),
        C::int(
            "dropped",
            "Its records that were corrupt or never ended, in those bytes",
            |r, row| Some(decoded(r, row)?.dropped),
        ),
        C::unsigned(
            "midr",
            "The register that tells the core's model",
            |r, row| decoded(r, row)?.core.midr,
        ),
        C::text(
            "source_codes",
            "Whose codes its data sources are read by: `Arm`, `AmpereOne` or `HIP12`; NULL for an unknown core",
            |r, row| Some(decoded(r, row)?.core.source_codes()?.name()),
        ),
    ];
    Table::indexed(
        "traces",
        "The hardware trace of one CPU or thread",
        |recording| recording.traces.streams.len(),
        columns,
    )
    .recorded_by("perf record -e arm_spe//")
}
