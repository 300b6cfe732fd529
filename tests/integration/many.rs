//! Several recordings at once.

use crate::support::*;

#[test]
fn recordings_share_tables_but_no_state() {
    let (place, mut bare) = (Place::new(), Writer::new(&[event("cycles", 0)]));
    bare.sample(sample(1000, APP, demo::SORT));
    place.put("runs/a.data", plain(2).file());
    place.put("runs/host/b", bare.pipe());
    place.put("runs/notes.txt", "not a recording");
    let expected = [
        "runs/a.data,app,sort",
        "runs/a.data,app,sort",
        "runs/host/b,,",
    ];
    for paths in [&["runs"][..], &["runs/*.data", "-i", "runs/host/b"]] {
        assert_eq!(
            place.rows_of(paths, "select recording, comm, symbol from samples"),
            expected
        );
    }
    assert_eq!(
        place.rows_of(
            &["runs"],
            "select count(distinct sample_id), count(distinct thread_id) from samples"
        ),
        ["3,2"]
    );
    assert_eq!(
        place.rows_of(&["runs"], "select time from samples order by time"),
        ["1000", "1000", "1001"]
    );
    assert!(
        place
            .rows_of(
                &["runs"],
                "explain select tid from samples where recording like '%b'"
            )
            .concat()
            .contains("recordings=1")
    );
    place.put("runs/c.data", "");
    place
        .run(&["runs", "-c", "select 1"])
        .fails(1, "runs/c.data");
    place
        .run(&["none*", "-c", "select 1"])
        .fails(1, "no file matches");
}

#[test]
fn a_thousand_recordings_need_few_open_files() {
    let (place, bytes) = (Place::new(), plain(3).file());
    (0..1000).for_each(|number| place.put(&format!("all/{number}.data"), &bytes));
    assert_eq!(place.sh("ulimit -n 64; $OURS all --format csv -c \"select count(*) from samples where symbol = 'sort'\"").rows(), ["3000"]);
}

#[test]
fn a_tracepoint_has_the_fields_of_every_kernel() {
    let place = Place::new();
    for (name, fields) in [
        ("old", [("int size", 4), ("int gone", 4)]),
        ("new", [("int added", 4), ("int size", 4)]),
    ] {
        let mut writer = Writer::new(&[]);
        let event = writer.tracepoint("mm:alloc", &fields, "\"\"");
        writer.hit(event, 5, APP, writer.bytes().halves(&[1, 2]));
        place.put(name, writer.file());
    }
    place.run(&["new", "--archive", "kept"]).ok();
    for paths in [["old", "new"], ["old", "kept"]] {
        assert_eq!(
            place.rows_of(&paths, "select size, gone, added from mm.alloc"),
            ["1,2,", "2,,1"]
        );
    }
}

#[test]
fn diff_finds_a_slowdown_and_not_noise() {
    let place = Place::new();
    for (name, seed, slow) in [("before", 1, 1), ("again", 2, 1), ("after", 3, 3)] {
        let (mut writer, mut dice) = (with_demo(&[event("cycles", field::CALLCHAIN)]), Dice(seed));
        for time in 1..=300 * (9 + slow) {
            let ip = [demo::SORT, demo::RUN, demo::PREPARE]
                .get(dice.below(9 + slow) as usize / 3)
                .copied()
                .unwrap_or(demo::SEARCH);
            writer.sample(Sample {
                chain: &[USER, ip],
                ..sample(time, APP, ip)
            });
        }
        place.put(name, writer.file());
    }
    assert_eq!(
        place.rows_of(
            &["before", "again"],
            "select count(*), count(*) filter (where significant) from diff"
        ),
        ["4,0"]
    );
    let grown = "select symbol, abs(delta - 15) < 3 from diff where significant and delta > 0";
    assert_eq!(place.rows_of(&["before", "after"], grown), ["search,true"]);
    assert_eq!(
        place.rows_of(&["after", "before", "again", "-p", "after=after"], grown),
        ["search,true"]
    );
    place
        .run(&["before", "-q", "diff"])
        .ok()
        .says("counterpart");
    place
        .run(&["before", "after", "-q", "diff", "-p", "before=bfore"])
        .fails(2, "no open recording");
    place
        .run(&["before", "after", "again", "-q", "diff"])
        .ok()
        .says("before the change: before")
        .says("after to again, 2 recordings");
    let gate = source_path("examples/regression.sql");
    place.run(&["before", "again", "-f", &gate]).ok();
    place
        .run(&["before", "after", "-f", &gate])
        .fails(1, "search");
    place
        .run(&["before", "after", "-q", "diff_folded", "-o", "diff.svg"])
        .ok();
    assert!(
        place
            .text("diff.svg")
            .lines()
            .any(|line| line.contains("<title>search (") && line.contains("hsl(5 "))
    );
}
