//! Every saved query on every large recording and on ten times as much, with and without a tight memory limit.

use crate::{
    process::{printed, run_once},
    recordings::make,
};

const RECORDINGS: [[&str; 2]; 11] = [
    ["2m.data", "20m.data"],
    ["memory.data", "memory-10x.data"],
    ["spe.data", "spe-10x.data"],
    ["dwarf.data", "dwarf-10x.data"],
    ["calls.data", "calls-10x.data"],
    ["sched.data", "sched-10x.data"],
    ["latency.data", "latency-10x.data"],
    ["locks.data", "locks-10x.data"],
    ["kmem.data", "kmem-10x.data"],
    ["kwork.data", "kwork-10x.data"],
    ["kvm.data", "kvm-10x.data"],
];
/// For ten times the input. Sorting and spilling cost somewhat more than linear, and anything quadratic costs 100.
const MOST_GROWTH: f64 = 30.0;
/// Shorter times say little about growth.
const LEAST_SECONDS: f64 = 0.1;
const HANG_SECONDS: f64 = 120.0;

/// Prints a row for each case whose name `is_wanted`, and returns the faults.
pub fn run(is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let (queries, mut faults) = (
        printed("$OURS --list --format csv | tail -n +2 | cut -d , -f 1", ""),
        Vec::new(),
    );
    assert!(queries.contains("hotspots"));
    for files in RECORDINGS {
        for (query, limit) in queries
            .lines()
            .flat_map(|query| [(query, ""), (query, " --memory-limit 256M")])
        {
            let name = format!("sweep {} {query}{limit}", files[0]);
            if !is_wanted(&name) {
                continue;
            }
            files.into_iter().for_each(make);
            let inputs = if query.starts_with("diff") || query == "regressions" {
                "$FILE $FILE"
            } else {
                "$FILE"
            };
            let run = |file, seconds: f64| {
                // The first pass fills the page cache.
                run_once("$OURS $FILE -c 'select 1'", file);
                let run = run_once(
                    &format!(
                        "timeout {seconds} $OURS {inputs} -q {query}{limit} --format csv 2>errors"
                    ),
                    file,
                );
                let cause = || {
                    if run.seconds >= seconds {
                        "hangs".into()
                    } else {
                        printed("tail -n 1 errors", file)
                    }
                };
                let fault = (!run.has_succeeded).then(|| format!("{name}, on {file}: {}", cause()));
                (run, fault)
            };
            let (small, first_fault) = run(files[0], HANG_SECONDS);
            let allowed = MOST_GROWTH * small.seconds.max(LEAST_SECONDS);
            let (large, second_fault) = run(files[1], HANG_SECONDS.max(2.0 * allowed));
            let growth = large.seconds / small.seconds;
            let steepness = (large.seconds > allowed)
                .then(|| format!("{name}: ten times the input takes {growth:.0} times as long"));
            println!(
                "| {name} | {:.2} s | {} MB | {:.2} s | {} MB | {growth:.1}x |",
                small.seconds, small.megabytes, large.seconds, large.megabytes
            );
            faults.extend(
                first_fault
                    .or(second_fault)
                    .or(steepness)
                    .inspect(|fault| println!("FAULT {fault}")),
            );
        }
    }
    faults
}
