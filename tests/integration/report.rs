//! The page of `--report`, and the other pictures of stacks. `tests/report_page.py` uses the page in a browser.

use std::fs::File;

use flate2::read::GzDecoder;
use serde_json::Value;

use crate::support::*;

fn page(place: &Place, arguments: &[&str]) -> String {
    assert_eq!(
        place
            .run(&[arguments, &["--report", "page.html"]].concat())
            .ok()
            .out,
        ""
    );
    place.text("page.html")
}

fn between<'a>(page: &'a str, start: &'a str, end: &'a str) -> impl Iterator<Item = &'a str> {
    page.split(start)
        .skip(1)
        .map(move |rest| rest.split(end).next().unwrap())
}

fn titles(page: &str) -> Vec<&str> {
    between(page, "<h2>", "</h2>").collect()
}

#[test]
fn it_has_the_sections_that_the_recording_can_fill() {
    let place = Place::with(&plain(5));
    let usual = [
        "Recording",
        "Health",
        "Timeline and stacks",
        "Hot functions",
        "Events",
    ];
    assert_eq!(titles(&page(&place, &[]))[..5], usual);
    place.put("all.data", everything(1).file());
    let (one, two) = (
        page(&place, &["all.data"]),
        page(&place, &["all.data", "perf.data"]),
    );
    for title in [
        "Contended cache lines",
        "Who touches them",
        "Wall-clock time",
        "Waiting for a CPU",
        "System calls",
    ] {
        assert!(titles(&one).contains(&title), "{title}");
    }
    assert!(!titles(&one).contains(&"What changed") && !titles(&one).contains(&"Locks"));
    // Only one of the two has stacks.
    assert!(titles(&two).contains(&"What changed") && !titles(&two).contains(&"Changed stacks"));
    assert!(titles(&page(&place, &["all.data", "all.data"])).contains(&"Changed stacks"));
    place.run(&["all.data", "--archive", "kept"]).ok();
    assert_eq!(titles(&page(&place, &["kept"])), titles(&one));
}

#[test]
fn a_copy_of_its_script_makes_the_same_page() {
    let place = Place::with(&everything(1));
    let script = place.run(&["--show", "report"]).ok().out;
    place.put(
        "mine.sql",
        format!("\u{feff}{}", script.replace('\n', "\r\n")),
    );
    assert!(
        page(&place, &["--threads", "1"]) == page(&place, &["--threads", "1", "-f", "mine.sql"])
    );
}

#[test]
fn a_users_results_become_flame_graphs_charts_and_tables() {
    let place = Place::with(&everything(1));
    let script = "create view v as select * from samples where event = 'cycles';
        -- Mine <b>
        -- More words.
        select fold(stack), count(*) from v group by 1;
        select elapsed / 1000 * 1000 as elapsed, tid, count(*) as n from v group by 1, 2;
        select * from v where false;
        -- only with: rows
        select 1 where false;
        select value from range(300000);";
    let page = page(&place, &["-c", script, "-q", "timeline"]);
    assert_eq!(
        titles(&page),
        [
            "Mine &lt;b&gt;",
            "Result 2",
            "Result 3",
            "Result 4",
            "timeline"
        ]
    );
    let sections = Vec::from_iter(between(&page, "<section", "</section>"));
    assert!(sections[0].contains("class=\"profile\"") && sections[0].contains("More words."));
    assert_eq!(sections[1].matches("class=\"line ").count(), 3);
    assert!(sections[2].contains("No rows"));
    assert!(
        sections[3].contains("The first 500 of more than")
            && !sections[3].contains("class=\"line ")
    );
    assert!(sections[4].contains("period by elapsed"));
}

#[test]
fn a_failure_leaves_the_old_page() {
    let place = Place::with(&plain(5));
    place.put("page.html", "old");
    place
        .run(&["--report", "page.html", "-c", "select 1; select nothing"])
        .fails(1, "nothing");
    place
        .run(&["--report", "perf.data"])
        .fails(1, "never overwrites");
    assert_eq!(place.text("page.html"), "old");
}

