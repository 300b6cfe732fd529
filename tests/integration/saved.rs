//! The library of saved queries.

use crate::support::*;

#[test]
fn every_file_is_built_in_and_documents_its_columns() {
    let (place, names) = (Place::with(&everything(1)), saved_queries());
    assert_eq!(
        names
            .iter()
            .map(|name| format!("{name}.sql"))
            .collect::<Vec<_>>(),
        place.names_in(&source_path("queries"))
    );
    for name in names {
        let text = place.run(&["--show", &name]).ok().out;
        let documented = text
            .lines()
            .filter_map(|line| line.strip_prefix("-- column: ")?.split([':', ' ']).next());
        let documented = documented.collect::<Vec<_>>().join(",");
        let output = place.run(&["-q", &name, "--format", "csv"]).ok().out;
        let header = output.lines().next().unwrap();
        assert!(
            header == documented
                || documented
                    .strip_suffix("...")
                    .is_some_and(|first| header.starts_with(first)),
            "{name}: {header}"
        );
        assert!(text.contains("-- record: "), "{name}");
    }
}

#[test]
fn a_copy_runs_as_a_file_and_a_saved_query_as_a_table() {
    let place = Place::with(&everything(2));
    place.put("copy.sql", place.run(&["--show", "hotspots"]).out);
    let run = |how: &[&str]| {
        place
            .run(&[how, &["-p", "pid=12", "--format", "csv"]].concat())
            .rows()
    };
    assert!(run(&["-q", "hotspots"]).len() > 3);
    assert_eq!(run(&["-f", "copy.sql"]), run(&["-q", "hotspots"]));
    assert_eq!(
        run(&["-c", "with lines as (select 1) select * from hotspots"]),
        run(&["-q", "HOTSPOTS"])
    );
    assert_eq!(
        run(&[
            "-c",
            "with samples as (select * from samples where pid = $pid) select * from hotspots"
        ]),
        run(&["-q", "hotspots"])
    );
}

#[test]
fn hotspots_weigh_by_period_and_keep_events_apart() {
    let mut writer = with_demo(&[event("cycles", 0), event("faults", 0)]);
    for (time, event, ip, period) in [
        (1, 0, demo::SORT, 10),
        (2, 0, demo::SORT + 1, 15),
        (3, 0, demo::RUN, 75),
        (45, 1, demo::SORT, 1),
    ] {
        writer.sample(Sample {
            event,
            period,
            ..sample(time, APP, ip)
        });
    }
    let place = Place::with(&writer);
    place.gives(
        "select event, symbol, samples, period, percent from hotspots",
        &[
            "cycles,run,1,75,75.0",
            "cycles,sort,2,25,25.0",
            "faults,sort,1,1,100.0",
        ],
    );
    place.gives(
        "select symbol_offset, percent from hot_addresses(symbol => 'sort', event => 'cycles')",
        &["1,60.0", "0,40.0"],
    );
    place.gives(
        "select elapsed, samples, length(bar) from timeline(bucket => 20, event => 'faults')",
        &["0,0,0", "20,0,0", "40,1,30"],
    );
    place.gives(
        "select type, event, records from stats",
        &["COMM,,1", "SAMPLE,cycles,3", "SAMPLE,faults,1", "MMAP2,,1"],
    );
    place.gives("select symbol, faults from page_faults", &["sort,1"]);
}

#[test]
fn a_users_own_files_work_the_same_way() {
    let place = Place::with(&plain(5));
    place.put(".config/perf-sql/queries/Late.SQL", "\u{feff}-- Late samples.\r\n-- param: after integer = 1002: from when\r\nselect time from samples where time > $after;\r\n");
    place.put("team/circle.sql", "select * from circle");
    place.gives("select count(*) from late", &["2"]);
    assert_eq!(
        place
            .run(&["-q", "late", "-p", "after=1003", "--format", "csv"])
            .rows(),
        ["1004"]
    );
    assert!(place.run(&["--list"]).ok().out.contains("after=1002"));
    place
        .run(&["--queries", "team", "-q", "circle"])
        .fails(1, "selects from itself");
}

