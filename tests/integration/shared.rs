//! Other people's recordings, with perf's figures for them. `PERF_SQL_RECORDINGS` names their folder.

use crate::support::*;

/// A place in which `shared` leads to the recordings.
pub fn recordings() -> Place {
    let (folder, place) = (provided("PERF_SQL_RECORDINGS"), Place::new());
    std::os::unix::fs::symlink(std::path::absolute(folder).unwrap(), place.path("shared")).unwrap();
    place
}

#[test]
#[ignore = "needs PERF_SQL_RECORDINGS"]
fn every_file_gives_perfs_figures() {
    let place = recordings();
    let table = place.text("shared/expected.tsv");
    let files: Vec<Vec<_>> = table
        .lines()
        .skip(1)
        .map(|line| line.split('\t').collect())
        .collect();
    assert!(files.len() >= 40);
    for file in files {
        let rows = place.rows_of(
            &[&format!("shared/{}", file[0])],
            "select count(*), sum(period), count(distinct tid), min(time), max(time) from samples",
        );
        assert_eq!(rows, [file[2..7].join(",")], "{}", file[0]);
    }
}

#[test]
#[ignore = "needs PERF_SQL_RECORDINGS"]
fn all_open_together_and_run_every_saved_query() {
    let place = recordings();
    let queries = all_queries();
    let outcome = place
        .run(
            &[
                &["shared/"][..],
                &queries.iter().map(String::as_str).collect::<Vec<_>>(),
            ]
            .concat(),
        )
        .ok();
    assert!(outcome.out.contains("shared/made/s390x-pipe.data"));
    assert_eq!(
        place.rows_of(
            &["shared/"],
            "select skipped_bytes from recordings where damage is not null"
        ),
        ["143"]
    );
}

#[test]
#[ignore = "needs PERF_SQL_RECORDINGS"]
fn self_periods_equal_hotspots_in_all_that_have_stacks() {
    let place = recordings();
    place.check_self_periods("shared/");
}

#[test]
#[ignore = "needs PERF_SQL_RECORDINGS"]
fn the_made_recordings_give_the_figures_of_their_readme() {
    let place = recordings();
    let check = |file: &str, sql: &str, expected: &[&str]| {
        assert_eq!(
            place.rows_of(&[&format!("shared/made/{file}.data")], sql),
            expected,
            "{file}: {sql}"
        )
    };
    let counts = |file, expected| {
        check(
            file,
            "select string_agg(cast(n as text), ' ' order by n) from (select count(*) as n from samples group by event)",
            &[expected],
        )
    };
    counts("sched", "1 43 43 171 1252 1435 2110 2147 4314");
    counts("s390x-sched", "42 42 53 728 1874 4437");
    counts(
        "tracepoints",
        "9 9 140 140 140 143 144 159 159 160 160 161 529 529",
    );
    [
        ("tid-reuse", "1222"),
        ("deferred", "1294"),
        ("s390x", "389"),
        ("s390x-pipe", "301"),
        ("aarch64-dwarf", "125"),
    ]
    .into_iter()
    .for_each(|(file, count)| counts(file, count));

    let latency = |comm| {
        format!(
            "select round(sum(cpu_time) / 1e6, 3), count(delay), round(avg(delay) / 1e6, 3), round(max(delay) / 1e6, 3) \
             from sched_slices join threads t using (thread_id) where t.comm = '{comm}'"
        )
    };
    check(
        "sched",
        &latency("sched-messaging"),
        &["1695.8,1854,6.532,183.453"],
    );
    check("sched", &latency("ksoftirqd/0"), &["1.94,14,3.271,33.205"]);
    check(
        "sched",
        &latency("rcu_preempt"),
        &["98.448,101,1.069,17.655"],
    );
    check(
        "s390x-sched",
        &latency("sched-messaging"),
        &["4916.526,1544,31.295,508.793"],
    );

    let by_comm = "select comm, count(*) from samples group by 1 order by 2 desc";
    check(
        "s390x",
        by_comm,
        &[
            "sha256sum,183",
            "dd,154",
            "ls,35",
            "gzip,12",
            "sh,4",
            "exe,1",
        ],
    );
    // perf script names a sample after its thread's exit `:305`; it keeps the thread's name here.
    let before_exit = "select s.comm, count(*) from samples s join threads t using (thread_id) where s.tid = 305 and time < end_time group by 1 order by 1";
    check(
        "tid-reuse",
        before_exit,
        &["alpha,23", "beta,17", "churn,9", "gamma,6"],
    );
    check(
        "tid-reuse",
        "select min(n), max(n) from (select count(start_time) as n from threads where tid between 304 and 319 group by tid)",
        &["4,5"],
    );
    check(
        "tid-reuse",
        "select count(*), (select count(*) from samples where tid = -1) from switches",
        &["1908,1"],
    );
    check(
        "deferred",
        "select records from stats where type in ('FORK', 'EXIT', 'CALLCHAIN_DEFERRED')",
        &["41", "40", "982"],
    );
    check(
        "tracepoints",
        "select operation, requests, bytes from block_latency",
        &["RS,100,409600", "WS,40,2621440"],
    );
    check(
        "tracepoints",
        "select kind, sum(count) from irq_time group by 1 order by 1",
        &["irq,160", "softirq,159"],
    );
    check(
        "s390x",
        "select count(*) > 0 from samples where stack_status like 'only x86%'",
        &["true"],
    );
    check(
        "aarch64-dwarf",
        "select count(distinct sample_id) from frames where symbol = 'inner'",
        &["122"],
    );
    check(
        "aarch64-dwarf",
        "select count(*) from samples where fold(stack) like '_start;%;main;outer;middle;inner%'",
        &["122"],
    );
}

