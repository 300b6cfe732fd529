//! What only real PMUs write. Bit positions are those of the kernel's headers.

use crate::support::{demo::*, *};

#[test]
fn counters_that_a_sibling_asks_for_do_not_shift_later_fields() {
    const COUNTERS: u64 = 1 << 19;
    let fields = field::BRANCHES | field::MEMORY;
    let mut writer = with_demo(&[
        Event {
            kind: 4,
            ..event("leader", fields)
        },
        Event {
            kind: 4,
            branch_type: COUNTERS,
            ..event("sibling", fields)
        },
        event("outside", fields),
    ]);
    writer.set_pmus(&[(
        4,
        "cpu",
        &[("branch_counter_nr", "3"), ("branch_counter_width", "2")],
    )]);
    for (event, branch_counters) in [(0, &[0b10_01, 0b11_00_00][..]), (1, &[1, 2]), (2, &[])] {
        let branches = &[[SORT, RUN, 0], [RUN, SORT, 0]];
        let memory = Sample {
            weight: 250,
            source: source::L1,
            ..sample(5, APP, SORT)
        };
        writer.sample(Sample {
            event,
            branches,
            branch_counters,
            ..memory
        });
    }
    let place = Place::new();
    for bytes in [writer.file(), writer.pipe()] {
        place.put("perf.data", bytes);
        place.gives(
            "select weight, level, count(*) from mem_samples group by 1, 2",
            &["250,L1,3"],
        );
        place.gives(
            "select counter_bits, array_to_string(counts, ' ') from branches",
            &["9,1 2 0", "48,0 0 3", "1,1 0 0", "2,2 0 0", ",", ","],
        );
    }
}

#[test]
fn every_branch_flag_has_a_column() {
    let mut writer = with_demo(&[event("cycles", field::BRANCHES)]);
    writer.set_arch("aarch64");
    let flags = [
        0,
        1 << 2 | 4 << 20 | 1 << 24 | 2 << 30,
        1 << 3 | 15 << 20 | 1 << 26,
        15 << 20 | 3 << 26 | 1 << 33,
    ];
    writer.sample(Sample {
        branches: &flags.map(|flags| [SORT, RUN, flags]),
        ..sample(5, APP, SORT)
    });
    Place::with(&writer).gives(
        "select kind, in_transaction, aborted, not_taken, speculation, privilege from branches",
        &[
            ",false,false,false,,",
            "call,true,false,false,wrong path,kernel",
            "data fault,false,true,false,,",
            "fast interrupt,false,false,true,,",
        ],
    );
}

#[test]
fn a_tlb_level_that_the_cpu_leaves_open_stays_open() {
    let mut writer = with_demo(&[event("mem", field::MEMORY)]);
    for tlb in [2 | 8, 2 | 8 | 16, 4 | 16, 2, 1] {
        writer.sample(Sample {
            source: source::L1 | tlb << 26,
            ..sample(5, APP, SORT)
        });
    }
    Place::with(&writer).gives(
        "select tlb, 0 from mem_samples",
        &["L1,0", "L1 or L2,0", "miss,0", "hit,0", ",0"],
    );
}

#[test]
fn a_latency_that_is_not_measured_is_null() {
    let mut writer = with_demo(&[
        event("older", field::WEIGHT_PARTS),
        event("newer", field::WEIGHT_PARTS),
    ]);
    for (event, weight) in [(0, 70), (0, 0), (1, 70 | 80 << 32), (1, 9 << 48)] {
        writer.sample(Sample {
            event,
            weight,
            ..sample(5, APP, SORT)
        });
    }
    Place::with(&writer).gives(
        "select weight, instruction_latency, retire_latency from samples",
        &["70,,", ",,", "70,80,0", ",,9"],
    );
}

fn ibs(cpu_id: &str, capabilities: Capabilities, event: usize, samples: &[&[u64]]) -> Place {
    let mut writer = with_demo(&[11, 10].map(|kind| Event {
        kind,
        ..self::event("ibs", field::RAW)
    }));
    writer.set_pmus(&[(11, "ibs_op", capabilities), (10, "ibs_fetch", &[])]);
    writer.features.insert(9, writer.bytes().string(cpu_id).all);
    for registers in samples {
        let raw = &writer.bytes().halves(&[0x3ff]).words(registers).all;
        writer.sample(Sample {
            event,
            raw,
            ..sample(5, APP, SORT)
        });
    }
    Place::with(&writer)
}

