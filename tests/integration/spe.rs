//! Hardware traces. Expected values follow from how each was built.

use crate::support::{
    spe::{self, *},
    *,
};

fn on_n1() -> Trace {
    Trace::on([NEOVERSE_N1; 4])
}

fn anonymous(time: u64) -> Operation {
    Operation {
        tid: None,
        ..load(time)
    }
}

const ROWS: &str =
    "select time, cpu, pid, tid, ip - 0x400000, weight, period from samples order by time";

fn planted(count: u64) -> Vec<String> {
    let row = |(cpu, own): (i32, Operation)| {
        format!(
            "{},{cpu},10,{},{},{},{INTERVAL}",
            own.time.unwrap(),
            own.tid.unwrap(),
            own.ip - CODE,
            own.latency
        )
    };
    operations(count).map(row).collect()
}

#[test]
fn each_record_is_one_sample_however_the_trace_is_cut() {
    for size in [4096, 1001, 24] {
        let writer = spe::contention(600, size);
        let place = Place::with(&writer);
        place.put("pipe.data", writer.pipe());
        for arguments in [
            &["perf.data"][..],
            &["pipe.data"],
            &["--chunk-size", "100", "--threads", "3"],
        ] {
            assert_same(place.rows_of(arguments, ROWS), planted(600), "rows");
        }
        assert_same(
            place
                .feed(&["-", "--format", "csv", "-c", ROWS], &writer.pipe())
                .rows(),
            planted(600),
            "rows",
        );
        place.gives(
            "select sum(records), sum(dropped), count(*) from traces",
            &["600,0,4"],
        );
        place.gives(
            "select count(distinct sample_id) from samples join spe using (sample_id)",
            &["600"],
        );
    }
}

#[test]
fn counts_need_no_scan_and_records_stay_those_of_the_file() {
    let place = Place::with(&spe::contention(600, 4096));
    let accesses = operations(600)
        .filter(|(_, own)| own.addr.is_some())
        .count();
    place.gives("select count(*) from samples", &["600"]);
    place.gives("select count(*) from mem_samples", &[&accesses.to_string()]);
    place.gives(
        "select count(*) from branches",
        &[&(600 - accesses).to_string()],
    );
    place.gives("select count(*) from records where type = 'SAMPLE'", &["0"]);
    place.gives(
        "select count(*) = (select count(size) from records where size > 0) from records",
        &["true"],
    );
    place.gives("select samples from recordings", &["600"]);
    place.gives(
        "select count(*) from trace where event = 'arm_spe_0//'",
        &["600"],
    );
}

#[test]
fn saved_queries_find_what_was_planted_in_archives_too() {
    let place = Place::with(&spe::contention(3000, 4096));
    place.run(&["--archive", "kept"]).ok();
    let count = |is_wanted: fn(Operation) -> bool| {
        operations(3000).filter(|(_, own)| is_wanted(*own)).count()
    };
    let expected = [
        format!(
            "16,{},{}",
            count(|own| matches!(own.source, Some(9 | 10 | 12))),
            count(|own| own.source == Some(13))
        ),
        format!(
            "{},{}",
            count(|own| own.target.is_some()),
            count(|own| own.events & 1 << 7 != 0)
        ),
        format!("3000,{}", 3000 * INTERVAL),
        format!(
            "{},{}",
            count(|own| own.kind == LOAD),
            count(|own| own.kind == STORE)
        ),
    ];
    let statements = [
        "select count(*), sum(local_peer), sum(remote_peer) from c2c where sharing = 'false'",
        "select sum(branches), sum(misses) from branch_misses",
        "select sum(samples), sum(period) from hotspots",
        "select count(*) filter (where operation = 'load'), count(*) filter (where operation = 'store') from spe",
    ];
    for input in ["perf.data", "kept"] {
        assert_eq!(
            statements.map(|sql| place.rows_of(&[input], sql).concat()),
            expected
        );
    }
}

