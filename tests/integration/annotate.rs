//! Listings of examples/demo. The instructions are objdump's, and the lines those of examples/demo.c.

use crate::support::*;

/// Instructions of `sort`.
const COMPARE: u64 = 0x40_1134;
const BRANCH: u64 = 0x40_1137;
const CALL_PARTITION: u64 = 0x40_1143;
const CALL_LEFT: u64 = 0x40_1158;
const CALL_RIGHT: u64 = 0x40_116a;
const CALL_SIZE: u64 = 5;

/// Three samples in `sort` and two in what it calls, with the program and its source in the place.
fn sorting() -> Place {
    let place = Place::new();
    let source = source_path("examples/demo.c");
    place.put("bin/demo", demo_bytes());
    place
        .sh(&format!(
            "cp {source} bin && touch -d '1 hour ago' bin/demo.c"
        ))
        .ok();
    let mut writer = Writer::new(&[event("cycles", field::CALLCHAIN), event("misses", 0)]);
    writer.mmap(
        0,
        APP.0,
        demo::code(place.path("bin/demo").to_str().unwrap()),
    );
    for (period, ip, calls) in [
        (10, COMPARE, &[][..]),
        (20, COMPARE, &[CALL_LEFT, CALL_LEFT]),
        (70, BRANCH, &[CALL_RIGHT, CALL_LEFT]),
        (300, demo::PARTITION, &[CALL_PARTITION]),
        (400, demo::PARTITION, &[CALL_PARTITION, CALL_RIGHT]),
    ] {
        let returns = calls.iter().map(|call| call + CALL_SIZE);
        let chain = &Vec::from_iter([USER, ip].into_iter().chain(returns));
        writer.sample(Sample {
            period,
            chain,
            ..sample(period, APP, ip)
        });
    }
    writer.sample(Sample {
        event: 1,
        ..sample(5, APP, CALL_LEFT)
    });
    place.put("perf.data", writer.file());
    place
}

#[test]
fn the_hottest_function_has_a_row_for_every_instruction() {
    let place = sorting();
    place.gives(
        "select symbol, event, count(*), sum(samples), min(samples), hex(min(dso_address)), hex(max(dso_address)) from annotate group by all",
        &["sort,cycles,30,3,0,0x401123,0x401173"],
    );
    place.gives(
        "select instruction, samples, percent, source_line, trim(source), data_type from annotate where samples > 0",
        &[
            "\"cmp    -0x18(%rbp),%eax\",2,30.0,36,if (low >= high) return;,int",
            "jge    401171 <sort+0x4e>,1,70.0,36,if (low >= high) return;,int",
        ],
    );
    place.gives(
        "select instruction, samples from annotate(event => 'misses') where samples > 0",
        &["call   401123 <sort>,1"],
    );
    place.gives(
        "select distinct symbol, inlined from annotate(symbol => 'partition')",
        &["partition,"],
    );
    place
        .run(&["-q", "annotate", "-p", "dso=other"])
        .ok()
        .says("no samples in such a function");
}

#[test]
fn a_call_costs_what_lies_under_it_once_for_each_stack() {
    let (place, expected) = (
        sorting(),
        ["0x401143,2,700", "0x401158,2,90", "0x40116a,2,470"],
    );
    let costs =
        "select hex(dso_address), call_samples, call_period from annotate where call_samples > 0";
    place.gives(costs, &expected);
    // An archive has whole stacks, where a scan looks only at the function's frames.
    place.sh("$OURS --archive kept && rm -r bin").ok();
    assert_eq!(place.rows_of(&["kept"], costs), expected);
}

#[test]
fn the_frames_of_wanted_functions_are_those_of_whole_stacks() {
    let place = Place::with(&everything(3));
    for columns in [
        "call_offset, leaf, repeated_call, inlined, tid",
        "depth, repeated",
    ] {
        let frames = |source| {
            place.rows(&format!(
                "select symbol, {columns}, count(*), sum(period) from {source} \
                 where function_id in (select function_id from frames where symbol in ('prepare', 'generate')) \
                 group by all order by all"
            ))
        };
        // Nothing is pushed through a limit.
        let whole = frames("(select * from frames limit 1_000_000)");
        assert!(whole.len() > 3);
        assert_eq!(frames("frames"), whole);
    }
}

