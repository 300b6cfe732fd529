//! Stacks, frames and branches, and the queries and pictures made of them.

use std::io::Read;

use crate::support::{demo::*, *};

/// An instruction of `mix`, inlined into `generate`, as addr2line -i shows.
const IN_MIX: u64 = GENERATE + 0x28;

fn stacks(chains: &[(u64, &[u64])]) -> Place {
    let mut writer = with_demo(&[event("cycles", field::CALLCHAIN)]);
    for (time, &(period, chain)) in (1..).zip(chains) {
        writer.sample(Sample {
            period,
            chain,
            ..sample(time, APP, chain[1])
        });
    }
    Place::with(&writer)
}

fn recursion() -> Place {
    stacks(&[
        (10, &[USER, PARTITION, SORT + 9, SORT + 9, RUN + 9]),
        (3, &[USER, SORT, RUN + 9]),
        (5, &[USER, IN_MIX, RUN + 9]),
    ])
}

#[test]
fn only_return_addresses_are_looked_up_a_byte_earlier() {
    let place = stacks(&[(1, &[KERNEL, KERNEL_START, USER, SORT, SORT, 0x77])]);
    place.gives(
        "select depth, ip - 0x401000, symbol from frames where depth in (1, 2)",
        &["1,291,sort", "2,291,partition"],
    );
    place.gives(
        "select array_to_string(stack, ' ') from samples",
        &["[kernel.kallsyms] sort partition [unknown]"],
    );
}

#[test]
fn inlined_functions_are_frames_but_never_the_symbol() {
    let place = stacks(&[(1, &[USER, IN_MIX, RUN + 9])]);
    place.gives(
        "select symbol, fold(stack), source_line from samples",
        &["generate,run;generate;mix,15"],
    );
    place.gives(
        "select depth, symbol, inlined, source_line from frames limit 2",
        &["0,mix,true,15", "1,generate,false,21"],
    );
    place.gives(
        "select depth, call_depth, symbol from frames where not inlined",
        &["1,0,generate", "2,1,run"],
    );
}

#[test]
fn recursion_counts_once() {
    let place = recursion();
    place.gives(
        "select symbol, self_period, total_period from inclusive",
        &["run,0,18", "sort,3,13", "partition,10,10", "generate,5,5"],
    );
    place.gives(
        "select symbol, self_period from inclusive(inline => true) where total_period = 5",
        &["mix,5", "generate,0"],
    );
    place.gives(
        "select caller, period from callers(symbol => 'sort')",
        &["run,13", "sort,10"],
    );
    place.gives(
        "select callee, period from callees(symbol => 'sort')",
        &["partition,10", "sort,10", ",3"],
    );
    let tree = [
        "run,18,0",
        "\"  sort\",13,3",
        "\"    sort\",10,0",
        "\"      partition\",10,10",
        "\"  generate\",5,0",
        "\"    mix\",5,5",
    ];
    place.gives(
        "select tree, total_period, self_period from call_tree",
        &tree,
    );
}

#[test]
fn equal_stacks_have_one_id() {
    let chain = [USER, SORT, RUN + 9];
    let place = stacks(&[(1, &chain), (1, &[USER, SORT, RUN + 10]), (1, &chain)]);
    place.gives(
        "select count(*) from samples group by stack_id order by 1",
        &["1", "2"],
    );
}

#[test]
fn processes_that_map_a_binary_at_different_addresses_share_names_but_not_ips() {
    let mut writer = Writer::new(&[event("cycles", field::CALLCHAIN)]);
    for (pid, start) in [(1, 0x10_0000), (2, 0x20_0000), (3, 0x30_0000)] {
        writer.mmap(
            0,
            pid,
            Mapping {
                start,
                ..code(&source_path("examples/demo"))
            },
        );
        for leaf in [IN_MIX, SORT] {
            let chain = &[USER, leaf - GENERATE + start, RUN + 9 - GENERATE + start];
            writer.sample(Sample {
                chain,
                ..sample(5, (pid, pid), chain[1])
            });
        }
    }
    let place = Place::with(&writer);
    place.gives(
        "select stack, period from folded",
        &["run;generate;mix,3", "run;sort,3"],
    );
    place.gives("select count(distinct stack_id) from samples", &["2"]);
    place.gives(
        "select pid, hex(ip), hex(dso_address) from frames where symbol = 'sort'",
        &[
            "1,0x100123,0x401123",
            "2,0x200123,0x401123",
            "3,0x300123,0x401123",
        ],
    );
}

