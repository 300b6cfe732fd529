//! Formats, and files that appear whole or not at all.

use std::{process::Stdio, time::Duration};

use perf_sql::datafusion::arrow::ipc::reader::FileReader;

use crate::support::*;

const ENDLESS: &str = "select * from range(1_000_000_000_000)";

fn odd_names() -> Place {
    let mut writer = Writer::new(&[event("cycles", 0)]);
    for (tid, name) in [
        (1, "=cmd|x"),
        (2, "a,\"b\"\n"),
        (3, "\x1b]0;x\x07\u{9b}"),
        (4, "日本語"),
        (5, ""),
    ] {
        writer.comm(0, (tid, tid), name);
    }
    (1..=6)
        .for_each(|tid| writer.sample(sample(1, (tid, tid), 0xffff_ffff_8100_0000 + tid as u64)));
    Place::with(&writer)
}

#[test]
fn every_format_keeps_names_as_text() {
    let place = odd_names();
    let print = |format| {
        place
            .run(&[
                "--format",
                format,
                "-c",
                "select comm, -tid as n, ip, [comm] as list from samples",
            ])
            .ok()
            .out
    };
    let all = ["table", "vertical", "markdown", "json", "jsonl"]
        .map(print)
        .join("\n");
    assert!(!all.contains(|c: char| c.is_control() && c != '\n'));
    insta::assert_snapshot!(all);
    let csv = |flags: &[&str]| {
        place
            .run(
                &[
                    flags,
                    &["-c", "select comm, -tid as n from samples where tid <> 3"],
                ]
                .concat(),
            )
            .ok()
            .out
    };
    assert_eq!(
        csv(&["--format", "csv"]),
        "comm,n\n'=cmd|x,-1\n\"a,\"\"b\"\"\n\",-2\n日本語,-4\n\"\",-5\n,-6\n"
    );
    assert!(
        csv(&["--format", "tsv"]).contains("\n'=cmd|x\t-1\n")
            && csv(&["--format", "csv", "--verbatim"]).contains("\n=cmd|x,-1\n")
    );
}

#[test]
fn files_hold_the_last_result_unaltered() {
    let (place, sql) = (odd_names(), "select comm, ip from samples");
    for name in ["out.parquet", "out.arrow", "out.JSON"] {
        assert!(
            place
                .run(&[
                    "-c",
                    "select 7 as first",
                    "-c",
                    sql,
                    "-c",
                    "create view v as select 1",
                    "-o",
                    name
                ])
                .ok()
                .out
                .contains("first")
        );
    }
    assert_eq!(place.rows("select * from 'out.parquet'"), place.rows(sql));
    let json: serde_json::Value = serde_json::from_str(&place.text("out.JSON")).unwrap();
    assert_eq!(
        (json[2]["comm"].as_str(), json[0]["ip"].as_u64()),
        (Some("\x1b]0;x\x07\u{9b}"), Some(0xffff_ffff_8100_0001))
    );
    let batches =
        FileReader::try_new(std::fs::File::open(place.path("out.arrow")).unwrap(), None).unwrap();
    assert_eq!(
        batches
            .map(|batch| batch.unwrap().num_rows())
            .sum::<usize>(),
        6
    );
    place
        .run(&["-c", "copy (select [1, 2] as list) to 'list.csv'"])
        .ok();
    assert_eq!(place.text("list.csv"), "list\n\"[1,2]\"\n");
    place
        .run(&["-c", sql, "-o", "out.xyz"])
        .fails(2, ".parquet");
}

#[test]
fn nothing_is_cut_in_a_pipe() {
    let place = Place::with(&plain(5000));
    let out = place
        .run(&[
            "-c",
            "select time, repeat('x', case when time = 5999 then 900 else 1 end) as text from samples",
        ])
        .ok()
        .out;
    assert_eq!(
        (
            out.lines().count(),
            out.lines().last().unwrap().matches('x').count()
        ),
        (5002, 900)
    );
}