#[test]
fn samples_have_their_instructions_in_either_syntax() {
    let place = sorting();
    let first = "select instruction, mnemonic from samples where period = 10";
    place.gives(first, &["\"cmp    -0x18(%rbp),%eax\",cmp"]);
    assert_eq!(
        place.rows_of(&["-M", "intel"], first),
        ["\"cmp    eax,DWORD PTR [rbp-0x18]\",cmp"]
    );
    place.gives(
        "select mnemonic, samples, period from instruction_mix(event => 'cycles')",
        &["push,2,700", "jge,1,70", "cmp,2,30"],
    );
}

#[test]
fn source_lines_come_with_their_context() {
    let place = sorting();
    place.gives(
        "select source_line, samples, call_samples, instructions > 0, left(source, 9) from annotate_source(context => 1)",
        &[
            "34,0,,false,\"\"",
            "35,0,,true,void sort",
            "36,3,,true,\"    if (l\"",
            "37,0,2,true,\"    int m\"",
            "38,0,2,true,\"    sort(\"",
            "39,0,2,true,\"    sort(\"",
            "40,0,,true,}",
            "41,0,,false,\"\"",
        ],
    );
}

#[test]
fn a_source_is_shown_only_if_it_can_be_the_compiled_one() {
    let place = sorting();
    let line = "select trim(source), source_status like 'STATUS%' from annotate where samples = 2";
    let check = |flags: &[&str], text: &str, status| {
        let rows = place.rows_of(flags, &line.replace("STATUS", status));
        assert_eq!(rows, [format!("{text},true")], "{status}");
    };
    let text = "if (low >= high) return;";
    place
        .sh("mkdir moved && (printf '\\357\\273\\277'; sed 's/$/\\r/' bin/demo.c) > moved/demo.c && touch -r bin/demo.c moved/demo.c")
        .ok();
    place.sh("touch -d 'next hour' bin/demo.c").ok();
    check(&[], "", "newer");
    place.run(&["-q", "annotate"]).ok().says("--trust-sources");
    check(&["--trust-sources"], text, "ok");
    for special in ["mkfifo", "ln -s /dev/zero", "ln -s /proc/self/environ"] {
        place
            .sh(&format!("rm bin/demo.c && {special} bin/demo.c"))
            .ok();
        check(&["--trust-sources"], "", "not found");
    }
    check(&["--source-map", ".=moved"], text, "ok");
    place
        .run(&["--source-map", "moved"])
        .fails(2, "recorded folder");
}

#[test]
#[ignore = "needs clang"]
fn a_checksum_counts_for_more_than_a_time() {
    let place = Place::new();
    place.put("app.c", "int main(void) { return 0; }\n");
    place.sh("clang -gdwarf-5 -Wl,--build-id -o app app.c").ok();
    place.put(
        "perf.data",
        sampled_all_over(&place, &["main"].into()).file(),
    );
    let texts = "select distinct source, source_status from annotate where instruction is not null";
    place.sh("touch -d 'next hour' app.c").ok();
    place.gives(texts, &["int main(void) { return 0; },ok"]);
    place
        .sh("sed -i s/0/1/ app.c && touch -d '1 hour ago' app.c")
        .ok();
    assert_eq!(
        place.rows_of(&["--trust-sources"], texts),
        [",not what was compiled: its checksum differs"]
    );
}

#[test]
fn an_archive_keeps_listings_and_is_as_private_as_their_sources() {
    let place = sorting();
    let queries = "select * from annotate; select * from annotate_source; select * from data_types";
    let expected = place.rows(queries);
    place
        .sh("chmod 755 . && chmod 600 bin/demo.c && $OURS --archive kept && rm -r bin")
        .ok();
    assert_eq!(place.rows_of(&["kept"], queries), expected);
    assert_eq!(place.sh("find kept -type f -perm /077").ok().out, "");
}

#[test]
fn an_archive_of_version_1_has_samples_without_code_and_can_grow() {
    let place = sorting();
    place
        .sh(&format!("cp -r {} kept", source_path("tests/archive-v1")))
        .ok();
    place.run(&["--archive", "kept"]).ok();
    assert_eq!(
        place.rows_of(
            &["kept"],
            "select symbol, sum(samples), count(instruction) from annotate group by 1 order by 1"
        ),
        ["partition,90,0", "sort,3,30"]
    );
}

