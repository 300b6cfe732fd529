use std::ops::Range;

use perf_recording::{
    format::bytes::hex,
    progress::Progress,
    recording::Recording,
    resolve::resolver::Resolver,
    state::{dso::Dso, maps::Map},
};

use crate::tables::{
    scan::listed::{Listing, Take},
    schema::{column::Column, table::Table},
};

/// A mapping or a part of one, and the thread that it belongs to.
struct MapPiece {
    map: u32,
    range: Range<u64>,
    thread: Option<u32>,
}

type C = Column<MapPiece>;

fn map<'a>(r: &Resolver<'a>, part: &MapPiece) -> &'a Map {
    &r.recording.maps.all[part.map as usize]
}

fn dso<'a>(r: &Resolver<'a>, part: &MapPiece) -> Option<&'a Dso> {
    r.recording.maps.dso_of(part.map)
}

fn protection(map: &Map) -> String {
    let Some((bits, _)) = map.access.filter(|access| *access != (0, 0)) else {
        return if map.is_executable { "r-x" } else { "r--" }.into();
    };
    let letter = |bit: u32, letter| if bits & bit != 0 { letter } else { '-' };
    [
        letter(1, 'r'),
        letter(2, 'w'),
        letter(4, 'x'),
        if map.is_shared() == Some(true) {
            's'
        } else {
            'p'
        },
    ]
    .iter()
    .collect()
}

fn columns() -> Vec<C> {
    vec![
        C::time(
            "time",
            "When it was mapped; NULL if it was there from the start",
            |r, part| map(r, part).time,
        ),
        C::int("pid", "The process, or -1 for the kernel", |r, part| {
            Some(part.thread.map_or(map(r, part).pid, |thread| {
                r.recording.tasks.threads[thread as usize].pid
            }))
        }),
        C::unsigned("start_addr", "Its first address", |_, part| {
            Some(part.range.start)
        }),
        C::unsigned("end_addr", "The address after its last", |_, part| {
            Some(part.range.end)
        }),
        C::unsigned(
            "page_offset",
            "The offset into the file, in bytes",
            |r, part| {
                Some(
                    map(r, part)
                        .recorded_offset
                        .wrapping_add(part.range.start - map(r, part).range.start),
                )
            },
        ),
        C::string(
            "prot",
            "As in /proc/PID/maps: `r-xp`. Old records tell only whether it is executable",
            |r, part| Some(protection(map(r, part))),
        ),
        C::text(
            "path",
            "The file, or a name such as `[stack]`",
            |r, part| map(r, part).path.as_deref(),
        ),
        C::string("build_id", "The file's build id", |r, part| {
            dso(r, part)?.identity.build_id.as_deref().map(hex)
        }),
        C::text("dso", "Its name in `samples.dso`", |r, part| {
            Some(&dso(r, part)?.name)
        }),
        C::int("inode", "The file's inode", |r, part| {
            Some(map(r, part).inode?.number)
        }),
    ]
}

pub fn table() -> Table {
    fn list(recording: &Recording, _: &Progress, emit: Take<MapPiece>) -> Listing {
        let mut announced = (0..)
            .zip(&recording.maps.all)
            .filter(|(_, map)| map.path.is_some());
        announced.try_for_each(|(index, map)| {
            emit(MapPiece {
                map: index,
                range: map.range.clone(),
                thread: map.thread,
            })
        })
    }
    let mut columns = columns();
    columns.push(C::int("tid", "The thread that mapped it", |r, part| {
        Some(map(r, part).tid)
    }));
    columns.push(C::id(
        "thread_id",
        "That thread's row of `threads`",
        |_, part| part.thread,
    ));
    columns.push(C::flag(
        "has_other_mappers",
        "Whether other threads may have mapped parts of it, which the kernel joined",
        |r, part| Some(map(r, part).has_other_mappers),
    ));
    columns.push(C::id(
        "map_id",
        "The mapping, as in `samples`",
        |_, part| Some(part.map),
    ));
    Table::listed("mmaps", "A mapping, as it was recorded", list, columns)
}

pub fn final_table() -> Table {
    fn list(recording: &Recording, _: &Progress, emit: Take<MapPiece>) -> Listing {
        recording.tasks.processes.iter().try_for_each(|process| {
            let mut parts = recording.maps.last_of(process).into_iter();
            parts.try_for_each(|(range, map)| {
                emit(MapPiece {
                    map,
                    range,
                    thread: Some(process.main_thread),
                })
            })
        })
    }
    let mut columns = columns();
    columns.push(C::id(
        "thread_id",
        "The main thread's row of `threads`",
        |_, part| part.thread,
    ));
    Table::listed(
        "final_maps",
        "What a process had of a mapping in the end, after fork, exec and later mappings",
        list,
        columns,
    )
}