#[test]
fn stacks_go_through_aggregates_in_little_memory() {
    let mut writer = with_demo(&[event("cycles", field::CALLCHAIN), event("bare", 0)]);
    // The bits of the time choose the callers, so each of the 4,096 stacks comes twice.
    for time in 1..=8192 {
        let callers = (0..12).map(|bit| {
            if time >> bit & 1 == 1 {
                SORT + 9
            } else {
                RUN + 9
            }
        });
        let chain = &[USER, SEARCH]
            .into_iter()
            .chain(callers)
            .collect::<Vec<_>>();
        writer.sample(Sample {
            chain,
            ..sample(time, APP, SEARCH)
        });
    }
    writer.sample(Sample {
        event: 1,
        ..sample(9000, APP, SEARCH)
    });
    let place = Place::with(&writer);
    let (least, greatest) = ("run;".repeat(12) + "search", "sort;".repeat(12) + "search");
    let kept = |aggregate| {
        format!(
            "select count(distinct fold(kept)), count(*) from (select {aggregate} as kept from samples group by stack_id)"
        )
    };
    for (sql, expected) in [
        ("select count(distinct stack), count(distinct time) from samples".into(), "4096,8193".into()),
        (
            "select count(distinct struct(time % 5000, symbol)), max((time, symbol))['c0'] from samples"
                .into(),
            "5000,9000".into(),
        ),
        ("select fold(min(stack)), fold(max(stack)) from samples".into(), format!("{least},{greatest}")),
        ("select first_value(time % 4096 order by stack desc) from samples".into(), "4095".into()),
        ("select fold((array_agg(stack order by time))[4096]) from samples".into(), least.clone()),
        ("select distinct fold(max(stack) over ()) from samples".into(), greatest.clone()),
        (kept("any_value(stack)"), "4096,4097".into()),
        (kept("first_value(stack order by time)"), "4096,4097".into()),
        (kept("(array_agg(distinct stack))[1]"), "4096,4097".into()),
    ] {
        assert_eq!(place.rows_of(&["--memory-limit", "100M"], &sql), [expected], "{sql}");
    }
}

#[test]
fn a_chain_at_the_depth_limit_says_so() {
    let deep = [&[USER][..], &[SORT + 9; 127]].concat();
    let place = stacks(&[(1, &deep), (1, &deep[..100])]);
    place.gives("select stack_truncated from samples", &["true", "false"]);
    place.gives(
        "select count, percent from health where problem = 'short stacks'",
        &["1,50.0"],
    );
}

#[test]
fn branch_stacks_give_branches_and_call_stacks() {
    const CALL_STACK: u64 = 1 << 11;
    let mut writer = with_demo(&[
        event("any", field::BRANCHES),
        Event {
            branch_type: CALL_STACK,
            ..event("calls", field::BRANCHES | field::CALLCHAIN)
        },
    ]);
    let branches = &[
        [SORT, PARTITION, 1 | 12 << 4],
        [RUN, SORT, 2],
        [RUN, SORT, 0],
    ];
    writer.sample(Sample {
        branches,
        period: 9,
        ..sample(1, APP, PARTITION)
    });
    writer.sample(Sample {
        event: 1,
        branches: &[[SORT, PARTITION, 0], [RUN, SORT, 0]],
        chain: &[USER, PARTITION + 3],
        ..sample(2, APP, PARTITION + 3)
    });
    let place = Place::with(&writer);
    let columns = "select depth, from_symbol, to_symbol, mispredicted, cycles from branches where event = 'any'";
    place.gives(
        columns,
        &[
            "0,sort,partition,true,12",
            "1,run,sort,false,",
            "2,run,sort,,",
        ],
    );
    place.gives(
        "select from_symbol, misses, miss_period from branch_misses",
        &["sort,1,9"],
    );
    place.gives(
        "select fold(stack) from samples where event = 'calls'",
        &["run;sort;partition"],
    );
}

#[test]
fn folded_takes_one_event_and_says_which() {
    let mut writer = with_demo(&[
        event("rare", field::CALLCHAIN),
        event("cycles:u", field::CALLCHAIN),
    ]);
    [0, 1, 1].into_iter().for_each(|event| {
        writer.sample(Sample {
            event,
            chain: &[USER, SORT],
            ..sample(1, APP, SORT)
        })
    });
    let place = Place::with(&writer);
    assert_eq!(
        place
            .run(&["-q", "folded", "--format", "csv"])
            .says("using cycles:u")
            .rows(),
        ["sort,2,perf.data"]
    );
    assert_eq!(
        place.rows_of(&["-p", "event=rare"], "select period from folded"),
        ["1"]
    );
    place
        .run(&[
            "-c",
            "select event, stack, period from samples",
            "-o",
            "x.svg",
        ])
        .fails(1, "several events");
}