const ZEN_3: &str = "AuthenticAMD,25,1,1";
const ZEN_4: &str = "AuthenticAMD,25,17,1";
const EXTENDED: Capabilities = &[("zen4_ibs_extensions", "1")];

#[test]
fn ibs_ops_are_decoded_for_their_generation() {
    let missing_load = 1 | 1 << 4 | 1 << 7 | 3 << 17 | 1 << 20 | 4 << 22 | 300 << 32;
    let samples: [&[u64]; 3] = [
        &[0, SORT, 5 | 400 << 16, 2, missing_load, 4096, 8192, 0],
        &[
            0,
            SORT,
            5 | 400 << 16,
            2,
            missing_load | 1 << 21,
            4096,
            8192,
            0,
        ],
        &[0, SORT, 1 | 20 << 16 | 7 << 35, 0, 0, 77, 77, RUN],
    ];
    let memory =
        "select data_source, l2_miss, miss_latency, width, page_size, addr, phys_addr from ibs_ops";
    let load = |beyond_l1| format!("{beyond_l1},300,8,2097152,4096,8192");
    let place = ibs(ZEN_4, EXTENDED, 0, &samples);
    place.gives(
        memory,
        &[
            &load("cache of another CCX,true"),
            &load("cache of another CCX,true"),
            ",,,,,,",
        ],
    );
    place.gives(
        "select tag_to_retire, is_branch, taken, mispredicted, hex(branch_target) from ibs_ops offset 1",
        &["400,false,,,", "20,true,true,true,0x401311"],
    );
    ibs(ZEN_3, &[], 0, &samples).gives(
        memory,
        &[&load("cache of this node,true"), &load(","), ",,,,,,"],
    );
}

#[test]
fn ibs_fetches_are_decoded_for_their_generation() {
    let samples: [&[u64]; 2] = [
        &[45 << 32 | 7 << 50 | 1 << 53 | 1 << 60, SORT, 4096, 12],
        &[0],
    ];
    let columns = "select latency, l1_miss, op_cache_miss, page_size, phys_addr, tlb_refill_latency from ibs_fetches";
    ibs(ZEN_4, EXTENDED, 1, &samples).gives(
        columns,
        &["45,true,true,2097152,4096,12", ",false,false,,,"],
    );
    ibs(ZEN_3, &[], 1, &samples).gives(columns, &["45,,,16384,4096,12", ",,,,,"]);
}

#[test]
fn the_machine_and_its_events_are_described() {
    let mut writer = with_demo(&[Event {
        kind: 4,
        more_config: [30, 8],
        ..event("loads", 0)
    }]);
    writer.set_pmus(&[
        (4, "cpu_core", &[("branches", "32")]),
        (10, "cpu_atom", &[("max_precise", "3")]),
    ]);
    let cache = writer
        .bytes()
        .halves(&[1, 1, 2, 64, 2048, 16])
        .string("Unified")
        .string("2048K")
        .string("0-1");
    writer.features.insert(20, cache.all);
    let links: Vec<u64> = (101..108).flat_map(|inode| [4, inode]).collect();
    writer.timed(
        16,
        0,
        7,
        (1, 1),
        writer.bytes().halves(&[10, 10]).words(&[7]).words(&links),
    );
    let place = Place::with(&writer);
    place.gives(
        "select pmu, config1, config2 from events",
        &["cpu_core,30,8"],
    );
    place.gives(
        "select pmu, name, value from pmu_caps",
        &["cpu_core,branches,32", "cpu_atom,max_precise,3"],
    );
    place.gives(
        "select * exclude (recording) from caches",
        &["2,Unified,2097152,64,2048,16,0-1"],
    );
    place.gives(
        "select time, tid, net_ns, pid_ns, cgroup_ns from namespaces",
        &["7,10,101,104,107"],
    );
}