#[test]
fn a_failed_export_leaves_the_old_file() {
    let place = Place::with(&plain(20_000));
    place.put("out.csv", "old");
    place
        .run(&[
            "-c",
            "select 1 / (time - 20_000) from samples",
            "-o",
            "out.csv",
        ])
        .fails(1, "division by zero");
    place
        .run(&[
            "-c",
            "copy (select 1 / (time - 20_000) from samples) to 'new.parquet'",
        ])
        .fails(1, "division by zero");
    place
        .sh("ulimit -f 8; $OURS -c 'select * from samples' -o out.csv")
        .fails(1, "cannot write out.csv");
    assert_eq!(
        (place.text("out.csv"), place.names_in(".")),
        ("old".into(), vec!["out.csv".into(), "perf.data".into()])
    );
}

#[test]
fn an_export_never_overwrites_a_recording() {
    let place = Place::with(&plain(1));
    place
        .sh("ln perf.data hard.csv && ln -s perf.data soft.csv")
        .ok();
    for name in ["perf.data", "hard.csv", "soft.csv"] {
        place
            .run(&["-c", "select 1", "--format", "csv", "-o", name])
            .fails(1, "never overwrites");
    }
    place.gives("select count(*) from samples", &["1"]);
}

#[test]
fn a_signal_during_an_export_leaves_nothing() {
    let place = Place::with(&plain(1));
    for signal in ["INT", "TERM", "HUP"] {
        let mut child = place
            .command(BINARY)
            .args(["-c", ENDLESS, "-o", "out.csv"])
            .stdin(Stdio::null())
            .spawn()
            .unwrap();
        while place.names_in(".").len() == 1 {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(5));
        }
        // A test run in the background inherits some signals as ignored, so TERM follows.
        place.sh(&format!(
            "kill -{signal} {0}; sleep 0.2; kill {0}",
            child.id()
        ));
        assert!(!child.wait().unwrap().success());
        assert_eq!(place.names_in("."), ["perf.data"]);
    }
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let outcome = Place::with(&plain(1)).sh(&format!(
        "($OURS --format csv -c '{ENDLESS}'; echo status $? >&2) | head -n 2"
    ));
    assert_eq!((&*outcome.out, &*outcome.err), ("value\n0\n", "status 0\n"));
}

#[test]
fn the_rows_of_a_long_table_line_up() {
    let sql = "select value as n, case when value % 2 = 0 then '日本' end as text, 'x' as last from range(10_000, 30_000)";
    let out = Place::with(&plain(1)).run(&["-c", sql]).ok().out;
    let row = |value| {
        format!(
            "{value}  {}  x",
            if value % 2 == 0 { "日本" } else { "NULL" }
        )
    };
    assert_same(out.lines().skip(2), (10_000..30_000).map(row), sql);
}

#[test]
fn one_huge_cell_does_not_widen_every_row() {
    let sql = "select repeat('a', case when value % 9_000 = 5 then 10_000 else 1 end) as text, value % 10 as n from range(20_000)";
    let out = Place::with(&plain(1)).run(&["-c", sql]).ok().out;
    let text = |value| "a".repeat(if value % 9000 == 5 { 10_000 } else { 1 });
    let rows = (0..20_000).map(|value| format!("{:256}  {}", text(value), value % 10));
    assert_same(out.lines().skip(2), rows, sql);
}

#[test]
fn cells_that_repeat_are_quoted_like_the_first() {
    let sql = "select case value % 4 when 1 then '' when 2 then 'a,' || repeat('b', value % 50) when 3 then '=1' end, \
               nullif(value % 300, 1) - 7 from range(10_000)";
    let row = |value: i64| {
        let long = format!("\"a,{}\"", "b".repeat(value as usize % 50));
        let number = Some(value % 300)
            .filter(|&number| number != 1)
            .map(|number| (number - 7).to_string());
        format!(
            "{},{}",
            ["", "\"\"", &long, "=1"][value as usize % 4],
            number.unwrap_or_default()
        )
    };
    assert_same(Place::with(&plain(1)).rows(sql), (0..10_000).map(row), sql);
}
