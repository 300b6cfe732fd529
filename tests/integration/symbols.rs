//! Where names come from, and where they must not.

use crate::support::*;

/// One sample in `search`, of a binary that is not where it was recorded.
fn elsewhere() -> Place {
    let mut writer = Writer::new(&[event("cycles", 0)]);
    writer.mmap(
        0,
        10,
        Mapping {
            start: 0x7000_0000,
            ..demo::code("/opt/gone/app")
        },
    );
    writer.sample(sample(
        5,
        APP,
        0x7000_0000 + demo::SEARCH + 5 - demo::GENERATE,
    ));
    Place::with(&writer)
}

#[test]
fn a_binary_is_found_by_symfs_the_cache_or_beside_the_recording() {
    let cached = ".debug/.build-id/f7/c43887bb169734f0701108d4b8ad0f45d35b03/elf";
    let archived = format!("unpacked/{}", &cached[7..]);
    for (path, flags) in [
        ("root/opt/gone/app", &["--symfs", "root"][..]),
        (cached, &[]),
        (&archived, &["--buildid-dir", "unpacked"]),
        ("app", &[]),
    ] {
        let place = elsewhere();
        place.gives("select dso, symbol, dso_address from samples", &["app,,"]);
        place.put(path, demo_bytes());
        let rows = place.rows_of(
            flags,
            "select symbol, symbol_offset, hex(dso_address), source_line from samples",
        );
        assert_eq!(rows, ["search,5,0x401179,42"], "{path}");
    }
}

#[test]
fn a_file_of_another_build_names_nothing() {
    let place = elsewhere();
    place.put("app", demo_built_as(&[1; 20]));
    place.gives("select symbol is null from samples", &["true"]);
    assert!(
        place.rows("select status from dsos where dso = 'app'")[0].contains("another build id")
    );
    assert!(
        place.rows("select advice from health where subject = 'app'")[0]
            .contains("another build id")
    );
}

#[test]
fn without_a_build_id_a_file_that_was_moved_into_place_names_nothing() {
    let (place, mut writer) = (Place::new(), Writer::new(&[event("cycles", 0)]));
    ["app", "newer"]
        .into_iter()
        .for_each(|name| place.put(name, demo_bytes()));
    writer.mmap(
        0,
        10,
        Mapping {
            build_id: &[],
            ..demo::code(place.path("app").to_str().unwrap())
        },
    );
    writer.sample(sample(5, APP, demo::SORT));
    place.put("perf.data", writer.file());
    place.gives("select dso, symbol from samples", &["app,sort"]);
    place.sh("sleep 0.05; mv newer app").ok();
    place.gives("select dso, symbol from samples", &["app,"]);
}
