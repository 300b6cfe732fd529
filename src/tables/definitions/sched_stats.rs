use perf_recording::{
    format::{
        record::{Kinds, real_time},
        schedstat::Snapshot,
        uapi::{PERF_RECORD_SCHEDSTAT_CPU, PERF_RECORD_SCHEDSTAT_DOMAIN},
    },
    progress::Progress,
    recording::Recording,
};

use crate::tables::{
    scan::listed::{Listing, Take},
    schema::{column::Column, table::Table},
};

struct SchedCounter {
    time: u64,
    cpu: u32,
    domain: Option<u16>,
    name: String,
    value: u64,
}

type C = Column<SchedCounter>;

fn list(recording: &Recording, _: &Progress, emit: Take<SchedCounter>) -> Listing {
    let rows = recording.rows_of(Kinds::of(&[
        PERF_RECORD_SCHEDSTAT_CPU,
        PERF_RECORD_SCHEDSTAT_DOMAIN,
    ]));
    for Snapshot {
        time,
        cpu,
        domain,
        counters,
    } in rows.filter_map(|row| Snapshot::parse(recording.record(&row)?))
    {
        counters.into_iter().try_for_each(|(name, value)| {
            emit(SchedCounter {
                time,
                cpu,
                domain,
                name,
                value,
            })
        })?;
    }
    Ok(())
}

pub fn table() -> Table {
    let columns = vec![
        C::time(
            "time",
            "When it was read: before the workload, or after",
            |_, counter| real_time(counter.time),
        ),
        C::int("cpu", "The CPU", |_, counter| Some(counter.cpu)),
        C::int(
            "domain",
            "The scheduling domain; NULL for the CPU's own counters",
            |_, counter| counter.domain,
        ),
        C::text(
            "name",
            "The counter, as perf sched stats names it",
            |_, counter| Some(&counter.name),
        ),
        C::int("value", "Its total so far", |_, counter| {
            Some(counter.value)
        }),
    ];
    Table::listed("sched_stats", "A counter of /proc/schedstat", list, columns)
        .recorded_by("perf sched stats record")
}