#[test]
fn a_wrong_name_gets_the_nearest_right_one() {
    let place = Place::with(&plain(1));
    place
        .run(&["-q", "hotspot"])
        .fails(2, "did you mean hotspots?");
    place
        .run(&["-q", "trace", "-p", "sinse=1s"])
        .fails(2, "did you mean since?");
    place
        .run(&["-q", "c2c", "-p", "by=remot"])
        .fails(2, "did you mean remote?");
    place
        .run(&["-q", "hotspots", "-p", "event=cylces"])
        .fails(2, "did you mean cycles?");
    place
        .run(&["-q", "hotspots", "-p", "pid=abc"])
        .fails(2, "whole number");
}

#[test]
fn an_empty_result_says_what_to_record() {
    let place = Place::with(&plain(1));
    for (query, advice) in [
        ("c2c", "perf c2c record"),
        ("folded", "perf record -g"),
        ("sched_latency", "perf sched record"),
        ("irq_time", "irq:*"),
        ("stat", "perf stat record"),
    ] {
        place.run(&["-q", query]).ok().says(advice);
    }
    assert_eq!(
        place
            .run(&["-c", "select * from samples where pid = 1"])
            .ok()
            .err,
        ""
    );
}

#[test]
fn arguments_are_constants() {
    let place = Place::with(&plain(9));
    for comm in [
        "'a' || 'pp'",
        "(select 'app')",
        "lower('APP')",
        "nullif('a', 'a')",
    ] {
        place.gives(
            &format!("select samples from hotspots(comm => {comm}, pid => 2 * 5)"),
            &["9"],
        );
    }
    for (since, count) in [
        ("2 * 3ns", "3"),
        ("(1ns + $s)", "6"),
        ("1000 + 4ns", "5"),
        ("0.000001 + 4ns", "5"),
        ("greatest(1ns, 8ns)", "1"),
    ] {
        let sql =
            format!("select count(*) from trace(since => {since}, event => 'cycles') where $s > 0");
        assert_eq!(place.rows_of(&["-p", "s=2ns"], &sql), [count], "{since}");
    }
    place
        .run(&["-c", "from trace(since => 4ns + 1000)"])
        .fails(1, "put a time of the clock first");
    for comm in ["app", "(select comm from samples)", "random()", "['app']"] {
        place
            .run(&["-c", &format!("from hotspots(comm => {comm})")])
            .fails(1, "needs a constant");
    }
}

#[test]
fn with_on_samples_narrows_each_query_about_samples() {
    let place = Place::with(&everything(1));
    for (total, of_samples) in [
        (
            "sum(self_period) from inclusive",
            "sum(period) filter (where event = 'cycles')",
        ),
        ("count(*) from mem_accesses", "count(addr)"),
        (
            "sum(loads) from c2c_summary",
            &format!("count(addr) filter (where data_src <> {})", source::STORE),
        ),
        ("count(*) from trace(event => 'mem')", "count(addr)"),
        (
            "sum(calls) from syscall_summary",
            "count(*) filter (where event like '%sys_enter')",
        ),
    ] {
        let narrowed = |sql: &str| {
            place.rows(&format!(
                "with samples as (select * from samples where tid = 11) select {sql}"
            ))
        };
        assert_eq!(
            narrowed(total),
            narrowed(&format!("{of_samples} from samples")),
            "{total}"
        );
        assert_ne!(
            narrowed(total),
            place.rows(&format!("select {total}")),
            "{total}"
        );
    }
    let both = "with samples as (select * from samples where tid = 11), frames as (select * from frames where depth < 9)
                select (select sum(self_period) from inclusive) = (select sum(period) from samples where event = 'cycles')";
    place.gives(both, &["true"]);
    place
        .run(&[
            "-c",
            "with samples as (select period from samples) from inclusive",
        ])
        .fails(1, "keep sample_id");
    place
        .run(&[
            "-c",
            "with samples as (select * from samples limit 1) from cpu_usage",
        ])
        .ok()
        .says("narrows nothing");
}
