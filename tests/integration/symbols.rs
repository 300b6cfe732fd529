//! Where names come from, and where they must not.

use crate::support::*;

/// One sample in `search`, of a binary that is not where it was recorded.
fn elsewhere() -> Place {
    let mut writer = Writer::new(&[event("cycles", 0)]);
    writer.mmap(0, 10, Mapping { start: 0x7000_0000, ..demo::code("/opt/gone/app") });
    writer.sample(sample(5, APP, 0x7000_0000 + demo::SEARCH + 5 - demo::GENERATE));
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
        let rows =
            place.rows_of(flags, "select symbol, symbol_offset, hex(dso_address), source_line from samples");
        assert_eq!(rows, ["search,5,0x401179,42"], "{path}");
    }
}

#[test]
fn a_file_of_another_build_names_nothing() {
    let place = elsewhere();
    place.put("app", demo_built_as(&[1; 20]));
    place.gives("select symbol is null from samples", &["true"]);
    assert!(place.rows("select status from dsos where dso = 'app'")[0].contains("another build id"));
    assert!(place.rows("select advice from health where subject = 'app'")[0].contains("another build id"));
}

#[test]
fn kernel_names_come_only_from_the_recorded_kernel() {
    let (mut writer, text, module) =
        (Writer::new(&[event("cycles", 0)]), KERNEL_START + 0x20_0000, 0xffff_ffff_c000_0000);
    writer.mmap(
        0,
        -1,
        Mapping { offset: text, build_id: &[9; 20], ..mapping(text, 0x100_0000, "[kernel.kallsyms]_text") },
    );
    writer.mmap(0, -1, mapping(module, 0x1000, "/lib/modules/net-card.ko.xz"));
    writer.timed(
        17,
        0,
        3,
        APP,
        writer.bytes().words(&[module + 0x5000]).halves(&[64]).int(1, 2).int(0, 2).name("bpf_prog_1"),
    );
    [text + 0x110, module + 0x20, module + 0x5001]
        .into_iter()
        .for_each(|ip| writer.sample(sample(5, APP, ip)));
    let place = Place::with(&writer);
    place.gives(
        "select dso, symbol from samples",
        &["[kernel.kallsyms],", "[net_card],", "bpf_prog_1,bpf_prog_1"],
    );

    // The list of another boot names the kernel, whose shift is known, but not a module, which may lie anywhere.
    let list = |text: u64| {
        format!(
            "\u{feff}{text:x} T _text\r\n\r\n{:x} t schedule\r\n{:x} T end\r\n{module:x} t poll\t[net_card]\r\n",
            text + 0x100,
            text + 0x200
        )
    };
    for (start, in_module) in [(text, "poll,32"), (KERNEL_START, ",")] {
        place.put("list", list(start));
        assert_eq!(
            place.rows_of(&["--kallsyms", "list"], "select symbol, symbol_offset from samples limit 2"),
            ["schedule,16", in_module]
        );
        assert_eq!(
            place.rows_of(&["--kallsyms", "list"], &format!("select kernel_symbol({})", text + 0x1ff)),
            ["schedule"]
        );
    }
}

#[test]
fn a_vmlinux_gives_names_and_lines_wherever_its_kernel_was_loaded() {
    let start = KERNEL_START + 0x20_0000;
    for (build_id, expected) in [(demo::BUILD_ID, "search,42"), (&[9; 20], ",")] {
        let mut writer = Writer::new(&[event("cycles", 0)]);
        writer.mmap(
            0,
            -1,
            Mapping { offset: start, build_id, ..mapping(start, 0x1000, "[kernel.kallsyms]generate") },
        );
        writer.sample(sample(5, APP, start + demo::SEARCH + 5 - demo::GENERATE));
        let flags = ["--vmlinux", &source_path("examples/demo")];
        assert_eq!(
            Place::with(&writer).rows_of(&flags, "select symbol, source_line from samples"),
            [expected]
        );
    }
}

fn generated_code(samples: &[u64]) -> Writer {
    let mut writer = Writer::new(&[event("cycles", 0)]);
    writer.mmap(1, 10, mapping(0x5000, 0x1000, "//anon"));
    samples.iter().for_each(|&ip| writer.sample(sample(5, APP, ip)));
    writer
}