#[test]
fn too_many_stacks_lose_their_middles_and_keep_their_ends() {
    const ROWS: i64 = 400_000;
    let place = Place::with(&plain(1));
    let sql = format!(
        "select ['leaf' || (value % 5), 'rare function number ' || value, 'top' || (value % 2)] as stack, value as elapsed from range({ROWS})"
    );
    let page = page(&place, &["-c", &sql]);
    assert!(page.len() < 7_000_000);
    let data: Value = serde_json::from_str(
        between(&page, "application/json\">", "</script>")
            .next()
            .unwrap(),
    )
    .unwrap();
    let nodes = &data[0]["nodes"];
    let at = |array: &Value, index: &Value| array[index.as_u64().unwrap() as usize].clone();
    for cells in [&data[0]["whole"], &data[0]["timeline"]["cells"]] {
        let pairs = cells["runs"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|run| run.as_array().unwrap()[2..].chunks(2));
        let of_leaf =
            pairs.filter(|pair| at(&nodes["names"], &at(&nodes["name"], &pair[0])) == "leaf3");
        assert_eq!(
            of_leaf.map(|pair| pair[1].as_i64().unwrap()).sum::<i64>(),
            ROWS / 5
        );
        assert_eq!(cells["foldedShare"], 1.0);
    }
}

#[test]
fn a_flame_graph_names_its_event_and_recording_and_needs_stacks() {
    let place = Place::with(&everything(1));
    for arguments in [
        ["-q", "folded"],
        [
            "-c",
            "select stack, period from samples where event = 'cycles'",
        ],
    ] {
        place.run(&[&arguments[..], &["-o", "x.svg"]].concat()).ok();
        assert!(
            place
                .text("x.svg")
                .contains("<title>cycles in perf.data, by period</title>")
        );
    }
    for sql in [
        "select stack from samples where event = 'mem'",
        "select stack from samples where false",
        "select symbol, count(*) from samples group by 1",
    ] {
        place
            .run(&["-c", sql, "-o", "none.svg"])
            .fails(1, "no stacks to draw");
    }
    assert!(!place.path("none.svg").exists());
}

#[test]
fn the_firefox_profiler_gets_each_thread_with_its_samples() {
    let mut writer = with_demo(&[event("cycles", field::CALLCHAIN)]);
    writer.fork(1, APP, (10, 11));
    writer.comm(2, (10, 11), "worker");
    for (time, task, period) in [
        (1_000_000, APP, 300),
        (3_000_000, (10, 11), 100),
        (4_000_000, APP, 200),
    ] {
        writer.sample(Sample {
            period,
            chain: &[USER, demo::SORT, demo::RUN + 20],
            ..sample(time, task, demo::SORT)
        });
    }
    let place = Place::with(&writer);
    place.run(&["-q", "profile", "-o", "x.json.gz"]).ok();
    let profile: Value =
        serde_json::from_reader(GzDecoder::new(File::open(place.path("x.json.gz")).unwrap()))
            .unwrap();
    let described = profile["threads"].as_array().unwrap().iter().map(|thread| {
        let samples = &thread["samples"];
        format!(
            "{} {} {} {} {}",
            thread["name"],
            thread["tid"],
            samples["timeDeltas"],
            samples["weight"],
            thread["stringArray"]
        )
    });
    let expected = [
        r#""app" "10" [0.0,3.0] [3,2] ["run","sort"]"#,
        r#""worker" "11" [2.0] [1] ["run","sort"]"#,
    ];
    assert_same(described, expected, "threads");
    place
        .run(&["-q", "folded", "-o", "x.json.gz"])
        .fails(1, "use -q profile");
}

#[test]
fn the_page_tells_what_would_otherwise_mislead() {
    let place = Place::with(&everything(1));
    assert!(page(&place, &["-p", "comm=nobody"]).contains("Made with comm = nobody."));
    assert!(
        page(&place, &["-c", "select stack, period from samples"])
            .contains("several events may have been added up")
    );
    assert!(page(&place, &["-c", "select stack, ip from samples"]).contains("not shown: ip."));
    let with_gap = page(
        &place,
        &[
            "-c",
            "select value as t, nullif(value, 4) * 0.00001 as share from range(9)",
        ],
    );
    assert_eq!(
        between(&with_gap, "line-0\"><path d=\"", "\"")
            .next()
            .unwrap()
            .matches('M')
            .count(),
        2
    );
    assert!(with_gap.contains(">0.00008</text>"));
    place
        .run(&[
            "-c",
            "select stack, period / 1e3 as share from samples",
            "--report",
            "x.html",
        ])
        .fails(1, "rounding would distort");
}