#[test]
fn odd_names_stay_text_in_every_picture() {
    let place = recursion();
    let sql = r#"select ['<b>&"x"', 'a;b c', '</script>]]>'] as stack, 7 as period"#;
    for target in ["x.svg", "x.folded", "x.pb.gz"] {
        place.run(&["-c", sql, "-o", target]).ok();
    }
    assert_eq!(
        place.text("x.folded"),
        "</script>]]>;a\u{ff1b}b c;<b>&\"x\" 7\n"
    );
    let svg = place.text("x.svg");
    assert!(
        svg.contains("<title>&lt;b&gt;&amp;\"x\" (7, 100.00%)")
            && svg.contains("<title>a;b c (")
            && svg.matches("</script>").count() == 1
    );
    let mut profile = Vec::new();
    flate2::read::GzDecoder::new(std::fs::File::open(place.path("x.pb.gz")).unwrap())
        .read_to_end(&mut profile)
        .unwrap();
    assert!(profile.windows(7).any(|field| field == b"\x32\x05a;b c"));

    place.run(&["-q", "folded", "-o", "y.folded"]).ok();
    assert_eq!(
        place.text("y.folded"),
        "run;generate;mix 5\nrun;sort 3\nrun;sort;sort;partition 10\n"
    );
}

const PRECISE: u64 = 2 << 15;

#[test]
fn the_leaf_is_the_samples_own_ip() {
    // From objdump: `sort` calls `partition`, and `search` does not.
    let (in_sort, in_run) = (SORT + 9, RUN + 9);
    for (flags, ip, chain, expected) in [
        (
            PRECISE,
            PARTITION,
            &[USER, PARTITION + 9, in_sort][..],
            "sort;partition",
        ),
        // By the time of the interrupt it had returned, made a call, gone on to another function, or entered the kernel.
        (
            PRECISE,
            PARTITION,
            &[USER, in_sort, in_run],
            "run;sort;partition",
        ),
        (
            PRECISE,
            SORT,
            &[USER, PARTITION, in_sort, in_run],
            "run;sort",
        ),
        (
            PRECISE,
            SORT,
            &[USER, SEARCH, PARTITION + 9, in_sort, in_run],
            "run;sort",
        ),
        (PRECISE, PARTITION, &[USER, SEARCH, in_run], "run;partition"),
        (
            PRECISE,
            SORT,
            &[KERNEL, KERNEL_START, USER, in_sort, in_run],
            "run;sort",
        ),
        // As with --user-callchains.
        (
            0,
            KERNEL_START,
            &[USER, SORT, in_run],
            "run;sort;[kernel.kallsyms]",
        ),
        (0, SORT, &[], "sort"),
    ] {
        let mut writer = with_demo(&[Event {
            flags,
            ..event("cycles", field::CALLCHAIN)
        }]);
        writer.sample(Sample {
            chain,
            ..sample(5, APP, ip)
        });
        let place = Place::with(&writer);
        place.gives("select fold(stack) from samples", &[expected]);
        place.gives(
            "select ip from frames where leaf and not inlined",
            &[&ip.to_string()],
        );
    }
}

#[test]
fn the_link_register_of_ppc64_is_a_caller_only_while_it_is_fresh() {
    let (in_sort, in_run) = (SORT + 9, RUN + 9);
    let mut writer = with_demo(&[event("cycles", field::CALLCHAIN)]);
    writer.set_arch("ppc64le");
    for link in [PARTITION + 9, in_sort, 0, 0x4141] {
        writer.sample(Sample {
            chain: &[USER, PARTITION, link, in_sort, in_run],
            ..sample(5, APP, PARTITION)
        });
    }
    for rest in [[in_sort, in_run, 0], [in_sort, 0, in_run]] {
        writer.sample(Sample {
            chain: &[&[USER, PARTITION][..], &rest].concat(),
            ..sample(5, APP, PARTITION)
        });
    }
    Place::with(&writer).gives(
        "select distinct fold(stack), stack_status from samples",
        &["run;sort;partition,ok"],
    );
}