#[test]
fn a_perf_map_names_generated_code_unless_it_is_ambiguous() {
    let place = Place::with(&generated_code(&[0x5004, 0x5100, 0x5200]));
    place.put("root/tmp/perf-10.map", "5000 10 JS:*first file.js:1\r\n\n0x5100 10 old\n5100 10 new\n");
    assert_eq!(
        place.rows_of(&["--symfs", "root"], "select dso, symbol from samples"),
        ["[JIT] tid 10,JS:*first file.js:1", "[JIT] tid 10,", "[JIT] tid 10,"]
    );
}

#[test]
fn a_jitdump_names_a_reused_address_by_time() {
    let mut writer = Writer::new(&[Event { is_monotonic: true, ..event("cycles", 0) }]);
    writer.mmap(1, 10, mapping(0x5000, 0x1000, "//anon"));
    writer.mmap(1, 10, mapping(0x9000, 0x1000, "/run/jit-10.dump"));
    [5, 15, 25].into_iter().for_each(|time| writer.sample(sample(time, APP, 0x5004)));
    let load = |dump: Bytes, (time, name): (u64, &str)| {
        dump.halves(&[0, 64]).words(&[time]).halves(&[10, 10]).words(&[0x5000, 0x5000, 16, time]).name(name)
    };
    let dump = [(10, "old"), (20, "new")]
        .into_iter()
        .fold(writer.bytes().halves(&[0x4A69_5444, 1, 40, 62, 0, 10]).words(&[1, 0]), load);
    for (path, flags) in [("root/run/jit-10.dump", &["--symfs", "root"][..]), ("jit-10.dump", &[])] {
        let place = Place::with(&writer);
        place.put(path, &dump.all);
        assert_eq!(
            place.rows_of(flags, "select time, symbol from samples"),
            ["5,", "15,old", "25,new"],
            "{path}"
        );
    }
}

#[test]
fn a_jitdump_gives_lines_unless_they_are_garbled() {
    const BY_V8: i32 = 0xdead_beef_u32.cast_signed();
    let mut writer = generated_code(&[0x5004, 0x5014]);
    writer.mmap(1, 10, mapping(0x9000, 0x1000, "/run/jit-10.dump"));
    let place = Place::with(&writer);
    for (spare, first, file, expected) in [
        (0, 0x5000, "main.js", ["f,main.js,7", "f,main.js,8"]),
        (BY_V8, 0x5040, "main.js", ["f,main.js,7", "f,main.js,8"]),
        (BY_V8, 0x5040, "a\0bcdef", ["f,,", "f,,"]),
    ] {
        let header = writer.bytes().halves(&[0x4A69_5444, 1, 40, 62, spare, 10]).words(&[1, 0]);
        let line = |dump: Bytes, (address, line)| dump.words(&[address]).halves(&[line, 1]).name(file);
        let lines = [(first, 7), (first + 0x10, 8)]
            .into_iter()
            .fold(header.halves(&[2, 80]).words(&[1, 0x5000, 2]), line);
        let dump =
            lines.halves(&[0, 64]).words(&[1]).halves(&[10, 10]).words(&[0x5000, 0x5000, 0x100, 0]).name("f");
        place.put("jit-10.dump", dump.all);
        place.gives("select symbol, source_file, source_line from samples", &expected);
    }
}

#[test]
fn without_a_build_id_a_file_that_was_moved_into_place_names_nothing() {
    let (place, mut writer) = (Place::new(), Writer::new(&[event("cycles", 0)]));
    ["app", "newer"].into_iter().for_each(|name| place.put(name, demo_bytes()));
    writer.mmap(0, 10, Mapping { build_id: &[], ..demo::code(place.path("app").to_str().unwrap()) });
    writer.sample(sample(5, APP, demo::SORT));
    place.put("perf.data", writer.file());
    place.gives("select dso, symbol from samples", &["app,sort"]);
    place.sh("sleep 0.05; mv newer app").ok();
    place.gives("select dso, symbol from samples", &["app,"]);
}
