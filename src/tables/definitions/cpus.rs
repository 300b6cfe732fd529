use perf_recording::{
    format::features::MAX_CPUS, recording::Recording, resolve::resolver::Resolver,
};

use crate::tables::schema::{column::Column, table::Table};

type C = Column<usize>;

fn count(recording: &Recording) -> usize {
    let features = &recording.metadata.features;
    features
        .cpus_available
        .max(features.cpus_online)
        .unwrap_or(0)
        .min(MAX_CPUS) as usize
}

fn place(r: &Resolver, cpu: &usize) -> Option<(i32, i32)> {
    r.recording.metadata.features.cpu_places.get(*cpu).copied()
}

pub fn table() -> Table {
    let columns = vec![
        C::int("cpu", "The CPU's number", |_, cpu| Some(*cpu)),
        C::int("core", "Its core, within the socket", |r, cpu| {
            Some(place(r, cpu)?.0).filter(|&core| core >= 0)
        }),
        C::int("socket", "Its socket", |r, cpu| {
            Some(place(r, cpu)?.1).filter(|&socket| socket >= 0)
        }),
        C::int("node", "Its NUMA node", |r, cpu| {
            r.recording
                .metadata
                .features
                .node_of_cpu
                .get(&(*cpu as u32))
                .copied()
        }),
        C::text(
            "pmu",
            "On a hybrid machine, its kind: `cpu_core` or `cpu_atom`",
            |r, cpu| {
                let features = &r.recording.metadata.features;
                Some(&features.hybrid_pmus[*features.pmu_of_cpu.get(&(*cpu as u32))?])
            },
        ),
    ];
    Table::indexed("cpus", "A CPU of the recorded machine", count, columns)
}
