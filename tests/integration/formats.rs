//! Every layout of a recording gives the same rows.

use crate::support::*;

const ALL_FIELDS: &str = "select time, event, period, pid, tid, cpu, comm, ip, symbol, addr, weight, data_src, cgroup, stack from samples";
const EXPECTED: [&str; 2] = [
    "2000,cycles,7,10,10,3,app,4198691,sort,,,,,\"[\"\"sort\"\",\"\"run\"\"]\"",
    "1000,mem,1,10,11,0,app,4198772,search,4096,55,322,/jobs,",
];

fn two_samples(is_big_endian: bool) -> Writer {
    let events = [
        event("cycles", field::CALLCHAIN),
        event(
            "mem",
            field::MEMORY | field::RAW | field::BRANCHES | field::CGROUP,
        ),
    ];
    let mut writer = Writer::in_byte_order(&events, is_big_endian);
    writer.comm(0, APP, "app");
    writer.fork(5, APP, (10, 11));
    writer.mmap(0, 10, demo::code(&source_path("examples/demo")));
    writer.timed(19, 0, 0, APP, writer.bytes().words(&[9]).name("/jobs"));
    writer.sample(Sample {
        cpu: 3,
        period: 7,
        chain: &[USER, demo::SORT, demo::RUN + 9],
        ..sample(2000, APP, demo::SORT)
    });
    let second = Sample {
        event: 1,
        addr: 4096,
        weight: 55,
        source: source::L1,
        cgroup: 9,
        ..sample(1000, (10, 11), demo::SEARCH)
    };
    writer.sample(Sample {
        raw: b"payload",
        branches: &[[1, 2, 0], [3, 4, 0]],
        ..second
    });
    writer
}

#[test]
fn files_pipes_compression_and_byte_orders_agree() {
    let place = Place::new();
    for writer in [two_samples(false), two_samples(true)] {
        for variant in [writer.compressed(81, 37), writer.compressed(83, 50), writer] {
            for bytes in [variant.file(), variant.pipe()] {
                place.put("perf.data", &bytes);
                assert_eq!(place.rows_of(&["--strict"], ALL_FIELDS), EXPECTED);
                assert_eq!(
                    place
                        .feed(&["-", "--format", "csv", "-c", ALL_FIELDS], &bytes)
                        .rows(),
                    EXPECTED
                );
            }
        }
    }
}

#[test]
fn a_compressed_recording_needs_tmpdir_only_past_its_share_of_the_memory_limit() {
    const COUNT: u64 = 60_000;
    let place = Place::with(&plain(COUNT).compressed(83, 1000));
    let sum = |tmpdir, limit| {
        place.sh(&format!(
            "TMPDIR={tmpdir} $OURS --memory-limit {limit} --format csv -c 'select sum(time - 1000) from samples'"
        ))
    };
    let expected = [(COUNT * (COUNT - 1) / 2).to_string()];
    assert_eq!(sum("absent", "1G").ok().rows(), expected);
    assert_eq!(sum(".", "8M").ok().rows(), expected);
    sum("absent", "8M").fails(1, "set TMPDIR");
}

#[test]
fn a_threads_folder_is_one_recording_in_time_order() {
    let (place, mut head) = (Place::new(), plain(0));
    head.features.insert(24, head.bytes().words(&[1]).all);
    place.put("run/data", head.file());
    for (name, times) in [
        ("run/data.0", &[1, 4][..]),
        ("run/data.1", &[]),
        ("run/data.2", &[2, 3]),
    ] {
        let mut part = Writer::new(&[event("cycles", 0)]);
        times
            .iter()
            .for_each(|&time| part.sample(sample(time, APP, demo::RUN)));
        place.put(
            name,
            if name.ends_with('2') {
                part.compressed(83, 20).data
            } else {
                part.data
            },
        );
    }
    assert_eq!(
        place.rows_of(&["run"], "select time, symbol from samples order by time"),
        ["1,run", "2,run", "3,run", "4,run"]
    );
    std::fs::remove_file(place.path("run/data.1")).unwrap();
    place
        .run(&["run", "-c", "select 1"])
        .fails(1, "data.1 is missing");
}