#[test]
fn another_build_is_not_read_and_odd_bytes_stay_bytes() {
    let place = sorting();
    let mut bytes = demo_bytes();
    // Where `sub $0x20,%rsp` was: three bytes that are no instruction of 64 bits, and a nop.
    bytes[0x1127..0x112b].copy_from_slice(&[0x06, 0x07, 0x0e, 0x90]);
    place.put("bin/demo", bytes);
    place.gives(
        "select instruction, mnemonic, encoding from instructions where symbol = 'sort' and symbol_offset between 6 and 7",
        &[".byte  0x0e,,0e", "nop,nop,90"],
    );
    place.put("bin/demo", demo_built_as(&[7; 20]));
    place.gives(
        "select count(instruction), count(data_type) from samples",
        &["0,0"],
    );
}

/// `search` loops: it jumps to its test, and from there back to its body, which jumps one of two ways to the test.
fn searching(branch_type: u64, path: &str) -> Place {
    const MISPREDICTED: u64 = 1;
    const PREDICTED: u64 = 2;
    let mut writer = Writer::new(&[Event {
        branch_type,
        ..event("cycles", field::BRANCHES)
    }]);
    writer.mmap(0, APP.0, demo::code(path));
    let branch = |from: u64, to: u64, verdict, cycles: u64| {
        [0x40_1100 + from, 0x40_1100 + to, verdict | cycles << 4]
    };
    // The latest comes first.
    let branches = &[
        branch(0xd2, 0x8b, PREDICTED, 3),
        branch(0xb9, 0xc6, MISPREDICTED, 30),
        branch(0xd2, 0x8b, PREDICTED, 1),
        branch(0xc4, 0xcc, PREDICTED, 8),
        branch(0xd2, 0x8b, PREDICTED, 2),
        branch(0x89, 0xcc, PREDICTED, 99),
    ];
    writer.sample(Sample {
        branches,
        ..sample(5, APP, 0x40_118b)
    });
    Place::with(&writer)
}

#[test]
fn branch_stacks_give_blocks_their_executions() {
    const ANY: u64 = 1 << 3;
    const ANY_CALL: u64 = 1 << 4;
    let demo = source_path("examples/demo");
    let place = searching(ANY, &demo);
    let blocks = "select hex(dso_address), executions, taken, cycles, mispredictions, hex(branch_ip) from blocks order by 1, 6";
    place.gives(
        blocks,
        &[
            "0x40118b,2,1,30,1,0x4011b9",
            "0x4011bb,1,1,8,0,0x4011c4",
            "0x4011c6,1,0,,,",
            "0x4011cc,3,3,6,0,0x4011d2",
        ],
    );
    place.gives(
        "select symbol_offset, executions, cycles, mispredictions from annotate where symbol_offset in (21, 23, 69, 71, 85, 94, 96)",
        &["21,0,,", "23,2,,", "69,2,30.0,1", "71,1,,", "85,1,,", "94,3,2.0,0", "96,0,,"],
    );
    // Without the binary, the end of a branch is not known to be the start of the next block.
    searching(ANY, "/opt/gone").gives(
        "select executions, taken, cycles from blocks where taken > 0 order by branch_ip",
        &["2,1,30", "1,1,8", "3,3,6"],
    );
    let calls_only = searching(ANY_CALL, &demo);
    calls_only.gives(blocks, &[]);
    calls_only.gives("select count(executions) from annotate", &["0"]);
}

#[test]
fn a_terminal_shows_a_listing_with_its_jumps_and_hot_rows() {
    let place = sorting();
    let mut command = place.command("sh");
    command.args(["-c", "stty cols 120 rows 50; $OURS -q annotate"]);
    command.env("TERM", "xterm").env_remove("NO_COLOR");
    let mut terminal = rexpect::session::spawn_command(command, Some(60_000)).unwrap();
    let screen = terminal.exp_eof().unwrap();
    let row = |text| {
        screen
            .lines()
            .find(|line| line.contains(text))
            .expect(&screen)
    };
    assert!(
        row("jge    401171 <sort+0x4e>").contains("\x1b[1;31m70.00%"),
        "{screen}"
    );
    assert!(row("jge ").contains("if (low >= high) return;"), "{screen}");
    assert!(
        !row("leave").contains("\x1b[1;31m") && !row("leave").contains("NULL"),
        "{screen}"
    );
    assert!(screen.contains("symbol is sort"), "{screen}");
    place.gives(
        "select jumps from annotate where symbol_offset in (20, 22, 76, 78, 79)",
        &["╭─↓", "\"│  \"", "│╭↓", "╰│>", "\" ╰>\""],
    );
}
