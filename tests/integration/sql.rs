//! The dialect, scripts, parameters and errors.

use crate::support::*;

#[test]
fn addresses_compute_as_in_c() {
    let mut writer = Writer::new(&[event("mem", field::MEMORY)]);
    writer.sample(Sample {
        addr: 0xffff_ffff_8100_0047,
        ..sample(5_000, APP, 1)
    });
    let place = Place::with(&writer);
    for expression in [
        "addr / 64 * 64",
        "addr & -64",
        "addr & ~63",
        "addr & 0xFFFF_FFFF_FFFF_FFC0",
        "addr - 7",
        "addr >> 6 << 6",
        "addr - addr % 64",
        "coalesce(addr, 0) - 7",
        "case when pid > 0 then addr else 0 end + -7",
        "(case when pid < 0 then 0 else addr end) / 64 * 64",
        "(case when pid > 0 then addr else pid end) + -7",
        "(select case when pid < 0 then -1 else addr end from samples) / 64 * 64",
        "(select max(a) from (select -1 as a union all select addr from samples)) & -64",
    ] {
        place.gives(
            &format!("select {expression}, arrow_typeof({expression}) from samples"),
            &["18446744071578845248,UInt64"],
        );
    }
    place.gives(
        "select 0xff, 0xffffffffffffffff, time / 1_000, 2ms, percent(1, 8) from samples where addr > 0x7fff",
        &["255,18446744073709551615,5,2000000,12.5"],
    );
    place.gives(
        "select row_number() over () - 2, array_indexof(['a'], 'a') - 2, array_ndims([1]) - 2",
        &["-1,-1,-1"],
    );
    place.gives(
        "select interval 5s = interval '5 seconds', interval -2ms = interval '-2 milliseconds'",
        &["true,true"],
    );
    place.gives(
        "select tid from samples left join lost using (tid) where tid in (select tid from threads)",
        &["10"],
    );
    place.gives(
        "select unnest([addr, 64]) / 64 * 64 from samples",
        &["18446744071578845248", "64"],
    );
    place.gives(
        "select * from (values (null, 0), (1, 0), (2, 0)) order by 1 desc",
        &["2,0", "1,0", ",0"],
    );
}

#[test]
fn columns_are_named_as_written() {
    let outcome = Place::with(&plain(2)).run(&[
        "--format",
        "csv",
        "-c",
        "select count(*), sum(period), tid, tid from samples group by tid",
    ]);
    assert_eq!(
        outcome.ok().out,
        "count(*),sum(period),tid,tid_2\n2,2,10,10\n"
    );
}

#[test]
fn steps_run_in_the_order_given() {
    let place = Place::with(&plain(2));
    place.put("two.sql", "\u{feff}-- a comment; with a semicolon\rSELECT 'a;b' AS x; /* ; */ select\r\n 2 as x\r\n;;\r\n.format jsonl\r\nselect n from v");
    let outcome = place.run(&[
        "--format",
        "csv",
        "-c",
        "create view v as select count(*) as n from samples",
        "-f",
        "two.sql",
        "-c",
        "select 4 as x",
    ]);
    assert_eq!(outcome.ok().out, "x\na;b\nx\n2\n{\"n\":2}\n{\"x\":4}\n");
    assert_eq!(
        place
            .feed(&["--format", "csv"], b"select count(*) from samples")
            .rows(),
        ["2"]
    );
}

#[test]
fn parameters_are_values_and_never_sql() {
    let place = Place::with(&plain(3));
    let arguments = [
        "-p",
        "name=x' or '1'='1",
        "-p",
        "N=2",
        "-p",
        "at=0x401123",
        "-p",
        "text='7'",
    ];
    let sql = "select $name, arrow_typeof($text) like 'Utf8%', -$n from samples where comm <> $name and ip = $at limit $n";
    assert_eq!(place.rows_of(&arguments, sql), ["x' or '1'='1,true,-2"; 2]);
    place.run(&["-c", "select $pid"]).fails(1, "-p pid=VALUE");
    place
        .run(&["-c", "select $pid", "-p", "pid=1", "-p", "pdi=1"])
        .fails(2, "did you mean pid?");
}

