//! What people type from DuckDB and PostgreSQL. The expected rows are DuckDB's, or follow from the input.
//! tests/differential compares many more.

use crate::support::*;

const T: &str = "create view t as from (values (1, 'a', 10, ['x', 'y']), (2, 'a', 20, []), (3, 'b', null, null), \
    (4, null, 40, ['y', null]), (5, 'b', 40, ['z'])) v(i, s, n, l);";

#[track_caller]
fn give(cases: &[(&str, &[&str])]) {
    let place = Place::with(&plain(3));
    for (sql, expected) in cases {
        assert_eq!(place.rows(&format!("{T} {sql}")), *expected, "{sql}");
    }
}

#[test]
fn short_forms_of_a_select() {
    give(&[
        (
            "from t where i = 2 union all from t where i > 4 order by all desc limit 1",
            &[r#"5,b,40,"[""z""]""#],
        ),
        (
            "select i as n, n + 1 as m, m // 2 from t where m > 11 order by all",
            &["2,21,10", "4,41,20", "5,41,20"],
        ),
        (
            "select l[1] as x, list_transform(l, x -> x || i)[2] from t where x = 'x'",
            &["x,y1"],
        ),
        ("select a.i from t a anti join t b on a.i = b.i + 1", &["1"]),
        (
            "select first(s), last(i), list(n order by i desc)[2] from t",
            &["a,5,40"],
        ),
    ]);
}

#[test]
fn lists_and_text() {
    give(&[
        (
            "select [x * 2 for x in [1, 2, 3] if x > 1][:1], list_filter([5, 6], (x, at) -> at = 2)",
            &["[4],[6]"],
        ),
        (
            "select i from t where l && ['y', null] and any_match(l, lambda x: x glob '[!y]')",
            &["1"],
        ),
        (
            "select 'hello'[2:-2], len('né'), string_split('a,,b', ',')[3], regexp_extract('ab', 'x')",
            &[r#"ell,2,b,"""#],
        ),
        (
            "select printf('%-3s|%#x|%.2f|%,d', 'a', 255, 0.125, 1234567), printf('%s', null)",
            &[r#""a  |0xff|0.12|1,234,567","#],
        ),
        (
            "select i, f, at from t left join unnest(l) with ordinality u(f, at) on true where i < 3 order by all",
            &["1,x,1", "1,y,2", "2,,"],
        ),
        (
            "select i from t where exists (from unnest(l) u(f) where f = 'y') order by i",
            &["1", "4"],
        ),
    ]);
}

#[test]
fn functions_of_stacks_do_as_pprof_does() {
    let cases = [
        ("stack_matches(s, '^b')", "true"),
        ("stack_matches(s, '^e')", "false"),
        ("fold(stack_focus(s, '^b'))", "b;a;b;c"),
        ("fold(stack_focus(s, '^e'))", ""),
        ("fold(stack_prune(s, '^a'))", "main;a;b;a"),
        ("fold(stack_prune(s, '^e'))", "main;a;b;a;b;c"),
        ("fold(stack_drop(s, '^[ab]$'))", "main;c"),
        ("fold(stack_collapse(s))", "main;a;b;c"),
        (
            "fold(stack_collapse(['[x]', '[x]', 'a', 'a']))",
            "a;[x];[x]",
        ),
        ("stack_matches(null, 'a')", ""),
    ];
    let (values, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    let sql = format!(
        "select {} from (select ['c', 'b', 'a', 'b', 'a', 'main'] as s)",
        values.join(", ")
    );
    give(&[(&sql, &[&expected.join(",")])]);
}

#[test]
fn a_function_of_the_stack_gives_each_row_its_own_value() {
    let (mut writer, mut expected) = (with_demo(&[event("cycles", field::CALLCHAIN)]), Vec::new());
    let leaves = [
        (demo::SORT, "sort"),
        (demo::SEARCH, "search"),
        (demo::GENERATE, "generate"),
    ];
    let mut dice = Dice(3);
    for time in 1000..3000 {
        let (ip, name) = leaves[dice.below(3) as usize];
        writer.sample(Sample {
            chain: &[USER, ip, demo::RUN + 20],
            ..sample(time, APP, ip)
        });
        expected.extend(name.starts_with('s').then(|| format!("{time},{name}")));
    }
    let sql = "select time, fold(stack_drop(stack, 'run')) from samples where any_match(stack, f -> f like 's%')";
    assert_eq!(
        Place::with(&writer).rows_of(&["--chunk-size", "8k"], sql),
        expected
    );
}

#[test]
fn aggregates() {
    give(&[
        (
            "select arg_max(s, i), min_by(i, n), arg_max(i, i, 2), count_if(n > 10), mode(n) from t",
            &[r#"b,1,"[5,4]",3,40"#],
        ),
        (
            "select quantile_disc(n, [0, 0.26, 1]), quantile_cont(n, [0.1, 0.5]) from t",
            &[r#""[10,20,40]","[13.0,30.0]""#],
        ),
        (
            "select percentile_disc(0.25) within group (order by i desc) from t",
            &["4"],
        ),
        (
            "select quantile_disc(value, [0.07, 0.57]) from range(1, 101)",
            &[r#""[7,57]""#],
        ),
        (
            "select quantile_disc(i, 0) over (order by i rows 1 preceding) from t order by i",
            &["1", "1", "2", "3", "4"],
        ),
    ]);
}

#[test]
fn intervals_are_nanoseconds_beside_numbers() {
    give(&[
        (
            "select time_bucket(10, -1), time_bucket(interval '1 us', 2500), time_bucket(10, 25, 3) = 23",
            &["-10,2000,true"],
        ),
        (
            "select count(*) from samples where time + interval '1 us' between interval '2 us' and 2001",
            &["2"],
        ),
        (
            "select timestamp '2020-01-01' + 1.5s = timestamp '2020-01-01 00:00:01.5'",
            &["true"],
        ),
        (
            "select count(*) over (order by value range interval '1 us' preceding) from range(0, 1800, 600)",
            &["1", "2", "2"],
        ),
        (
            "select samples from hotspots(since => interval '1 nanosecond')",
            &["2"],
        ),
    ]);
}

#[test]
fn pivots_and_summaries() {
    give(&[
        (
            "with u as (from t where i < 5) select a, b from (pivot u on s using sum(i) group by n) order by n",
            &["1,", "2,", ",", ",3"],
        ),
        (
            "select b_most from t pivot (max(i) as most for s in ('b') group by n) where n = 40",
            &["5"],
        ),
        (
            "select min, max, avg, count, null_percentage from (summarize t) where column_name = 'n'",
            &["10,40,27.5,5,20.0"],
        ),
    ]);
    let sql = "select column_name from (summarize mem_samples) where column_name in ('raw', 'stack', 'ip')";
    Place::with(&everything(1)).gives(sql, &["ip", "stack", "raw"]);
}

#[test]
fn macros_do_not_capture_their_arguments() {
    give(&[
        (
            "create macro f(x, k := 2) as x * k; select f(i + 1), f(i, k := 3) from t where i = 2",
            &["6,6"],
        ),
        (
            "create macro has(y) as any_match([1], i -> i = y); select count_if(has(i)) from t",
            &["1"],
        ),
        (
            "create macro below(k) as (select count(*) from t u where i < k); select max(below(i)) from t",
            &["4"],
        ),
        (
            "create macro above(k) as table from t where i > k; select i from above(4)",
            &["5"],
        ),
        (
            "create macro f() as 1; create view v as select f(); drop macro f;\n.open perf.data\nfrom v",
            &["1"],
        ),
    ]);
}

#[test]
fn readers_take_any_name_and_their_options() {
    let place = Place::with(&plain(3));
    place.put("a'b.txt", "1|x\n2|y\n");
    place.put("more.csv", "N;Name\n3;z\n");
    place.gives(
        "select column1 from read_csv('a''b.txt', delim = '|', header = false) where column0 = 2",
        &["y"],
    );
    place
        .run(&[
            "-c",
            "copy (from read_csv(['more.csv', 'more.csv'])) to 'out.bin' stored as parquet",
        ])
        .ok();
    place.gives(
        "select sum(n), min(name) from read_parquet('out.bin')",
        &["6,z"],
    );
}

#[test]
fn errors_show_no_syntax_tree_and_no_far_fetched_name() {
    let place = Place::with(&plain(3));
    for (sql, message) in [
        ("select 'a' collate nocase", "COLLATE is not supported here"),
        (
            "from samples unpivot (v for k in (pid, tid))",
            "UNPIVOT is not supported here",
        ),
        ("select upper(x -> x)", "LAMBDA is not supported here"),
        (
            "select stack + 1 from samples",
            "Cannot coerce arithmetic expression TEXT[] + BIGINT to valid types",
        ),
        (
            "select lg(1)",
            "there is no function lg (.functions lists them)",
        ),
        (
            "select lan(1)",
            "there is no function lan (.functions lists them)",
        ),
        (
            "select arg_mxa(1, 2)",
            "there is no function arg_mxa (.functions lists them); did you mean arg_max?",
        ),
        (
            "from samples positional join comms",
            "POSITIONAL JOIN is not supported; join on row_number() over ()",
        ),
        (
            "select random() as r, r + 1",
            "r would have another value each time that it is used; select it in a subquery",
        ),
        (
            "create macro f(x) as f(x); select f(1)",
            "the macro f calls itself, or too many others",
        ),
        (
            "create macro f(x) as table from f(x); from f(1)",
            "f(1) selects from itself, or from too many others",
        ),
    ] {
        let said = place.run(&["-c", sql]).err;
        assert_eq!(
            said.lines().next(),
            Some(&*format!("error: {message}")),
            "{sql}"
        );
    }
    place
        .run(&[
            "-c",
            "create macro f(x) as x + x + x + x; select f(f(f(f(f(f(f(f(1))))))))",
        ])
        .fails(1, "limit of 10000 parts");
    place
        .run(&["-c", "pivot range(2000) on value"])
        .fails(1, "limit of 1000 columns");
}

#[test]
fn nested_and_unusual_forms_keep_their_meaning() {
    let place = Place::with(&plain(3));
    let pairs = "(values (1, 10), (2, 20), (3, 30)) t(x, y)";
    for (sql, expected) in [
        (
            &*format!("select quantile_disc(x, 0.5 order by y) from {pairs}"),
            "2",
        ),
        ("select list_transform([{'a': 1}], s -> s.a)[1]", "1"),
        (r#"select list_transform([7], ("a\""b", i) -> i)[1]"#, "1"),
        (
            "select list_bool_or([false, null, true]), list_bool_and([true, false])",
            "true,false",
        ),
        ("select regexp_extract('ABC', 'b', 'i')", "B"),
        (
            "select len(list_filter([2], x -> x not in (2, 1) or x not in (x, 0)))",
            "0",
        ),
        (
            "select any_match(list_transform([1, 2], x -> if(x = 1, 1::int, 2.5)), y -> y = 2) or \
                not any_match(list_transform([1, 2], x -> if(x = 1, 1::int, 2.5)), y -> y > 2)",
            "false",
        ),
        (
            "with global as (select 1 x) select * from global join (select 1 x) b using (x)",
            "1",
        ),
        (
            "with asof as (select 1 x) select * from asof join (select 1 x) b using (x)",
            "1",
        ),
    ] {
        place.gives(sql, &[expected]);
    }
    let nested = (0..22).fold("[1]".to_owned(), |list, _| {
        format!("list_filter({list}, (x, i) -> i > 0)")
    });
    let fans: String = (1..10)
        .map(|level| {
            format!(
                "create macro m{level}(x) as {};",
                vec![format!("m{}(x)", level - 1); 6].join(" + ")
            )
        })
        .collect();
    for sql in [
        format!("select {nested}"),
        format!("create macro m0(x) as x + 1; {fans} select m9(1)"),
    ] {
        place.run(&["-c", &sql]).fails(1, "limit of 10000 parts");
    }
}

#[test]
fn ranks_in_a_moving_window_are_those_of_its_rows() {
    let place = Place::with(&plain(3));
    let values: Vec<_> = (0..200).map(|row| row * row % 23).collect();
    let expected = (0..values.len()).map(|row| {
        let mut window = values[row.saturating_sub(9)..=row].to_vec();
        window.sort();
        let runs = window.chunk_by(|a, b| a == b).rev();
        let commonest = runs.max_by_key(|run| run.len()).unwrap()[0];
        format!("{},{commonest}", window[(window.len() - 1) / 2])
    });
    let sql = "select quantile_disc(value * value % 23, 0.5) over w, mode(value * value % 23) over w from range(200) \
        window w as (order by value rows 9 preceding) order by value";
    assert_eq!(place.rows(sql), Vec::from_iter(expected));
}

#[test]
fn a_function_of_the_stack_can_stand_in_a_case() {
    let sql = "select if(stack_matches(stack, 'sort'), time, 0), case when time > 1000 then fold(stack) end from samples";
    let mut writer = with_demo(&[event("cycles", field::CALLCHAIN)]);
    for time in 1000..1003 {
        writer.sample(Sample {
            chain: &[USER, demo::SORT],
            ..sample(time, APP, demo::SORT)
        });
    }
    Place::with(&writer).gives(sql, &["1000,", "1001,sort", "1002,sort"]);
}

#[test]
fn a_materialized_with_runs_once() {
    let place = Place::with(&plain(50));
    let twice = "select count(*) from r a join r b using (x)";
    place.gives(
        &format!("with r as materialized (select random() as x from samples) {twice}"),
        &["50"],
    );
    place.gives(
        &format!("with r(x) as not materialized (from range(3)) {twice}"),
        &["3"],
    );
    place.gives(&format!("with q as materialized (from samples), r as materialized (select time as x from q) {twice}"), &["50"]);
    place.gives("with recursive r(x) as materialized (select 1 union all select x + 1 from r where x < 4) select sum(x) from r", &["10"]);
    place.gives(
        "with r as materialized (select time from samples order by time desc) from r limit 2",
        &["1049", "1048"],
    );
    place.gives("select (with r as materialized (select a.value + 1 as x) select x from r) from range(2) a order by 1", &["1", "2"]);
    place
        .run(&[
            "-c",
            "with r as materialized (select 1 / (time - 1020) as x from samples) from r",
        ])
        .fails(1, "zero");
    let alike = "with a as materialized (select random() x), b as materialized (select random() x) select a.x = b.x from a, b";
    place.gives(alike, &["false"]);
    let large = "with r as materialized (from range(9000000)) select max(value) from (from r union all from r)";
    assert_eq!(
        place.rows_of(&["--memory-limit", "32M"], large),
        ["8999999"]
    );
}
