//! Faults that are races show only in many runs.

use crate::{
    process::{printed, run_once},
    recordings::make,
};

const RUNS: usize = 200;

pub fn under_a_tight_limit() -> Vec<String> {
    make("200k.data");
    let queries = [
        "callers",
        "callees",
        "hot_addresses",
        "call_tree",
        "inclusive",
    ];
    let runs: Vec<_> = (0..RUNS)
        .map(|turn| {
            let (query, megabytes) = (
                queries[turn % queries.len()],
                8 << (turn / queries.len() % 4),
            );
            let script = format!(
                "timeout 60 $OURS $FILE --threads 4 --memory-limit {megabytes}M -q {query}"
            );
            (run_once(&script, "200k.data"), script)
        })
        .collect();
    println!(
        "tight limit: {} of {RUNS} runs gave their rows",
        runs.iter().filter(|(run, _)| run.has_succeeded).count()
    );
    runs.into_iter()
        .filter(|(run, _)| run.seconds >= 60.0)
        .map(|(_, script)| format!("{script} hangs"))
        .collect()
}

/// Starts two workers, kills one after `$DELAY`, and prints the client's exit status and its lines.
const KILLING: &str = r#"
    export PERF_SQL_TOKEN=benchmark; rm -f 1.log 2.log
    $OURS --serve 0 --root copies 2>1.log & doomed=$!
    $OURS --serve 0 --root copies 2>2.log & kept=$!
    until [ -s 1.log ] && [ -s 2.log ]; do sleep 0.01; done
    (sleep $DELAY; kill -9 $doomed) &
    timeout 60 $OURS copies --workers $(cut -d ' ' -f 3 1.log 2.log | paste -sd ,) --format csv \
        -c 'select time, tid from samples order by tid, time' >rows 2>errors
    echo $? $(wc -l <rows); kill $kept; wait"#;

pub fn with_a_worker_killed() -> Vec<String> {
    make("200k.data");
    let count = "$OURS copies --format csv -c 'select count(*) + 1 from samples' | tail -n 1";
    let lines = printed(
        &format!("mkdir -p copies; for n in 1 2 3 4; do ln -f $FILE copies/$n.data; done; {count}"),
        "200k.data",
    );
    let mut dice = crate::writer::Dice(1);
    let outcomes: Vec<_> = (0..RUNS)
        .map(|_| printed(&format!("DELAY=0.{:03}; {KILLING}", dice.below(400)), ""))
        .collect();
    let whole = format!("0 {lines}");
    let (complete, others): (Vec<_>, Vec<_>) =
        outcomes.into_iter().partition(|outcome| *outcome == whole);
    println!(
        "killed worker: {} of {RUNS} runs gave every row, and {} did not",
        complete.len(),
        others.len()
    );
    let silent = others
        .iter()
        .filter(|outcome| !outcome.starts_with("1 "))
        .map(|outcome| format!("status and lines: {outcome}"));
    silent
        .chain(
            (others.is_empty() || complete.is_empty())
                .then(|| "the kills came all too early or all too late".into()),
        )
        .collect()
}