#[test]
fn the_first_error_stops_a_script_and_names_its_place() {
    let place = Place::with(&plain(1));
    place.put(
        "report.sql",
        "select 1 as one;\n\nselect comm,\n       symbl\nfrom samples;\nselect 2 as two;",
    );
    let outcome = place.run(&["-f", "report.sql"]).fails(
        1,
        "report.sql:4: there is no column symbl; did you mean symbol?\n         symbl\n         ^^^^^",
    );
    assert!(outcome.out.contains("one") && !outcome.out.contains("two"));
    place.put("wide.sql", b"\xff\xfes\0e\0l\0");
    place.run(&["-f", "wide.sql"]).fails(1, "UTF-8");
    place.run(&["--no-such-flag"]).fails(2, "--no-such-flag");
}

#[test]
fn errors_are_in_our_words() {
    let place = Place::with(&plain(1));
    let statements = [
        "select * from sample",
        "select comm, count(*) from samples",
        "select hexx(ip) from samples",
        "select sum(comm) from samples",
        "select comm + 1 from samples",
        "select from where",
        "select (1",
        "select 'open",
        "select period / 0 from samples",
        "select pid from samples, threads",
        "select * from samples where comm = \"app\"",
        "select * from samples where pid = 'x'",
        "select 0x1ffffffffffffffff",
        "select assert(count(*) > 5, 'too few') from samples",
        "drop table samples",
        "select * from 'absent.csv'",
    ];
    insta::assert_snapshot!(
        statements
            .map(|sql| place.run(&["-c", sql]).fails(1, "error:").err)
            .concat()
    );
}

#[test]
fn files_join_by_their_path() {
    let place = Place::with(&plain(2));
    place.put("Teams.CSV", "\u{feff}Comm,Team\r\n\r\napp,storage\r\n");
    place
        .run(&[
            "-c",
            "copy (select 10 as pid, 'x' as note) to 'notes.parquet'",
        ])
        .ok();
    place.gives("select team, note, count(*) from samples join 'Teams.CSV' using (comm) join 'notes.parquet' using (pid) group by 1, 2", &["storage,x,2"]);
}

#[test]
fn shifts_bind_tighter_than_masks() {
    Place::with(&plain(1)).gives(
        "select 0x1234 >> 4 & 0xf, 0xf0 & 1 << 4, 1 | 6 ^ 3 & 2, 256 >> 2 >> 1, 0x1234 >> (4 & 1), 6 & 1 = 0",
        &["3,16,5,32,4660,true"],
    );
}

#[test]
fn a_using_column_comes_from_the_side_that_has_a_row() {
    let place = Place::with(&plain(1));
    let (left, right) = ("(select 1 as k, 'z' as x) z", "(select 2 as k, 'a' as y) a");
    place.gives(
        &format!(
            "select k, count(*) from {left} full join {right} using (k) group by k order by k"
        ),
        &["1,1", "2,1"],
    );
    place.gives(
        &format!("select * from {left} left join {right} using (k) where k = 1"),
        &["1,z,"],
    );
    place.gives(
        &format!("select k, z.k from {left} right join {right} using (k)"),
        &["2,"],
    );
    place.gives(
        &format!("select * from {left} full join {right} using (k) join (select 2 as k, 7 as n) using (k)"),
        &["2,,a,7"],
    );
}

#[test]
fn what_the_engine_would_get_wrong_is_refused() {
    let place = Place::with(&plain(1));
    for (sql, advice) in [
        (
            "create temp table t as select 1; delete from t where false",
            "do not change",
        ),
        ("select 1 except all select 1", "ALL"),
        ("select * from samples tablesample (10 percent)", "random()"),
        (
            "select (select max(cpu) from samples where tid = t.tid group by rollup (pid) limit 1) from threads t",
            "UNION ALL",
        ),
        ("select 1 from samples prewhere tid = 1", "use WHERE"),
        ("select * ilike '%id' from samples", "name the columns"),
        ("select abs(tid) over () from samples", "no aggregate"),
        (
            "select abs(tid) filter (where false) from samples",
            "no aggregate",
        ),
        ("select * from range(3) with ordinality", "row_number()"),
        (
            "select 1 from samples join threads using (tdi)",
            "did you mean tid?",
        ),
    ] {
        place.run(&["-c", sql]).fails(1, advice);
    }
}

#[test]
fn subqueries_may_aggregate() {
    let place = Place::with(&plain(1));
    for (test, expected) in [
        (
            "exists (select 1 from b where y = x having count(*) > 1)",
            "1",
        ),
        (
            "exists (select 1 from b where y = x and y = (select max(y) from b))",
            "2",
        ),
        ("x in (select count(*) from b)", "3"),
        ("(select count(*) from b where y = x) = 0", "3"),
    ] {
        let tables = "with a(x) as (values (1), (2), (3)), b(y) as (values (1), (1), (2))";
        place.gives(
            &format!("{tables} select x from a where {test}"),
            &[expected],
        );
    }
}

