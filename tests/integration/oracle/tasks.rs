//! Tasks against `perf report`.

use std::collections::{BTreeMap, HashSet};

use super::Lab;

#[test]
#[ignore = "needs PERF_SQL_PERF and PERF_SQL_RECORDINGS"]
fn the_tree_equals_perf_report_tasks() {
    let lab = Lab::with_shared();
    lab.sh("cc -O1 -pthread -o work $PROGRAMS/work.c; $PERF record -s -e cpu-clock -o perf.data ./work");
    for file in [
        "perf.data",
        "shared/made/deferred.data",
        "shared/made/sched.data",
    ] {
        let report = lab.sh(&format!("$PERF report -f --tasks -i {file}"));
        let row = |line: &str| {
            let (numbers, tree) = line.split_once('|')?;
            let numbers: Vec<_> = numbers.split_whitespace().collect();

            Some(
                [numbers[0], numbers[1], numbers[2], tree.trim()]
                    .map(String::from)
                    .to_vec(),
            )
        };
        // perf lists the idle task even where no record mentions it, and its ppid is the creating tid.
        let theirs: Vec<_> = report
            .lines()
            .filter_map(row)
            .filter(|row| row[1] != "0")
            .collect();
        let sql = "select t.pid, t.tid, coalesce(ptid, -1), trim(tree) from tasks t join threads using (thread_id) where t.tid > 0 order by tree_order";
        assert!(theirs.len() >= 3);
        assert_eq!(lab.cells(file, sql), theirs, "{file}");
    }
    let report = lab.sh("$PERF report -T --stdio | sed -n '/PID.*TID/,$p'");
    let mut theirs: Vec<Vec<_>> = report
        .lines()
        .skip(1)
        .map(|line| line.split_whitespace().skip(1).take(2).collect())
        .filter(|row: &Vec<_>| !row.is_empty())
        .collect();
    theirs.sort();
    assert_eq!(
        lab.cells(
            "perf.data",
            "select tid, exact from task_counters where exact is not null order by cast(tid as text)"
        ),
        theirs
    );
}

#[test]
#[ignore = "needs PERF_SQL_PERF and PERF_SQL_RECORDINGS"]
fn deferred_counters_equal_a_count_over_the_dump() {
    let lab = Lab::with_shared();
    let file = "shared/made/deferred.data";
    let dump = lab.sh(&format!("$PERF report -f -D -i {file}"));
    let (mut waiting, mut delivered, mut tid, mut lines) =
        (Vec::new(), Vec::new(), 0, dump.lines());
    let number =
        |text: &str| u64::from_str_radix(text.trim().trim_start_matches("0x"), 16).unwrap();
    while let Some(line) = lines.next() {
        if let Some((_, rest)) = line
            .split_once("PERF_RECORD_SAMPLE")
            .or(line.split_once("PERF_RECORD_CALLCHAIN_DEFERRED"))
        {
            let words: Vec<_> = rest
                .split_once("): ")
                .unwrap()
                .1
                .split([' ', ':', '/'])
                .filter(|word| !word.is_empty())
                .collect();
            tid = words[1].parse().unwrap();
            delivered.extend(line.contains("DEFERRED").then(|| (tid, number(words[2]))));
        } else if line.starts_with(".....") && line.contains("fffffffffffffd80") {
            waiting.push((
                tid,
                number(lines.next().unwrap().rsplit(' ').next().unwrap()),
            ));
        }
    }
    let (mut counts, came) = (
        BTreeMap::<i32, [usize; 4]>::new(),
        delivered.iter().collect::<HashSet<_>>(),
    );
    delivered
        .iter()
        .for_each(|(tid, _)| counts.entry(*tid).or_default()[1] += 1);
    for key in &waiting {
        [0, if came.contains(key) { 2 } else { 3 }]
            .into_iter()
            .for_each(|column| counts.entry(key.0).or_default()[column] += 1);
    }
    let theirs: Vec<_> = counts
        .iter()
        .map(|(tid, [a, b, c, d])| format!("{tid},{a},{b},{c},{d}"))
        .collect();
    let sql = "select tid, deferred_samples, deferred_events, deferred_matched, deferred_dropped from tasks where deferred_samples > 0 order by tid";
    assert_eq!(
        (delivered.len(), lab.place.rows_of(&[file], sql)),
        (982, theirs)
    );
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn cpu_usage_invents_no_cpu() {
    let lab = Lab::new();
    lab.sh(
        "$PERF record -q -o perf.data -e cpu-clock --switch-events sh -c 'sleep 0.01; sleep 0.01'",
    );
    lab.place.gives(
        "select count(duration) > 0, count(cpu) from sched_slices",
        &["true,0"],
    );
    assert!(
        lab.place
            .run(&["-q", "cpu_usage", "--format", "csv"])
            .says("--sample-cpu")
            .rows()
            .is_empty()
    );
}
