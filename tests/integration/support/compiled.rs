//! Recordings of a program that a test has built as `app`.

use std::{collections::BTreeSet, ops::Range};

use perf_recording::symbols::elf::file::Elf;

use super::{APP, Event, Mapping, Place, Writer, event, mapping, sample};

/// A recording in which process 10 has the program mapped, and where these of its functions then lie.
pub fn with_app(
    place: &Place,
    events: &[Event],
    functions: &BTreeSet<&str>,
) -> (Writer, Vec<Range<u64>>) {
    const BASE: u64 = 0x5555_0000_0000;
    let (mut writer, path) = (Writer::new(events), place.path("app"));
    let elf = Elf::open(path.clone()).unwrap();
    let code = elf.segments.iter().find(|it| it.is_executable).unwrap();
    let base = if elf.has_fixed_addresses { 0 } else { BASE };
    let size = code.addresses.end - code.addresses.start;
    let map = Mapping {
        offset: code.offsets.start,
        build_id: elf.build_id.as_ref().unwrap(),
        ..mapping(base + code.addresses.start, size, path.to_str().unwrap())
    };
    writer.mmap(0, APP.0, map);
    let function = |line: &str| {
        let [start, size, _, name] = line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let [start, size] = [start, size].map(|hex| u64::from_str_radix(hex, 16).unwrap());
        functions
            .contains(name)
            .then(|| base + start..base + start + size)
    };
    let symbols = place.sh("nm -S app").ok().out;
    (writer, symbols.lines().filter_map(function).collect())
}

/// The same with a sample at every byte of those functions.
pub fn sampled_all_over(place: &Place, functions: &BTreeSet<&str>) -> Writer {
    let (mut writer, code) = with_app(place, &[event("cycles", 0)], functions);
    (code.into_iter().flatten()).for_each(|address| writer.sample(sample(1, APP, address)));
    writer
}