#[test]
fn a_sum_is_exact_or_an_error() {
    let (mut writer, large) = (with_demo(&[event("cycles", 0)]), 1 << 62);
    for time in 1..=5 {
        writer.sample(Sample {
            period: large,
            ..sample(time, APP, demo::SORT)
        });
        writer.sample(Sample {
            period: time,
            ..sample(time, APP, demo::SEARCH)
        });
    }
    let place = Place::with(&writer);
    for sum in [
        "sum(period)",
        "sum(period + 0)",
        "sum(period) over ()",
        "sum(distinct period + time)",
    ] {
        place
            .run(&["-c", &format!("select {sum} from samples")])
            .fails(1, "does not fit in 64 bits");
    }
    place.gives(
        "select sum(period), count(*) from samples where symbol = 'search'",
        &["15,5"],
    );
    place.gives(
        "select sum(period) filter (where symbol = 'search'), count(*) from samples",
        &["15,10"],
    );
    place.gives(
        "select sum(period - 0x2000_0000_0000_0000) from samples",
        &["15"],
    );
}

#[test]
fn saved_queries_take_units_and_stand_in_subqueries() {
    let place = Place::with(&everything(1));
    let late = place.rows_of(&["-p", "since=5us"], "select count(*) from trace");
    assert_ne!(
        late,
        place.rows("select count(*) from trace(since => null)")
    );
    assert_eq!(place.rows("select count(*) from trace(since => 5us)"), late);
    assert_eq!(
        place.rows_of(&["-p", "s=5us"], "select count(*) from trace(since => $s)"),
        late
    );
    place.gives(
        "select (select max(total_percent) <= 100 from inclusive), count(*) from sched:sched_switch",
        &["true,120"],
    );
}

#[test]
fn addresses_survive_a_round_trip_through_csv() {
    let place = Place::with(&everything(1));
    place
        .run(&[
            "-c",
            "select distinct ip, event from samples",
            "-o",
            "ips.csv",
        ])
        .ok();
    place.gives(
        "select count(*), max(ip & 0xff) from samples join 'ips.csv' using (ip, event) where mode = 'kernel'",
        &["480,0"],
    );
}

#[test]
fn windows_without_an_order_see_the_files() {
    let place = Place::with(&plain(3000));
    let sql = "select count(*) from (select time - row_number() over () as start, time - lag(time) over () as step,
               row_number() over (partition by time % 2) as turn, rank() over (order by time desc), time from samples)
               where start = 999 and coalesce(step, 1) = 1 and turn = (time - 1000) / 2 + 1";
    let many_chunks = ["--threads", "4", "--chunk-size", "1k"];
    assert_eq!(place.rows_of(&many_chunks, sql), ["3000"]);
    let sql = "select count(*) from (select time - row_number() over () as start from samples) where start = 999";
    assert_eq!(place.rows_of(&many_chunks, sql), ["3000"]);
}

#[test]
fn an_event_that_was_not_recorded_gets_a_note() {
    let place = Place::with(&Writer::new(&[
        event("cycles:P", 0),
        event("page-faults", 0),
    ]));
    let notes = |test: &str| {
        place
            .run(&[
                "-c",
                &format!("select count(*) from samples s where {test}"),
            ])
            .ok()
    };
    notes("event = 'cycles'").says("did you mean 'cycles:P'?");
    notes("(s.event) not in ('cycles:P', 'page-fault')").says("did you mean 'page-faults'?");
    assert!(
        !notes("event = 'cycles:P' and comm = 'x'")
            .err
            .contains("no event")
    );
}

#[test]
fn an_order_lasts_through_windows_aggregates_and_subqueries() {
    let place = Place::with(&plain(3000));
    let sorted = "(select y from (values (1), (3), (2)) t(y) order by y desc)";
    place.gives(
        &format!("select string_agg(cast(y as text), ' ') from {sorted}"),
        &["3 2 1"],
    );
    place.gives(
        &format!("select y, row_number() over () from {sorted} order by y"),
        &["1,3", "2,2", "3,1"],
    );
    place.gives(
        &format!("select y, (select count(*) from range(9) where value < y) from {sorted}"),
        &["3,3", "2,2", "1,1"],
    );
    let sql =
        "select time from samples where time in (select time - 1 from samples where time % 2 = 0)";
    let odd = (1001..3999).step_by(2).map(|time| time.to_string());
    assert_same(
        place.rows_of(&["--threads", "4", "--chunk-size", "1k"], sql),
        odd,
        sql,
    );
}

