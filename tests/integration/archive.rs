//! Archives give the answers of their recordings, and survive what goes wrong while they grow.

use crate::support::*;

fn answers(place: &Place, paths: &[&str]) -> String {
    let queries = all_queries();
    place
        .run(
            &[
                paths,
                &queries.iter().map(String::as_str).collect::<Vec<_>>(),
            ]
            .concat(),
        )
        .ok()
        .out
}

fn listing(place: &Place) -> String {
    place.sh("find kept -type f | sort | xargs cksum").ok().out
}

#[test]
fn saved_queries_agree_once_the_binaries_are_gone() {
    let place = Place::new();
    place.put("a", everything(1).file());
    place.put("b", everything(2).file());
    let expected = answers(&place, &["a", "b"]);
    place.run(&["a", "--archive", "kept"]).ok();
    place.run(&["b", "--archive", "kept"]).ok();
    place.run(&["b", "--archive", "only_b"]).ok();
    assert!(expected.contains(",search,demo,"));
    // Under an empty --symfs, no binary is found.
    place.sh("mkdir empty").ok();
    assert_same(
        answers(&place, &["kept", "--symfs", "empty"]).lines(),
        expected.lines(),
        "the archive",
    );
    assert_same(
        answers(&place, &["a", "only_b"]).lines(),
        expected.lines(),
        "beside a raw one",
    );
    assert_eq!(
        place.rows_of(&["kept"], "select * from samples order by time, sample_id"),
        place.rows_of(
            &["a", "b"],
            "select * from samples order by time, sample_id"
        )
    );
}

#[test]
fn a_name_gets_a_suffix_and_content_is_added_once() {
    let place = Place::new();
    for (count, message) in [
        (1, "archived perf.data"),
        (2, "as perf.data~2"),
        (1, "already"),
    ] {
        place.put("perf.data", plain(count).file());
        place.run(&["--archive", "kept"]).ok().says(message);
    }
    assert_eq!(
        place.rows_of(
            &["kept"],
            "select recording, count(*) from samples group by 1 order by 1"
        ),
        ["perf.data,1", "perf.data~2,2"]
    );
    assert_eq!(
        place.rows_of(
            &["kept", "perf.data"],
            "select count(distinct recording) from recordings"
        ),
        ["3"]
    );
}

#[test]
fn a_folder_with_recordings_and_their_archive_has_each_once() {
    let place = Place::new();
    [("runs/a.data", 1), ("runs/b.data", 2)]
        .into_iter()
        .for_each(|(name, count)| place.put(name, plain(count).file()));
    place
        .sh("$OURS runs --archive runs/kept && rm runs/a.data")
        .ok();
    let counts = "select recording, samples from recordings order by 1";
    assert_eq!(
        place.rows_of(&["runs"], counts),
        ["runs/a.data,1", "runs/b.data,2"]
    );
    assert_eq!(
        place.rows_of(&["runs/b.data", "runs/kept"], counts).len(),
        3
    );
}

#[test]
fn a_failure_leaves_the_archive_as_it_was() {
    let place = Place::with(&plain(1));
    place.put("big", everything(1).file());
    place.run(&["--archive", "kept"]).ok();
    let before = listing(&place);
    place
        .sh("ulimit -f 4; $OURS big --archive kept")
        .fails(1, "cannot write the archive");
    place
        .sh("ulimit -f 4; $OURS big --archive fresh")
        .fails(1, "cannot write the archive");
    place
        .run(&[
            "kept",
            "-c",
            "select 1",
            "-o",
            "kept/samples/000000.parquet",
        ])
        .fails(1, "never overwrites");
    assert_eq!(listing(&place), before);
    assert!(!place.path("fresh").exists());

    // A crash just before the new manifest took its place.
    place.sh("cp kept/manifest.json old && $OURS big --archive kept && mkdir kept/.staging && mv kept/manifest.json kept/.staging && mv old kept/manifest.json").ok();
    assert_eq!(
        place.rows_of(&["kept"], "select count(*) from samples"),
        ["1"]
    );
    place.run(&["--archive", "kept"]).ok();
    assert_eq!(listing(&place), before);

    place.put("mine/thesis.txt", "years of work");
    place.run(&["--archive", "mine"]).fails(1, "not an archive");
    place.sh("rm kept/samples/000000.parquet").ok();
    place
        .run(&["kept", "-c", "select tid from samples"])
        .fails(1, "000000.parquet");
}

#[test]
fn version_1_opens_and_a_newer_one_is_refused() {
    let (place, stored) = (Place::new(), source_path("tests/archive-v1"));
    // It was made from examples/demo.data. The counts are perf report's.
    let rows = place.rows_of(&[&stored], "select symbol, samples from hotspots limit 3");
    assert_eq!(rows, DEMO_HOTSPOTS);
    assert!(answers(&place, &[&stored]).contains("_start;run;prepare;generate;mix,"));
    place.put(
        "newer/manifest.json",
        r#"{"format": "perf-sql archive", "version": 2}"#,
    );
    place
        .run(&["newer", "-c", "select 1"])
        .fails(1, "version 2");
}
