use perf_recording::{
    format::hardware::{Cache, Capability},
    resolve::resolver::Resolver,
};

use crate::tables::schema::{column::Column, table::Table};

type C = Column<usize>;

fn cache<'a>(r: &Resolver<'a>, index: &usize) -> &'a Cache {
    &r.recording.metadata.features.caches[*index]
}

fn capability<'a>(r: &Resolver<'a>, index: &usize) -> &'a Capability {
    &r.recording.metadata.features.capabilities[*index]
}

pub fn caches() -> Table {
    let nonzero = |name, doc, get: fn(&Cache) -> u32| {
        C::int(name, doc, move |r, row| {
            Some(get(cache(r, row))).filter(|&value| value != 0)
        })
    };
    let columns = vec![
        nonzero("level", "1 is nearest to the core", |cache| cache.level),
        C::text("type", "`Data`, `Instruction` or `Unified`", |r, row| {
            Some(&cache(r, row).kind)
        }),
        C::int("size", "Bytes", |r, row| cache(r, row).bytes),
        nonzero("line_size", "Bytes in a line", |cache| cache.line_size),
        nonzero("sets", "How many sets it has", |cache| cache.sets),
        nonzero("ways", "Lines in a set", |cache| cache.ways),
        C::text("cpus", "The CPUs that share it, as in `0-3,8`", |r, row| {
            Some(&cache(r, row).cpus)
        }),
    ];
    let doc = "A cache of the recorded machine";
    Table::indexed(
        "caches",
        doc,
        |recording| recording.metadata.features.caches.len(),
        columns,
    )
}

pub fn capabilities() -> Table {
    let columns = vec![
        C::text("pmu", "The PMU, as in `events.pmu`", |r, row| {
            Some(&capability(r, row).pmu)
        }),
        C::text("name", "Such as `branches` or `max_precise`", |r, row| {
            Some(&capability(r, row).name)
        }),
        C::text("value", "As sysfs has it", |r, row| {
            Some(&capability(r, row).value)
        }),
    ];
    let doc = "A capability of a PMU of the recorded machine";
    Table::indexed(
        "pmu_caps",
        doc,
        |recording| recording.metadata.features.capabilities.len(),
        columns,
    )
}