#[test]
fn decimals_are_no_addresses() {
    Place::with(&plain(2)).gives(
        "select sum(x) - 30, max(y) - 10 from (select period::decimal(10, 0) as x, 5::decimal(20, 0) as y from samples)",
        &["-28,-5"],
    );
}

#[test]
fn a_cast_tells_two_calls_apart() {
    let place = Place::with(&plain(2));
    place.gives(
        "select sum(period), sum(period::double), max(tid::double / 4) - max(tid / 4) from samples",
        &["2,2.0,0.5"],
    );
    place.gives(
        "select tid / 4, tid::double / 4 from samples group by 1, 2",
        &["2,2.5"],
    );
    place.gives(
        "select max(tid) over (), max(tid::double) over () from samples",
        &["10,10.0"; 2],
    );
    place.gives(
        "select 1 in ((select 2), 1), 1 not in ((select 2), 0)",
        &["true,true"],
    );
}

#[test]
fn distinct_integers_are_gathered_by_group() {
    let sql = "select value % 3, array_sort(array_agg(distinct nullif(value % 6, 3)) filter (where value % 3 < 2))
               from range(100_000) group by 1 order by 1";
    Place::with(&plain(1)).gives(sql, &["0,\"[null,0]\"", "1,\"[1,4]\"", "2,"]);
}

#[test]
fn in_finds_one_match_among_repeated_keys() {
    // Finding every match would take ten billion steps.
    let sql = "select count(*) from range(100_000) where value % 2 in (select value % 1 from range(200_000))";
    Place::with(&plain(1)).gives(sql, &["50000"]);
}

#[test]
fn a_scan_under_a_join_leaves_out_only_what_cannot_match() {
    let (place, flags) = (
        Place::with(&plain(30_000)),
        ["--threads", "3", "--chunk-size", "4k"],
    );
    let few = "(select value * 1000 as at from range(40) union all select null)";
    for (join, expected) in [
        ("join", "30,30"),
        ("left join", "41,30"),
        ("right join", "30000,30000"),
        ("full join", "30011,30000"),
    ] {
        let sql = format!("select count(*), count(symbol) from {few} {join} samples on time = at");
        assert_eq!(place.rows_of(&flags, &sql), [expected], "{join}");
    }
    let sql = "with recursive r(at) as (select 1000 union all select time + 9000 from r join samples on time = at) select max(at) from r";
    assert_eq!(place.rows_of(&flags, sql), ["37000"]);
}

#[test]
fn percentiles_interpolate_between_rows() {
    let sql = "select percentiles(x, [0, 0.5, 0.875, 1]) from (values (10), (10), (null), (20), (40), (10)) t(x)";
    Place::with(&plain(1)).gives(sql, &["\"[10.0,10.0,30.0,40.0]\""]);
}

#[test]
fn a_choice_that_starts_with_a_literal_can_be_negated() {
    let place = Place::with(&plain(1));
    for (negated, expected) in [
        ("(case when x > 5 then 1 else x end)", "-3"),
        ("(case when x < 5 then 1 else x end)", "-1"),
        ("greatest(1, x)", "-3"),
        ("sum(case when x > 5 then 0 else x / 2.0 end)", "-1.5"),
        (
            "(select case when count(*) > 5 then 0 else count(*) end from samples)",
            "-1",
        ),
    ] {
        place.gives(
            &format!("select -{negated} from (values (3)) t(x)"),
            &[expected],
        );
    }
}

#[test]
fn our_aggregates_refuse_what_they_would_ignore() {
    let place = Place::with(&plain(3));
    for (call, cause) in [
        ("percentiles(distinct period, [0.5])", "DISTINCT"),
        (
            "percentiles(period, [0.5] order by period desc)",
            "ORDER BY",
        ),
        ("percentiles(period, [1.0 / period])", "constant list"),
        ("percentiles(period, [2])", "from 0 to 1"),
        ("call_nodes(distinct stack, period, 0)", "DISTINCT"),
    ] {
        let out = place.run(&["-c", &format!("select {call} from samples")]);
        assert!(
            out.status == Some(1) && out.err.contains(cause),
            "{call}: {}",
            out.err
        );
    }
    place.gives(
        "select percentiles(period, [0.5]) is null from samples where period < 0",
        &["true"],
    );
}
