//! Following the real perf.

use super::Lab;
use crate::support::*;

const COUNT: &str = "select count(*) as n from samples";
/// Works until there is a file `stop`.
const WORKLOAD: &str = "sh -c 'while [ ! -e stop ]; do :; done'";

/// Waits for three growing counts, and gives the last one of all.
fn last_count(lab: &Lab, script: &str) -> String {
    let script = format!("PATH=$(dirname '{}'):$PATH; {script}", lab.perf).replace(
        "FOLLOW",
        &format!("$OURS --every 100ms --format csv -c '{COUNT}'"),
    );
    let (mut running, mut count) = (
        Running::start(lab.place.command("sh").args(["-c", &script])),
        0,
    );
    for _ in 0..3 {
        count = running
            .until(|line| line.parse().is_ok_and(|later: u64| later > count))
            .parse()
            .unwrap();
    }
    lab.place.put("stop", "");
    running.end().pop().unwrap()
}

#[test]
#[ignore = "needs perf"]
fn counts_grow_while_perf_records_and_end_as_perfs_own() {
    let record = "perf record -q -m 8 -e cpu-clock -F 4000";
    for script in [
        format!("{record} -o - {WORKLOAD} | tee perf.data | FOLLOW -"),
        format!("{record} -z -o perf.data {WORKLOAD} & FOLLOW"),
        format!("{record} -o perf.data {WORKLOAD} & FOLLOW"),
        format!("FOLLOW -- {WORKLOAD}"),
    ] {
        let lab = Lab::new();
        let last = last_count(&lab, &script);
        assert_eq!(
            last,
            lab.sh("$PERF script -G -F tid -i perf.data | wc -l").trim(),
            "{script}"
        );
        lab.place.gives(COUNT, &[&last]);
    }
}

#[test]
#[ignore = "needs perf"]
fn a_command_is_recorded_for_a_query() {
    let lab = Lab::new();
    let script = "PATH=$(dirname $PERF):$PATH $OURS --format csv -q syscall_summary -- dd if=/dev/zero of=/dev/null count=777 status=none";
    assert!(
        lab.sh(script)
            .lines()
            .any(|line| line.starts_with("write,777,0,"))
    );
}