#[test]
fn leader_sampling_gives_a_row_for_each_counter_that_moved() {
    let mut writer = Writer::new(&[
        Event {
            inherits: true,
            ..event("cycles", field::READ)
        },
        event("instructions", field::READ),
    ]);
    for (time, tid, readings) in [(30, 10, [250, 40]), (10, 10, [100, 40]), (20, 11, [70, 5])] {
        writer.sample(Sample {
            readings: &readings,
            ..sample(time, (10, tid), 1)
        });
    }
    let place = Place::with(&writer);
    let expected = [
        "10,cycles,100",
        "10,instructions,40",
        "20,cycles,70",
        "20,instructions,5",
        "30,cycles,150",
    ];
    place.gives(
        "select time, event, period from samples order by time",
        &expected,
    );
    place.gives("select count(*) from samples", &["5"]);
    place.gives(
        "select count(distinct sample_id), sum(period) from samples where time > 10",
        &["3,225"],
    );
    place.gives("select count(*) from records where type = 'SAMPLE'", &["3"]);
    place.gives(
        "select numerator, denominator from event_ratio",
        &["45,320"],
    );
}

#[test]
fn unknown_kinds_and_aux_data_are_stepped_over() {
    let mut writer = plain(1);
    writer.record(55, 0, writer.bytes().words(&[1, 2, 3]));
    writer.record(71, 0, writer.bytes().words(&[24, 0, 0, 0, 0]));
    writer.data.extend([0xab; 24]);
    writer.record(200, 0, writer.bytes());
    writer.sample(sample(5, APP, 1));
    let rows = Place::with(&writer).rows_of(
        &["--strict"],
        "select type, type_id, size from records offset 2",
    );
    assert_eq!(
        rows,
        [
            "SAMPLE,9,56",
            "UNKNOWN,55,32",
            "AUXTRACE,71,48",
            "UNKNOWN,200,8",
            "SAMPLE,9,56"
        ]
    );
}

#[test]
fn times_that_are_none_are_null_and_come_last() {
    let mut writer = plain(1);
    [0, u64::MAX, 0xffff_ffff_0000_0001, 5]
        .into_iter()
        .for_each(|time| writer.sample(sample(time, APP, 1)));
    let place = Place::with(&writer);
    place.gives(
        "select time, elapsed from samples order by time",
        &["5,0", "1000,995", ",", ",", ","],
    );
    place.gives("select duration from recordings", &["995"]);
}

#[test]
fn the_same_drops_are_counted_once() {
    let mut writer = plain(10);
    writer.lost(1003, 4);
    let place = Place::with(&writer);
    place
        .run(&["-c", "select 1"])
        .ok()
        .says("4 samples were lost");
    writer.timed(13, 0, 0, APP, writer.bytes().words(&[6]));
    writer.timed(13, 1 << 15, 0, APP, writer.bytes().words(&[100]));
    let place = Place::with(&writer);
    assert_eq!(
        place
            .run(&["-c", "select 1", "-c", "select 2"])
            .ok()
            .err
            .matches("6 samples were lost")
            .count(),
        1
    );
    place.gives("select sum(count) from lost", &["6"]);
    place.gives(
        "select count, percent from health where problem = 'lost'",
        &["6,37.5"],
    );
}

#[test]
fn events_of_one_name_stay_apart() {
    let mut writer = Writer::new(&[event("cycles", 0), event("cycles", 0)]);
    (0..2).for_each(|event| {
        writer.sample(Sample {
            event,
            ..sample(5, APP, 1)
        })
    });
    Place::with(&writer).gives(
        "select event, period from hotspots",
        &["cycles,1", "cycles #2,1"],
    );
}