#[test]
fn on_a_hybrid_cpu_a_name_means_the_event_of_each_kind_of_core() {
    let names = [
        "cpu_atom/cycles/P",
        "cpu_core/cpu-cycles:P/",
        "cpu_atom/instructions/",
        "cpu_core/instructions/",
    ];
    let mut writer = with_demo(&names.map(|name| event(name, field::CALLCHAIN)));
    for (event, period) in [(0, 10), (1, 20), (2, 10), (3, 60)] {
        writer.sample(Sample {
            event,
            period,
            chain: &[USER, SORT],
            ..sample(5, APP, SORT)
        });
    }
    let place = Place::with(&writer);
    let both = ["cpu_atom/cycles/P,10", "cpu_core/cpu-cycles:P/,20"];
    for name in ["cycles", "CYCLES", "cycles:P"] {
        place.gives(
            &format!("select event, period from hotspots(event => '{name}')"),
            &both,
        );
    }
    place.gives(
        "select event, period from hotspots(event => 'cpu_atom/cycles/')",
        &both[..1],
    );
    place.gives(
        "select event, total_period from inclusive(event => 'cycles')",
        &both,
    );
    for name in ["cycles", "cycles:P"] {
        place.gives(
            &format!("select event from trace(event => '{name}')"),
            &names[..2],
        );
    }
    place.gives(
        "select pmu, ratio from event_ratio",
        &["cpu_core,3.0", "cpu_atom,1.0"],
    );
    place.gives(
        "select stack, period from folded(event => 'cycles')",
        &[
            "cpu_core/cpu-cycles:P/;sort,20",
            "cpu_atom/cycles/P;sort,10",
        ],
    );
    place
        .run(&["-q", "hotspots", "-p", "event=cycles:u"])
        .fails(2, "no such event");
    let own = "-- param: event event: which\nselect 1 from samples where event like $event";
    place
        .run(&["-c", own, "-p", "event=cycles"])
        .fails(1, "several events");

    let mut plain = with_demo(&["cycles:u", "cpu/cycles/k"].map(|name| event(name, 0)));
    (0..2).for_each(|event| {
        plain.sample(Sample {
            event,
            ..sample(5, APP, SORT)
        })
    });
    Place::with(&plain).gives(
        "select event from hotspots(event => 'cycles')",
        &["cycles:u"],
    );

    place.put(
        "own/mine.sql",
        "-- Mine.\n-- param: e event = cycles: which\n\
         select count(*) filter (where $e = s.event) a, count(*) filter (where event <> $e) b, \
         count(*) filter (where event in ('x', $e)) c, 7 d from samples s",
    );
    assert_eq!(
        place.rows_of(&["--queries", "own"], "select * from mine"),
        ["2,2,2,7"]
    );
}

#[test]
fn health_has_a_share_for_each_event_and_knows_what_perf_gave_up_on() {
    let mut writer = with_demo(&[
        event("rare", field::CALLCHAIN),
        event("common", field::CALLCHAIN),
    ]);
    writer.sample(Sample {
        chain: &[USER, SORT, 0x77],
        ..sample(5, APP, SORT)
    });
    writer.sample(Sample {
        chain: &[USER, 0x99],
        ..sample(5, APP, 0x99)
    });
    (0..8).for_each(|_| {
        writer.sample(Sample {
            event: 1,
            chain: &[USER, SORT, RUN + 9],
            ..sample(5, APP, SORT)
        })
    });
    [0, 1, 1]
        .into_iter()
        .for_each(|flags| writer.timed(11, 0, 6, APP, writer.bytes().words(&[0, 64, flags])));
    writer.mmap(0, 20, mapping(0x5000, 0x1000, "/opt/app"));
    let misc = writer.offsets[writer.offsets.len() - 1] + 5;
    writer.data[misc] |= 1 << 4;
    let place = Place::with(&writer);
    place.gives(
        "select problem, event, count, percent from health where count > 0",
        &[
            "trace gaps,,2,",
            "map timeouts,,1,",
            "unknown symbols,rare,1,50.0",
            "short stacks,rare,1,50.0",
        ],
    );
    assert!(
        place.rows("select advice from health where problem = 'short stacks'")[0]
            .contains("--call-graph dwarf")
    );
}

#[test]
fn a_name_means_neither_other_terms_nor_an_uncore_event() {
    let names = ["cycles", "arm_dsu_0/cycles/", "cpu/event=0xd1,umask=0x01/"];
    let mut writer = with_demo(&names.map(|name| event(name, 0)));
    (0..3).for_each(|event| {
        writer.sample(Sample {
            event,
            ..sample(5, APP, SORT)
        })
    });
    let place = Place::with(&writer);
    place.gives("select event from hotspots(event => 'cycles')", &["cycles"]);
    place
        .run(&["-q", "hotspots", "-p", "event=cpu/event=0xd1,umask=0x20/"])
        .fails(2, "no such event");
}
