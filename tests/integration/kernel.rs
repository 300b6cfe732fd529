//! Names of the kernel and its modules.

use crate::support::*;

#[test]
fn kernel_names_come_only_from_the_recorded_kernel() {
    let (mut writer, text, module) = (
        Writer::new(&[event("cycles", 0)]),
        KERNEL_START + 0x20_0000,
        0xffff_ffff_c000_0000,
    );
    writer.mmap(
        0,
        -1,
        Mapping {
            offset: text,
            build_id: &[9; 20],
            ..mapping(text, 0x100_0000, "[kernel.kallsyms]_text")
        },
    );
    writer.mmap(
        0,
        -1,
        mapping(module, 0x1000, "/lib/modules/net-card.ko.xz"),
    );
    writer.timed(
        17,
        0,
        3,
        APP,
        writer
            .bytes()
            .words(&[module + 0x5000])
            .halves(&[64])
            .int(1, 2)
            .int(0, 2)
            .name("bpf_prog_1"),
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
            place.rows_of(
                &["--kallsyms", "list"],
                "select symbol, symbol_offset from samples limit 2"
            ),
            ["schedule,16", in_module]
        );
        assert_eq!(
            place.rows_of(
                &["--kallsyms", "list"],
                &format!("select kernel_symbol({})", text + 0x1ff)
            ),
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
            Mapping {
                offset: start,
                build_id,
                ..mapping(start, 0x1000, "[kernel.kallsyms]generate")
            },
        );
        writer.sample(sample(5, APP, start + demo::SEARCH + 5 - demo::GENERATE));
        let flags = ["--vmlinux", &source_path("examples/demo")];
        assert_eq!(
            Place::with(&writer).rows_of(&flags, "select symbol, source_line from samples"),
            [expected]
        );
    }
}

const KERNEL_ID: [u8; 20] = [9; 20];
const MODULE: u64 = 0xffff_ffff_c000_0000;
const CACHED_LIST: &str = ".debug/.build-id/09/09090909090909090909090909090909090909/kallsyms";

fn kernel(name: &str) -> Mapping<'_> {
    Mapping {
        offset: KERNEL_START,
        build_id: &KERNEL_ID,
        ..mapping(KERNEL_START, 0x1000, name)
    }
}

fn list(text: u64) -> String {
    format!(
        "{text:x} T _text\n{:x} t schedule\n{MODULE:x} t listed\t[card]\n",
        text + 0x100
    )
}

#[test]
fn a_cached_list_needs_the_recording_to_say_where_the_kernel_was() {
    for (map, expected) in [
        (Some(kernel("[kernel.kallsyms]_text")), "schedule"),
        // As perf inject -B writes it.
        (
            Some(Mapping {
                offset: 0,
                ..kernel("[kernel.kallsyms]")
            }),
            "schedule",
        ),
        (None, "none"),
    ] {
        let mut writer = Writer::new(&[event("cycles", 0)]);
        writer.add_build_id("[kernel.kallsyms]", &KERNEL_ID);
        map.into_iter().for_each(|map| writer.mmap(0, -1, map));
        writer.sample(sample(5, APP, KERNEL_START + 0x110));
        let place = Place::with(&writer);
        place.put(CACHED_LIST, list(KERNEL_START + 0x100));
        place.gives("select coalesce(symbol, 'none') from samples", &[expected]);
    }
}

#[test]
fn the_list_in_kcore_dir_is_used() {
    let (place, mut writer) = (Place::new(), Writer::new(&[event("cycles", 0)]));
    writer.mmap(0, -1, kernel("[kernel.kallsyms]_text"));
    writer.mmap(
        0,
        -1,
        Mapping {
            build_id: &[3; 20],
            ..mapping(MODULE, 0x1000, "/opt/card.ko")
        },
    );
    [KERNEL_START + 0x110, MODULE]
        .into_iter()
        .for_each(|ip| writer.sample(sample(5, APP, ip)));
    place.put("run/data", writer.file());
    place.put("run/kcore_dir/kallsyms", list(KERNEL_START));
    assert_eq!(
        place.rows_of(&["run"], "select symbol from samples"),
        ["schedule", "listed"]
    );
}