#[test]
fn stat_records_become_intervals_scaled_for_multiplexing() {
    let mut writer = Writer::new(&[event("cycles", 0)]);
    for (time, value, enabled, running) in [
        (100, 50, 100, 100),
        (200, 80, 200, 125),
        (300, 80, 300, 125),
    ] {
        writer.record(
            76,
            0,
            writer
                .bytes()
                .words(&[1])
                .halves(&[2, 0])
                .words(&[value, enabled, running]),
        );
        writer.record(77, 0, writer.bytes().words(&[0, time]));
    }
    let place = Place::with(&writer);
    place.gives(
        "select time, cpu, value, scaled from counters",
        &["100,2,50,50", "200,2,30,120", "300,2,0,"],
    );
    place.gives(
        "select event, count, intervals from stat",
        &["cycles,170,3"],
    );
}

#[test]
fn the_old_magic_opens_in_either_byte_order() {
    let place = Place::new();
    for writer in [two_samples(false), two_samples(true)] {
        for mut bytes in [writer.file(), writer.pipe()] {
            bytes[..8].copy_from_slice(b"PERFFILE");
            place.put("perf.data", bytes);
            assert_eq!(place.rows_of(&["--strict"], ALL_FIELDS), EXPECTED);
        }
    }
}

#[test]
fn a_build_id_record_of_odd_length_is_sound() {
    let mut writer = plain(1);
    writer.record(
        67,
        2,
        writer.bytes().halves(&[-1]).raw(&[7; 24]).name("/opt/app"),
    );
    writer.sample(sample(5, APP, 1));
    assert_eq!(
        Place::with(&writer).rows_of(&["--strict"], "select count(time) from samples"),
        ["2"]
    );
}

#[test]
fn scheduler_statistics_open_without_an_event() {
    let mut writer = Writer::new(&[]);
    let head = |domain| {
        Writer::default()
            .bytes()
            .words(&[900])
            .halves(&[3])
            .int(17, 2)
            .int(domain, 2)
    };
    writer.record(
        85,
        0,
        head(0).halves(&[1, 0, 40, 4, 5, 6]).words(&[7000, 800, 9]),
    );
    writer.record(86, 0, head(1).halves(&(100..146).collect::<Vec<_>>()));
    let place = Place::with(&writer);
    place.gives(
        "select time, cpu, domain, name, value from sched_stats \
         where name in ('sched_count', 'run_delay', 'idle_lb_count', 'ttwu_move_balance')",
        &[
            "900,3,,sched_count,40",
            "900,3,,run_delay,800",
            "900,3,1,idle_lb_count,111",
            "900,3,1,ttwu_move_balance,144",
        ],
    );
    place
        .run(&all_queries().iter().map(String::as_str).collect::<Vec<_>>())
        .ok();
}

#[test]
fn the_last_file_of_a_switched_output_counts_only_its_own_drops() {
    const ENABLE_ON_EXEC: u64 = 1 << 12;
    for (name, flags, command, first_name, expected) in [
        ("run.2026010112000000", 0, "perf", "app", "2"),
        // As with --timestamp-filename: it has no earlier part, or only another run's.
        ("lone.2026010112000000", 0, "perf", "app", "6"),
        ("other.2026010112000000", 0, "perf", "app", "6"),
        ("renamed", 0, "perf record --switch-output=1s", "app", "2"),
        ("renamed", ENABLE_ON_EXEC, "perf", "app", "2"),
        // No switch ever came, so the closing total is its own.
        (
            "run.2026010112000000",
            ENABLE_ON_EXEC,
            "perf",
            "perf-exec",
            "6",
        ),
    ] {
        let (place, mut writer) = (
            Place::new(),
            Writer::new(&[Event {
                flags,
                ..event("cycles", 0)
            }]),
        );
        writer.set_command_line(command);
        writer.comm(0, APP, first_name);
        place.put("run.2026010111000000", writer.file());
        place.put(
            "other.2026010111000000",
            Writer::new(&[event("faults", field::ADDR)]).file(),
        );
        writer.lost(1003, 2);
        writer.timed(13, 0, 0, APP, writer.bytes().words(&[6]));
        place.put(name, writer.file());
        assert_eq!(
            place.rows_of(&[name], "select lost from recordings"),
            [expected]
        );
        assert_eq!(
            place.rows_of(&[name], "select sum(count) from lost"),
            [expected]
        );
    }
}
