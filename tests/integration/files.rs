//! Which file names a mapping, where the path alone does not tell.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use crate::support::{demo::*, *};

const NAMES: &str =
    "select string_agg(coalesce(symbol, 'none'), ' ' order by file_offset) from samples";

/// A process for each mapping, with a sample in `sort`.
fn running(maps: &[Mapping]) -> Writer {
    let mut writer = Writer::new(&[event("cycles", 0)]);
    for (pid, map) in (1..).zip(maps) {
        writer.mmap(pid as u64, pid, map.clone());
        writer.sample(sample(50, (pid, pid), SORT));
    }
    writer
}

fn by_inode(path: &str, inode: Inode) -> Mapping<'_> {
    Mapping {
        build_id: &[],
        inode,
        ..code(path)
    }
}

#[test]
fn another_inode_at_the_path_names_nothing_whatever_the_header_says() {
    let place = Place::new();
    place.put("app", demo_bytes());
    let (path, own) = (place.path("app").display().to_string(), place.inode("app"));
    let other = Inode {
        number: own.number + 1,
        ..own
    };
    // As perf inject --jit describes its files.
    let injected = Inode {
        generation: 1,
        ..own
    };
    for is_listed in [false, true] {
        for (inodes, expected) in [
            (&[own][..], "sort"),
            (&[injected], "sort"),
            (&[other], "none"),
            (&[own, other], "sort none"),
        ] {
            let mut writer = running(
                &inodes
                    .iter()
                    .map(|&inode| by_inode(&path, inode))
                    .collect::<Vec<_>>(),
            );
            writer.set_local();
            if is_listed {
                writer.add_build_id(&path, BUILD_ID);
            }
            place.put("perf.data", writer.file());
            // Only the birth time of a recording shows that it was made here, and not copied from a clone.
            if !is_listed
                || inodes.len() > 1
                || place
                    .path("perf.data")
                    .metadata()
                    .unwrap()
                    .created()
                    .is_ok()
            {
                place.gives(NAMES, &[expected]);
            }
        }
    }
}

#[test]
fn the_header_of_another_host_vouches_only_for_the_last_file_at_a_path() {
    let inode = |minor, number, generation| {
        by_inode(
            "/opt/app",
            Inode {
                major: 8,
                minor,
                number,
                generation,
            },
        )
    };
    for (maps, expected) in [
        ([inode(1, 7, 0), inode(1, 7, 55)], "sort sort"),
        ([inode(1, 7, 55), inode(1, 9, 56)], "none sort"),
        ([inode(1, 7, 55), inode(1, 7, 56)], "none sort"),
        // One of the two is a container's.
        ([inode(1, 7, 55), inode(2, 9, 56)], "none none"),
    ] {
        let mut writer = running(&maps);
        writer.add_build_id("/opt/app", BUILD_ID);
        let place = Place::with(&writer);
        place.put("root/opt/app", demo_bytes());
        assert_eq!(place.rows_of(&["--symfs", "root"], NAMES), [expected]);
    }
}

#[test]
fn a_deleted_file_and_a_path_that_is_not_text_are_found() {
    let mut bytes = running(&[code("/opt/app (deleted)"), code("/opt/caf?/x")]).file();
    let place = Place::new();
    place.put("perf.data", running(&[code("/opt/app (deleted)")]).file());
    place.put("first/opt/app", demo_bytes());
    assert_eq!(
        place.rows_of(&["--symfs", "first"], "select dso, symbol from samples"),
        ["app (deleted),sort"]
    );

    let at = bytes
        .windows(4)
        .position(|window| window == b"caf?")
        .unwrap();
    bytes[at + 3] = 0xe9;
    place.put("perf.data", bytes);
    place.put("second/opt/plain/x", demo_bytes());
    std::fs::rename(
        place.path("second/opt/plain"),
        place.path(OsStr::from_bytes(b"second/opt/caf\xe9")),
    )
    .unwrap();
    assert_eq!(place.rows_of(&["--symfs", "second"], NAMES), ["sort sort"]);
}

#[test]
fn the_richest_copy_of_a_build_wins() {
    let mut stripped = demo_bytes();
    // Without its count of sections, a file has neither symbols nor DWARF.
    stripped[40..48].fill(0);
    stripped[60..64].fill(0);
    for rich in [
        "app",
        ".debug/.build-id/f7/c43887bb169734f0701108d4b8ad0f45d35b03/elf",
    ] {
        let place = Place::new();
        place.put("bin/app", &stripped);
        place.put(
            "perf.data",
            running(&[code(place.path("bin/app").to_str().unwrap())]).file(),
        );
        place.gives(
            "select symbol, hex(dso_address) from samples",
            &[",0x401123"],
        );
        place.put(rich, demo_bytes());
        place.gives(
            "select symbol, source_line is not null from samples",
            &["sort,true"],
        );
    }
}