#[test]
fn the_packets_are_in_spe() {
    let mut trace = on_n1();
    let kernel = 0xffff_8000_8001_0000;
    trace.add(
        0,
        &bytes_of([
            Operation {
                kind: [0x49, 0x16],
                events: 1 << 3 | 1 << 23,
                addr: Some(DATA | 0xa << 56),
                latency: 90,
                ..load(10)
            },
            Operation {
                ip: kernel,
                addr: Some(0x00ff_0000_1000_0000),
                kind: [0x49, 0xbd],
                source: None,
                ..load(11)
            },
            Operation {
                kind: [0x4a, 0x0a],
                events: 1 << 7,
                addr: None,
                source: None,
                target: Some(CODE + 8),
                ..load(12)
            },
            Operation {
                time: None,
                kind: [0x48, 0x04],
                addr: None,
                source: None,
                ..load(0)
            },
        ]),
    );
    let place = Place::with(&trace.writer);
    place.gives(
        "select s.time, s.mode, hex(s.ip), hex(s.addr), operation, subclass, total_latency, issue_latency, translation_latency, \
         hex(branch_target), data_source from samples s join spe using (sample_id) order by sample_id",
        &[
            "10,user,0x400000,0x10000000,load,extended,90,45,,,0",
            "11,kernel,0xffff800080010000,0xffff000010000000,store,SVE,7,3,,,",
            "12,user,0x400000,,branch,call,7,3,,0x400008,",
            ",user,0x400000,,other,SIMD,7,3,,,",
        ],
    );
    place.gives(
        "select retired, l1d_miss, snooped, mispredicted, atomic, ordered, indirect, gather, vector_bits from spe order by sample_id",
        &[
            "false,true,true,false,true,true,,,",
            "true,false,false,false,false,false,,true,256",
            "false,false,false,true,,,true,,",
            "true,false,false,false,,,,,",
        ],
    );
    place.gives(
        "select op from mem_samples order by time",
        &["load", "store"],
    );
}

const SOURCES: &str = "select cpu, level, hit, local_peer from mem_samples order by time";

#[test]
fn each_cpu_has_its_own_source_codes() {
    let mut trace = Trace::on([NEOVERSE_N1, AMPERE_ONE, HIP12, NEOVERSE_N3]);
    for cpu in 0..4 {
        let time = 10 + 2 * cpu as u64;
        trace.add(
            cpu,
            &bytes_of([
                Operation {
                    source: Some(8),
                    events: 0b1110,
                    ..load(time)
                },
                Operation {
                    source: None,
                    ..load(time + 1)
                },
            ]),
        );
    }
    let place = Place::with(&trace.writer);
    place.run(&["--archive", "kept"]).ok();
    let outcome = place
        .run(&["kept", "--format", "csv", "-c", SOURCES])
        .says("data sources of its cores are not known");
    let hit = |cpu| format!("{cpu},L1,true,false");
    let expected = [
        "0,L2,true,false",
        &hit(0),
        &hit(1),
        &hit(1),
        "2,RAM,true,false",
        &hit(2),
        "3,L1,false,false",
        &hit(3),
    ];
    assert_eq!(outcome.rows(), expected);
    place.gives(
        "select subject, count from health where problem = 'unknown core'",
        &["MIDR 0x410fd8e0,2"],
    );
}

#[test]
fn the_first_metadata_version_goes_by_the_cpu_id() {
    let mut trace = Trace::of_kind(4, &[9, 1]);
    trace
        .writer
        .features
        .insert(9, trace.writer.bytes().string("0x00000000c00fac40").all);
    trace.add(2, &load(10).bytes());
    Place::with(&trace.writer).gives(SOURCES, &["2,L2,true,true"]);
}

#[test]
fn threads_come_from_either_kind_of_switch() {
    const OUT: u16 = 1 << 13;
    let tids = |switches: &dyn Fn(&mut Writer)| {
        let mut trace = on_n1();
        trace.add(1, &bytes_of([10, 21, 30].map(anonymous)));
        trace.writer.cpu = 1;
        switches(&mut trace.writer);
        Place::with(&trace.writer).rows("select pid, tid from samples order by time")
    };
    let of_cpus = |writer: &mut Writer| {
        writer.timed(15, OUT, 20, (10, 11), writer.bytes().halves(&[10, 12]));
        writer.timed(15, 0, 22, (10, 12), writer.bytes().halves(&[10, 11]));
    };
    assert_eq!(tids(&of_cpus), ["10,11", "10,12", "10,12"]);
    let of_tasks = |writer: &mut Writer| {
        writer.timed(14, OUT, 20, (10, 11), writer.bytes());
        writer.timed(14, 0, 22, (10, 12), writer.bytes());
    };
    assert_eq!(tids(&of_tasks), ["10,11", ",", "10,12"]);
    let with_loss = |writer: &mut Writer| {
        of_cpus(writer);
        writer.lost(40, 5);
    };
    assert_eq!(tids(&with_loss), ["10,11", "10,12", ","]);
    assert_eq!(tids(&|_| ()), [","; 3]);
}

