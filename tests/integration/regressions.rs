//! The saved query `regressions`, and the gate in examples/.

use crate::support::*;

/// Runs named `before-N` and `after-N`, each with so many samples in `sort` and in `search`.
fn runs(sides: [(&str, &[[u64; 2]]); 2]) -> Place {
    let place = Place::new();
    for (side, (file, runs)) in ["before", "after"].into_iter().zip(sides) {
        place.put(file, demo_bytes());
        for (number, counts) in runs.iter().enumerate() {
            let mut writer = Writer::new(&[event("cycles", 0)]);
            writer.mmap(0, APP.0, demo::code(place.path(file).to_str().unwrap()));
            for (ip, count) in [demo::SORT, demo::SEARCH].into_iter().zip(counts) {
                (1..=*count).for_each(|time| writer.sample(sample(time, APP, ip)));
            }
            place.put(&format!("runs/{side}-{number}"), writer.file());
        }
    }
    place
}

const SIDES: [&str; 3] = ["runs", "-p", "before=%/before-%"];

fn gate(before: &[[u64; 2]], after: &[[u64; 2]]) -> Outcome {
    let script = source_path("examples/regression.sql");
    runs([("libapp-1.2.so", before), ("libapp-1.3.so", after)])
        .run(&[&SIDES[..], &["-f", &script]].concat())
}

#[test]
fn the_interval_is_welchs() {
    let [before, after] = [[1000, 1100, 900, 1050, 950], [1300, 1500, 1400, 1200, 1600]]
        .map(|side| side.map(|count| [count, 0]));
    // scipy's interval at 99% is 10.45 to 69.55.
    let sql =
        "select before_period, after_period, round(change_percent), abs(low_percent - 10.45) < 0.2,
               abs(high_percent - 69.55) < 0.2, significant from regressions where is_total";
    assert_eq!(
        runs([("app", &before), ("app", &after)]).rows_of(&SIDES, sql),
        ["1000,1400,40.0,true,true,true"]
    );
}

#[test]
fn functions_are_matched_across_file_names() {
    for (old, new) in [
        ("libpython3.11.so.1.0", "libpython3.13.so.1.0"),
        ("libold.so", "libnew.so"),
    ] {
        let place = runs([(old, &[[600, 400]]), (new, &[[420, 280]])]);
        let sql = "select symbol, before_period, after_period from regressions where not is_total order by 1";
        assert_eq!(
            place.rows_of(&SIDES, sql),
            ["search,400,280", "sort,600,420"]
        );
    }
}

#[test]
fn the_gate_fails_only_what_got_slower() {
    gate(&[[600, 400]], &[[1200, 800]]).fails(
        1,
        "slower: the total (cycles +100%), sort (cycles +100%), search",
    );
    gate(&[[950, 0], [1050, 0]], &[[1900, 0], [2100, 0]]).fails(1, "slower");
    gate(&[[2700, 300]], &[[2700, 900]]).fails(1, "slower: search");
    gate(&[[600, 400]], &[[420, 280]]).ok();
    gate(&[[600, 400]], &[[660, 410]]).ok();
    gate(&[[1500, 500]], &[[200, 1700]]).ok();
    gate(&[[600, 400]], &[]).fails(1, "cannot be compared");
}