#[test]
fn code_on_anonymous_pages_is_its_files_only_where_it_cannot_be_anything_else() {
    const HUGE: u64 = 2 << 20;
    let path = source_path("examples/demo");
    // The file's offset 0 lies at `start`.
    let file = |start, length| Mapping {
        start,
        length,
        offset: 0,
        ..code(&path)
    };
    let anonymous = |start, length| mapping(start, length, "//anon");
    let (program, sort) = (
        mapping(0x1000, 0x1000, "/opt/gone/program"),
        SORT - 0x40_0000,
    );
    for (time, maps, expected) in [
        (
            1,
            vec![file(HUGE, 0x2000), anonymous(HUGE + 0x1000, 0x1000)],
            "sort",
        ),
        (
            1,
            vec![
                file(HUGE, 0x2000),
                Mapping {
                    is_data: true,
                    ..anonymous(HUGE, 0x2000)
                },
                anonymous(HUGE, 0x2000),
            ],
            "sort",
        ),
        // A library may have been unloaded.
        (
            1,
            vec![program.clone(), file(HUGE, 0x2000), anonymous(HUGE, 0x2000)],
            "none",
        ),
        (
            1,
            vec![program.clone(), file(HUGE, 2 * HUGE), anonymous(HUGE, HUGE)],
            "sort",
        ),
        (
            0,
            vec![
                anonymous(HUGE, HUGE),
                Mapping {
                    offset: HUGE,
                    ..file(2 * HUGE, 0x1000)
                },
            ],
            "sort",
        ),
    ] {
        let mut writer = Writer::new(&[event("cycles", 0)]);
        maps.into_iter().for_each(|map| writer.mmap(time, 10, map));
        writer.sample(sample(5, APP, HUGE + sort));
        let place = Place::with(&writer);
        place.gives(NAMES, &[expected]);
        place.gives(
            "select distinct page_offset from mmaps where path = '//anon'",
            &["0"],
        );
    }
}

#[test]
fn a_32_bit_program_is_not_named_from_the_64_bit_vdso() {
    let mut writer = Writer::new(&[event("cycles", 0)]);
    writer.add_build_id("[vdso]", BUILD_ID);
    for (pid, start, build_id) in [
        (1, 0x7fff_0000_0000, &[][..]),
        (2, 0xf7ff_0000, &[]),
        (3, 0xf7ff_0000, BUILD_ID),
    ] {
        writer.mmap(
            0,
            pid,
            Mapping {
                build_id,
                ..mapping(start, 0x2000, "[vdso]")
            },
        );
        writer.sample(sample(5, (pid, pid), start + SORT - 0x40_0000));
    }
    let place = Place::with(&writer);
    place.put(
        ".debug/.build-id/f7/c43887bb169734f0701108d4b8ad0f45d35b03/vdso",
        demo_bytes(),
    );
    place.gives(NAMES, &["sort none none"]);
}

#[test]
fn a_mapping_that_perf_inject_marks_as_a_guests_is_the_hosts() {
    let mut writer = running(&[code(&source_path("examples/demo"))]);
    writer.data[4] = 5;
    Place::with(&writer).gives(NAMES, &["sort"]);
}

#[test]
fn records_without_a_time_count_from_where_the_file_has_them() {
    let path = source_path("examples/demo");
    // Under --overwrite the mappings come last, and are those of the program that ran last.
    let mut writer = Writer::new(&[event("cycles", 0)]);
    writer.sample(sample(2, APP, SORT));
    writer.exec(5, APP, "app");
    writer.sample(sample(9, APP, SORT));
    writer.mmap(0, 10, code(&path));
    Place::with(&writer).gives(NAMES, &["none sort"]);

    let mut writer = Writer::new(&[event("cycles", 0)]);
    writer.fork(4, (1, 1), APP);
    writer.exec(5, APP, "app");
    writer.mmap(6, 10, code(&path));
    writer.sample(sample(0, APP, SORT));
    let place = Place::with(&writer);
    place.gives("select time, comm, symbol from samples", &[",app,sort"]);
    place.gives("select count(*) from threads where tid = 10", &["1"]);
}