#[test]
fn the_stream_of_a_thread_is_that_threads() {
    let mut trace = on_n1();
    trace.add_to([0, 12, -1], &anonymous(10).bytes());
    trace.add_to(
        [1, 13, -1],
        &Operation {
            time: None,
            source: Some(9),
            ..anonymous(0)
        }
        .bytes(),
    );
    Place::with(&trace.writer).gives(
        "select time, cpu, pid, tid, comm, local_peer from mem_samples order by tid",
        &["10,,10,12,app,false", ",,10,13,app,true"],
    );
}

fn assert_keeps(trace: Trace, times: &[&str], dropped: &str) {
    let place = Place::with(&trace.writer);
    place
        .run(&["--strict", "-c", "select 1"])
        .fails(1, "corrupt or cut");
    let outcome = place.run(&[
        "--format",
        "csv",
        "-c",
        "select time from samples order by 1",
    ]);
    assert_eq!(
        outcome
            .says(&format!("{dropped} of its trace's records"))
            .rows(),
        times
    );
    place.gives(
        "select count from health where problem = 'corrupt trace'",
        &[dropped],
    );
}

#[test]
fn a_corrupt_record_is_dropped_and_counted() {
    let [first, second, third, fourth] = [10, 11, 12, 13].map(|time| load(time).bytes());
    let mut with_bad_header = second.clone();
    with_bad_header[14] = 0x4b;
    let without_end = &second[..second.len() - 9];
    let with_false_end = [&second[..14], &[1], &second[15..]].concat();
    let with_late_false_end = [&second[..27], &[1], &second[28..]].concat();
    for middle in [
        &with_bad_header[..],
        without_end,
        &with_false_end,
        &with_late_false_end,
    ] {
        let mut trace = on_n1();
        trace.add(0, &[&first, middle, &third, &fourth[..20]].concat());
        assert_keeps(trace, &["10", "12"], "2");
    }
}

#[test]
fn the_record_before_a_partial_flag_is_not_joined_to_the_next() {
    const PARTIAL: u64 = 4;
    const COLLISION: u64 = 8;
    const TRUNCATED: u64 = 1;
    let (mut trace, whole) = (on_n1(), load(11).bytes());
    // With the padding after it, the cut timestamp would look whole.
    let before = [&load(10).bytes(), &whole[..whole.len() - 4]].concat();
    let aux =
        trace
            .writer
            .bytes()
            .words(&[0, before.len() as u64, PARTIAL | COLLISION | TRUNCATED]);
    trace.writer.timed(11, 0, 12, APP, aux);
    trace.add(0, &[before, vec![0; 16], load(13).bytes()].concat());
    let gaps = Place::with(&trace.writer)
        .rows("select split_part(split_part(advice, ';', 1), ',', 1), count from health where problem = 'trace gaps' order by 1");
    assert_eq!(
        gaps,
        [
            "AUX data has holes,1",
            "AUX data was truncated,1",
            "AUX samples collided,1"
        ]
    );
    assert_keeps(trace, &["10", "13"], "1");
}

#[test]
fn snapshots_that_overlap_give_each_record_once() {
    let (mut trace, size) = (on_n1(), load(10).bytes().len() as u64);
    trace.add(0, &bytes_of((10..18).map(load)));
    trace.sent.insert(0, 6 * size);
    trace.add(0, &bytes_of((16..20).map(load)));
    Place::with(&trace.writer).gives(
        "select count(*), count(distinct time) from samples",
        &["10,10"],
    );
}

#[test]
fn a_window_keeps_the_last_of_a_trace() {
    let (writer, place) = (spe::contention(3000, 1000), Place::new());
    let arguments = ["-", "--window", "1005ns", "--format", "csv", "-c", ROWS];
    assert_same(
        place.feed(&arguments, &writer.pipe()).rows(),
        planted(3000).split_off(2899),
        "rows",
    );
    place.put("perf.data", writer.file());
    assert_eq!(
        place.rows_of(&["--window", "1005ns"], "select sum(records) from traces"),
        ["101"]
    );
}

#[test]
fn a_trace_that_is_not_decoded_says_what_to_do() {
    for (kind, name) in [(1, "Intel PT"), (3, "CoreSight")] {
        let mut trace = Trace::of_kind(kind, &[9, 0, 0]);
        trace.add(0, &load(10).bytes());
        let place = Place::with(&trace.writer);
        let outcome = place.run(&["--format", "csv", "-c", "select count(*) from samples"]);
        assert_eq!(
            outcome
                .says(&format!(
                    "its {name} trace is not decoded; make samples of it with perf inject --itrace"
                ))
                .rows(),
            ["0"]
        );
        place.gives(
            "select subject from health where problem = 'undecoded trace'",
            &[name],
        );
    }
}
