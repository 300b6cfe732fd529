//! Code that a runtime generated.

use crate::support::*;

fn generated_code(samples: &[u64]) -> Writer {
    let mut writer = Writer::new(&[event("cycles", 0)]);
    writer.mmap(1, 10, mapping(0x5000, 0x1000, "//anon"));
    samples
        .iter()
        .for_each(|&ip| writer.sample(sample(5, APP, ip)));
    writer
}

#[test]
fn a_perf_map_names_generated_code_unless_it_is_ambiguous() {
    let place = Place::with(&generated_code(&[0x5004, 0x5100, 0x5200]));
    place.put(
        "root/tmp/perf-10.map",
        "5000 10 JS:*first file.js:1\r\n\n0x5100 10 old\n5100 10 new\n",
    );
    assert_eq!(
        place.rows_of(&["--symfs", "root"], "select dso, symbol from samples"),
        [
            "[JIT] tid 10,JS:*first file.js:1",
            "[JIT] tid 10,",
            "[JIT] tid 10,"
        ]
    );
}

#[test]
fn a_jitdump_names_a_reused_address_by_time() {
    let mut writer = Writer::new(&[Event {
        is_monotonic: true,
        ..event("cycles", 0)
    }]);
    writer.mmap(1, 10, mapping(0x5000, 0x1000, "//anon"));
    writer.mmap(1, 10, mapping(0x9000, 0x1000, "/run/jit-10.dump"));
    [5, 15, 25]
        .into_iter()
        .for_each(|time| writer.sample(sample(time, APP, 0x5004)));
    let load = |dump: Bytes, (time, name): (u64, &str)| {
        dump.halves(&[0, 64])
            .words(&[time])
            .halves(&[10, 10])
            .words(&[0x5000, 0x5000, 16, time])
            .name(name)
    };
    let dump = [(10, "old"), (20, "new")].into_iter().fold(
        writer
            .bytes()
            .halves(&[0x4A69_5444, 1, 40, 62, 0, 10])
            .words(&[1, 0]),
        load,
    );
    for (path, flags) in [
        ("root/run/jit-10.dump", &["--symfs", "root"][..]),
        ("jit-10.dump", &[]),
    ] {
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
        let header = writer
            .bytes()
            .halves(&[0x4A69_5444, 1, 40, 62, spare, 10])
            .words(&[1, 0]);
        let line =
            |dump: Bytes, (address, line)| dump.words(&[address]).halves(&[line, 1]).name(file);
        let lines = [(first, 7), (first + 0x10, 8)]
            .into_iter()
            .fold(header.halves(&[2, 80]).words(&[1, 0x5000, 2]), line);
        let dump = lines
            .halves(&[0, 64])
            .words(&[1])
            .halves(&[10, 10])
            .words(&[0x5000, 0x5000, 0x100, 0])
            .name("f");
        place.put("jit-10.dump", dump.all);
        place.gives(
            "select symbol, source_file, source_line from samples",
            &expected,
        );
    }
}

fn dump_of(pid: i32) -> Bytes {
    Bytes::default()
        .halves(&[0x4A69_5444, 1, 40, 62, 0, pid])
        .words(&[1, 0])
}

/// A function of 0x100 bytes, whose name has at most seven letters.
fn load(dump: Bytes, time: u64, pid: i32, start: u64, name: &str) -> Bytes {
    dump.halves(&[0, 64])
        .words(&[time])
        .halves(&[pid, pid])
        .words(&[start, start, 0x100, time])
        .name(name)
}

const NAMES: &str =
    "select string_agg(coalesce(symbol, 'none'), ' ' order by file_offset) from samples";

#[test]
fn a_map_beside_the_recording_names_a_memfd_and_a_library_that_is_not_elf() {
    let mut writer = Writer::new(&[event("cycles", 0)]);
    writer.mmap(
        1,
        10,
        Mapping {
            inode: inode(7),
            is_shared: true,
            ..mapping(0x5000, 0x1000, "/memfd:doublemapper (deleted)")
        },
    );
    writer.mmap(
        1,
        10,
        Mapping {
            inode: inode(8),
            ..mapping(0x8000, 0x1000, "/opt/gone/System.dll")
        },
    );
    [0x5004, 0x8004]
        .into_iter()
        .for_each(|ip| writer.sample(sample(5, APP, ip)));
    let place = Place::with(&writer);
    assert!(
        place.rows("select status from dsos where dso like 'memfd%'")[0]
            .contains("beside the recording")
    );
    place.put("perf-10.map", "5000 10 Churn\n8000 10 Precompiled\n");
    place.gives(
        "select dso, symbol from samples",
        &[
            "memfd:doublemapper (deleted),Churn",
            "System.dll,Precompiled",
        ],
    );
}

