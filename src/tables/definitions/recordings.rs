use perf_recording::{format::features::Features, resolve::resolver::Resolver};

use crate::tables::schema::{
    column::{Column, ColumnRole},
    table::Table,
};

type C = Column<usize>;

fn features<'a>(r: &Resolver<'a>) -> &'a Features {
    &r.recording.metadata.features
}

pub fn table() -> Table {
    let columns = vec![
        C::int(
            "recording_index",
            "Its place among the open recordings, from 0",
            |r, _| Some(r.slot),
        )
        .in_role(ColumnRole::Slot),
        C::text("host", "The machine's name", |r, _| {
            features(r).hostname.as_deref()
        }),
        C::text("kernel", "The kernel's release", |r, _| {
            features(r).kernel_release.as_deref()
        }),
        C::text("arch", "The architecture", |r, _| features(r).machine()),
        C::text("cpu_model", "The CPU's description", |r, _| {
            features(r).cpu_description.as_deref()
        }),
        C::text("cpu_id", "The CPU's vendor, family and model", |r, _| {
            features(r).cpu_id.as_deref()
        }),
        C::int("cpus", "CPUs online", |r, _| features(r).cpus_online),
        C::int("memory", "Bytes of memory", |r, _| {
            features(r).memory_kib?.checked_mul(1024)
        }),
        C::int(
            "line_size",
            "Bytes in a cache line; 64 if the recording does not say",
            |r, _| Some(r.recording.metadata.line_size),
        ),
        C::text("command_line", "The command that recorded it", |r, _| {
            features(r).command_line.as_deref()
        }),
        C::text("perf_version", "The version of perf", |r, _| {
            features(r).perf_version.as_deref()
        }),
        C::time("start_time", "The time of the first sample", |r, _| {
            Some(r.recording.sample_span?.0)
        }),
        C::time("end_time", "The time of the last sample", |r, _| {
            Some(r.recording.sample_span?.1)
        }),
        C::duration("duration", "Nanoseconds between the two", |r, _| {
            r.recording.sample_span.map(|(first, last)| last - first)
        }),
        C::int("samples", "Its rows in `samples`", |r, _| {
            Some(r.recording.sample_count())
        }),
        C::int("lost", "Records lost, each counted once", |r, _| {
            Some(r.recording.losses.lost())
        }),
        C::int("size", "Bytes as stored", |r, _| Some(r.recording.size())),
        C::flag("is_pipe", "Whether it was written as a stream", |r, _| {
            Some(r.recording.metadata.is_pipe)
        }),
        C::flag(
            "is_compressed",
            "Whether it was written with `-z`",
            |r, _| Some(r.recording.is_compressed),
        ),
        C::string(
            "damage",
            "What is wrong with the file; NULL if nothing",
            |r, _| r.recording.damage.describe(r.recording.size()),
        ),
        C::int(
            "skipped_bytes",
            "Bytes that held no whole record",
            |r, _| Some(r.recording.damage.skipped_bytes),
        ),
    ];
    Table::indexed("recordings", "An open recording", |_| 1, columns)
}