#[test]
fn a_module_is_named_from_its_own_build_in_any_packing() {
    // The kernel loads .text at 0, and .text.unlikely at the next multiple of 64. It frees .init.text.
    let source = ".text; .type hot, %function; hot: .skip 20; .size hot, 20
        .section .init.text, \"ax\"; .type early, %function; early: .skip 200; .size early, 200
        .section .text.unlikely, \"ax\"; .balign 64; .type cold, %function; cold: .skip 8; .size cold, 8\n";
    let place = Place::new();
    place.put("card.s", source);
    place
        .sh(&format!(
            "cc -r -nostdlib -Wl,--build-id=0x{} -o built card.s",
            "03".repeat(20)
        ))
        .ok();
    place.put(CACHED_LIST, list(KERNEL_START));
    let built = std::fs::read(place.path("built")).unwrap();
    let (mut xz, mut gzip) = (Vec::new(), Vec::new());
    liblzma::copy_encode(&built[..], &mut xz, 1).unwrap();
    std::io::copy(
        &mut flate2::read::GzEncoder::new(&built[..], flate2::Compression::fast()),
        &mut gzip,
    )
    .unwrap();
    for (path, content, expected) in [
        ("/opt/card.ko", Some(built.clone()), "hot cold"),
        ("/opt/card.ko.xz", Some(xz), "hot cold"),
        ("/opt/card.ko.gz", Some(gzip), "hot cold"),
        (
            "/opt/card.ko.zst",
            zstd::encode_all(&built[..], 1).ok(),
            "hot cold",
        ),
        // The cached list may be older than a module that is built apart from its kernel.
        ("/lib/modules/6.0.0-test/extra/card.ko", None, "none none"),
        (
            "/lib/modules/6.0.0-test/kernel/card.ko",
            None,
            "listed listed",
        ),
    ] {
        let mut writer = Writer::new(&[event("cycles", 0)]);
        writer.mmap(0, -1, kernel("[kernel.kallsyms]_text"));
        writer.mmap(
            0,
            -1,
            Mapping {
                build_id: &[3; 20],
                ..mapping(MODULE, 0x1000, path)
            },
        );
        [(1, MODULE + 4), (2, MODULE + 68)]
            .into_iter()
            .for_each(|(time, ip)| writer.sample(sample(time, APP, ip)));
        place.put("perf.data", writer.file());
        content
            .into_iter()
            .for_each(|content| place.put(&format!("root{path}"), content));
        let names = "select string_agg(coalesce(symbol, 'none'), ' ' order by time) from samples";
        assert_eq!(
            place.rows_of(&["--symfs", "root", "--buildid-dir", ".debug"], names),
            [expected],
            "{path}"
        );
    }
}

#[test]
fn a_32_bit_program_has_its_own_system_calls() {
    let mut writer = Writer::new(&[event("cycles", 0)]);
    let (enter, exit) = add_raw_syscalls(&mut writer);
    let call = |writer: &mut Writer, time, task, number| {
        writer.hit(
            enter,
            time,
            task,
            writer.bytes().words(&[number, 0, 0, 0, 0, 0, 0]),
        );
    };
    writer.mmap(0, 10, mapping(0x7fff_0000_0000, 0x2000, "[vdso]"));
    call(&mut writer, 1, APP, 4);
    call(&mut writer, 2, APP, 59);
    writer.exec(3, APP, "old");
    writer.mmap(4, 10, mapping(0xf7ff_0000, 0x2000, "[vdso]"));
    writer.hit(exit, 5, APP, writer.bytes().words(&[11, 0]));
    writer.fork(6, APP, (12, 12));
    call(&mut writer, 7, (12, 12), 4);
    Place::with(&writer).gives(
        "select name, duration from syscall_spans order by start_time",
        &["stat,", "execve,3", "write,"],
    );
}

#[test]
fn the_kernel_is_disassembled_from_its_image_or_a_dump() {
    let (place, image) = (Place::new(), source_path("examples/demo"));
    let mut writer = Writer::new(&[event("cycles", 0)]);
    writer.mmap(
        0,
        -1,
        Mapping {
            build_id: demo::BUILD_ID,
            ..kernel("[kernel.kallsyms]generate")
        },
    );
    let moved = |address| address - demo::GENERATE + KERNEL_START;
    writer.sample(sample(5, APP, moved(demo::PREPARE)));
    place.put("perf.data", writer.file());
    let symbols = [
        ("generate", demo::GENERATE),
        ("sort", demo::SORT),
        ("prepare", demo::PREPARE),
        ("serve", 0x40_121d),
    ];
    place.put(
        "list",
        symbols
            .map(|(name, address)| format!("{:x} T {name}\n", moved(address)))
            .concat(),
    );
    // A dump has the code at the address where it ran, which the second program header gives.
    let mut dump = demo_bytes();
    dump[64 + 56 + 16..][..8].copy_from_slice(&KERNEL_START.to_le_bytes());
    place.put("run/kcore_dir/kcore", dump);
    place
        .sh("cp perf.data run/data && cp list run/kcore_dir/kallsyms")
        .ok();
    let calls = "select count(*), string_agg(regexp_extract(instruction, '<.*'), '' order by symbol_offset) from annotate";
    for flags in [
        &["--vmlinux", &image][..],
        &["--vmlinux", &image, "--kallsyms", "list"],
        &["run"],
    ] {
        assert_eq!(
            place.rows_of(flags, calls),
            ["13,<generate><sort>"],
            "{flags:?}"
        );
    }
    place
        .run(&["--kallsyms", "list", "-q", "annotate"])
        .ok()
        .says("pass --vmlinux");
}