#[test]
fn a_forked_child_has_its_own_code_and_what_it_inherited() {
    let mut writer = Writer::new(&[Event {
        is_monotonic: true,
        ..event("cycles", 0)
    }]);
    writer.mmap(1, 10, mapping(0x5000, 0x1000, "//anon"));
    writer.mmap(1, 10, mapping(0x9000, 0x1000, "/run/jit-10.dump"));
    writer.fork(20, APP, (12, 12));
    for (pid, ip) in [(12, 0x5004), (12, 0x5104), (10, 0x5104), (12, 0x5204)] {
        writer.sample(sample(50, (pid, pid), ip));
    }
    let place = Place::with(&writer);
    place.put("perf-10.map", "5000 100 early\n5100 100 parents\n");
    place.put("perf-12.map", "5100 100 childs\n");
    place.gives(NAMES, &["early childs parents none"]);

    // The child goes on writing to the jitdump that it inherited.
    let loads = [
        (10, 10, 0x5000, "early"),
        (30, 10, 0x5100, "parents"),
        (31, 12, 0x5100, "childs"),
        (32, 10, 0x5200, "late"),
    ];
    let place = Place::with(&writer);
    let dump = loads
        .into_iter()
        .fold(dump_of(10), |dump, (time, pid, start, name)| {
            load(dump, time, pid, start, name)
        });
    place.put("jit-10.dump", dump.all);
    place.gives(NAMES, &["early childs parents none"]);
}

#[test]
fn a_map_makes_up_for_a_jitdump_that_breaks_off() {
    let mut writer = generated_code(&[0x5004, 0x5104, 0x5204]);
    writer.mmap(1, 10, mapping(0x9000, 0x1000, "/run/jit-10.dump"));
    let place = Place::with(&writer);
    let dump = load(
        load(dump_of(10), 1, 10, 0x5000, "first"),
        2,
        10,
        0x5200,
        "old",
    );
    place.put("jit-10.dump", dump.halves(&[0, 3]).words(&[3]).all);
    assert!(
        place.rows("select status from dsos where dso like '[JIT]%'")[0].contains("breaks off")
    );
    place.put(
        "perf-10.map",
        "5000 100 first\n5200 100 old\n5100 100 second\n5200 100 new\n",
    );
    place.gives(NAMES, &["first second none"]);
}

#[test]
fn lines_may_repeat_their_file_and_start_an_elf_header_late() {
    let mut writer = generated_code(&[0x5004, 0x5014]);
    writer.mmap(1, 10, mapping(0x9000, 0x1000, "/run/jit-10.dump"));
    let place = Place::with(&writer);
    // The second is how LLVM writes them.
    for first in [0x5000, 0x5040] {
        let lines = dump_of(10).halves(&[2, 74]).words(&[1, 0x5000, 2]);
        let lines = lines.words(&[first]).halves(&[7, 0]).name("main.jl");
        let lines = lines.words(&[first + 0x10]).halves(&[8, 0]).raw(b"\xff\0");
        place.put("jit-10.dump", load(lines, 1, 10, 0x5000, "f").all);
        place.gives(
            "select source_file, source_line from samples",
            &["main.jl,7", "main.jl,8"],
        );
    }
}

#[test]
fn a_jitdump_beside_the_recording_is_not_given_to_two_containers() {
    let mut writer = Writer::new(&[event("cycles", 0)]);
    for (pid, path) in [(10, "/gone/a/jit-1.dump"), (20, "/gone/b/jit-1.dump")] {
        writer.mmap(1, pid, mapping(0x1000, 0x1000, path));
        writer.mmap(1, pid, mapping(0x5000, 0x1000, "//anon"));
        writer.sample(sample(5, (pid, pid), 0x5004));
    }
    let place = Place::with(&writer);
    place.put("jit-1.dump", load(dump_of(1), 2, 1, 0x5000, "either").all);
    place.put("jit-20.dump", load(dump_of(1), 2, 1, 0x5000, "second").all);
    place.gives(NAMES, &["none second"]);
}

#[test]
fn a_jitdump_has_the_code_of_any_machine() {
    // Each calls a function 0x100 bytes on, and returns.
    let machines: [(i32, &[u8], [&str; 2]); 4] = [
        (62, b"\xe8\xfb\0\0\0\xc3", ["call   5100 <callee>", "ret"]),
        (3, b"\xe8\xfb\0\0\0\xc3", ["call   5100 <callee>", "ret"]),
        (
            183,
            b"\x40\0\0\x94\xc0\x03\x5f\xd6",
            ["bl     5100 <callee>", "ret"],
        ),
        (
            243,
            b"\xef\0\0\x10\x67\x80\0\0",
            ["jal    5100 <callee>", "ret"],
        ),
    ];
    let mut writer = generated_code(&[0x5000]);
    writer.mmap(1, 10, mapping(0x9000, 0x1000, "/run/jit-10.dump"));
    let place = Place::with(&writer);
    for (machine, code, expected) in machines {
        let header = writer
            .bytes()
            .halves(&[0x4A69_5444, 1, 40, machine, 0, 10])
            .words(&[1, 0]);
        let dump = load(header, 1, 10, 0x5100, "callee")
            .halves(&[0, 58 + code.len() as i32])
            .words(&[1])
            .halves(&[10, 10])
            .words(&[0x5000, 0x5000, code.len() as u64, 2])
            .raw(b"f\0")
            .raw(code);
        place.put("jit-10.dump", dump.all);
        place.gives("select instruction from annotate", &expected);
        place.gives("select instruction from samples", &expected[..1]);
    }
    place
        .sh("rm jit-10.dump && echo '5000 10 f' > perf-10.map")
        .ok();
    place.gives(
        "select symbol, samples, instruction from annotate",
        &["f,1,"],
    );
    place.run(&["-q", "annotate"]).ok().says("only a jitdump");
}