fn status_words(writer: &Writer) -> Vec<String> {
    Place::with(writer).rows("select split_part(stack_status, ';', 1) from samples")
}

#[test]
fn a_full_lbr_and_a_full_off_cpu_stack_say_so() {
    const CALL_STACK: u64 = 1 << 11;
    let calls = |config| Event {
        kind: 0,
        config,
        branch_type: CALL_STACK,
        ..event("cycles", field::BRANCHES)
    };
    let mut writer = with_demo(&[calls(4 << 32), calls(10 << 32)]);
    writer.set_pmus(&[
        (4, "cpu_core", &[("branches", "32")]),
        (10, "cpu_atom", &[("branches", "16")]),
    ]);
    for (event, depth) in [(0, 16), (0, 32), (1, 15), (1, 16)] {
        writer.sample(Sample {
            event,
            branches: &vec![[RUN, SORT, 0]; depth],
            ..sample(5, APP, SORT)
        });
    }
    assert_eq!(
        status_words(&writer),
        ["ok", "the CPU's LBR is full", "ok", "the CPU's LBR is full"]
    );

    // The chain of frame pointers that the LBR replaces may have run in circles.
    let mut writer = with_demo(&[Event {
        branch_type: CALL_STACK,
        ..event("cycles", field::BRANCHES | field::CALLCHAIN)
    }]);
    let chain = &[&[USER][..], &[SORT; 127]].concat();
    writer.sample(Sample {
        chain,
        branches: &[[RUN, SORT, 0]],
        ..sample(5, APP, SORT)
    });
    assert_eq!(status_words(&writer), ["ok"]);

    let mut writer = with_demo(&[event("offcpu-time", field::RAW)]);
    for depth in [31, 32] {
        let head = writer
            .bytes()
            .halves(&[10, 10])
            .words(&[700, depth as u64 + 1, USER]);
        writer.sample(Sample {
            raw: &head.words(&vec![SORT + 9; depth]).words(&[1]).all,
            ..sample(5, APP, 0)
        });
    }
    assert_eq!(
        status_words(&writer),
        ["ok", "cut at the 32 frames that --off-cpu keeps"]
    );
}

#[test]
fn a_chain_that_runs_into_what_is_no_code_is_broken() {
    let mut writer = with_demo(&[event("cycles", field::CALLCHAIN)]);
    writer.mmap(
        0,
        10,
        Mapping {
            is_data: true,
            ..mapping(HEAP, 0x1000, "[heap]")
        },
    );
    for (task, callers) in [
        (APP, &[RUN + 9, 0x77][..]),
        (APP, &[HEAP + 8]),
        (APP, &[HEAP + 8; 126]),
        (APP, &[0; 126]),
        (APP, &[SEARCH, 0x77]),
        (APP, &[RUN + 9, 0]),
        // Nothing is known of this one's code.
        ((20, 20), &[0x77]),
    ] {
        writer.sample(Sample {
            chain: &[&[USER, SORT], callers].concat(),
            ..sample(5, task, SORT)
        });
    }
    let broken = "code without frame pointers broke the chain";
    assert_eq!(
        status_words(&writer),
        [broken, broken, broken, broken, broken, "ok", "ok"]
    );
}

#[test]
fn folded_prefers_an_event_with_stacks() {
    let mut writer = with_demo(&[event("common", 0), event("cycles", field::CALLCHAIN)]);
    (1..9).for_each(|time| writer.sample(sample(time, APP, demo::SORT)));
    writer.sample(Sample {
        event: 1,
        chain: &[USER, demo::SEARCH],
        ..sample(9, APP, demo::SEARCH)
    });
    let place = Place::with(&writer);
    place.run(&["--archive", "kept"]).ok();
    for input in ["perf.data", "kept"] {
        assert_eq!(
            place.rows_of(&[input], "select stack from folded"),
            ["search"]
        );
    }
    place
        .run(&["-q", "folded", "-p", "event=common"])
        .ok()
        .says("cycles has them");
}

#[test]
fn a_leaf_that_ends_in_a_number_is_no_second_count() {
    let place = Place::with(&plain(1));
    place
        .run(&[
            "-c",
            "select unnest(['a 1;Worker 2', 'v 1.5', 'b 2x']) as stack, 7 as period",
            "-o",
            "x.folded",
        ])
        .ok();
    assert_eq!(place.text("x.folded"), "a 1;Worker_2 7\nb 2x 7\nv_1.5 7\n");
}