#[test]
#[ignore = "needs PERF_SQL_RECORDINGS"]
fn the_link_register_gives_the_caller_that_an_aarch64_chain_skips() {
    // From objdump. `inner` leaves the link register alone, and `middle` saves it.
    const IN_INNER: u64 = 0x40_0738;
    const AFTER_INNER: u64 = 0x40_0770;
    const AFTER_MIDDLE: u64 = 0x40_07c0;
    let place = recordings();
    let mut writer = Writer::new(&[Event {
        register_mask: 1 << 30,
        ..event("cycles", field::CALLCHAIN | field::REGISTERS)
    }]);
    writer.set_arch("aarch64");
    writer.mmap(
        0,
        10,
        mapping(0x40_0000, 0x7e000, "/made/aarch64-dwarf.elf"),
    );
    for chain in [
        &[USER, IN_INNER, AFTER_MIDDLE][..],
        &[KERNEL, KERNEL_START, USER, IN_INNER, AFTER_MIDDLE],
        &[USER, IN_INNER, AFTER_INNER, AFTER_MIDDLE],
        &[USER, AFTER_INNER + 4, AFTER_MIDDLE],
    ] {
        writer.sample(Sample {
            chain,
            registers: &[2, AFTER_INNER],
            ..sample(1, APP, chain[1])
        });
    }
    place.put("perf.data", writer.file());
    assert_eq!(
        place.rows_of(
            &["--symfs", "shared"],
            "select fold(stack) from samples order by file_offset"
        ),
        [
            "outer;middle;inner",
            "outer;middle;inner;[kernel.kallsyms]",
            "outer;middle;inner",
            "outer;middle"
        ]
    );
}

#[test]
#[ignore = "needs PERF_SQL_RECORDINGS"]
fn c2c_gives_perfs_counts_on_real_hardware() {
    let place = recordings();
    let rows = |sql| place.rows_of(&["shared/low-latency-lob/c2c_ring.data"], sql);
    let totals = "select records, loads, stores, local_hitm, remote_hitm, loads_l1, loads_l2, local_dram, loads_no_address, stores_no_address, \
        stores_hit, stores_unknown, unmapped, neither, shared_lines from c2c_summary";
    assert_eq!(
        rows(totals),
        ["27447,6078,1078,0,3,5018,4,2,1047,254,379,80,53,20291,2"]
    );
    // perf leaves out the loads that only `lvl_num` places.
    let lines = "select hex(cacheline), remote_hitm, loads - loads_remote, stores, stores_hit, stores_unknown, loads_l1 from c2c";
    assert_eq!(
        rows(lines),
        [
            "0x624b89b17180,2,25,99,21,78,23",
            "0xff3b73af50bb3200,1,1,0,0,0,0"
        ]
    );
}
