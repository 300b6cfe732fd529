//! `perf kvm stat`, `perf kwork` and `perf sched stats`, on built files that perf reads too.

use super::Lab;
use crate::support::{Writer, traces};

fn with(writer: &Writer) -> Lab {
    let lab = Lab::new();
    lab.place.put("perf.data", writer.file());
    lab
}

/// Each row that `sql` gives is a name and figures. `theirs` makes the same of a line of perf's, which rounds.
#[track_caller]
fn agree(
    lab: &Lab,
    sql: &str,
    command: &str,
    rounding: f64,
    theirs: impl Fn(&[&str]) -> Option<(String, Vec<f64>)>,
) {
    let report = lab.sh(&format!("$PERF {command} 2>&1"));
    let lines = report
        .lines()
        .map(|line| Vec::from_iter(line.split([' ', '|']).filter(|word| !word.is_empty())));
    let mut theirs: Vec<_> = lines.filter_map(|words| theirs(&words)).collect();
    let mut ours = lab.cells("perf.data", sql);
    theirs.sort_by(|a, b| a.0.cmp(&b.0));
    ours.sort();
    assert!(
        ours.len() == theirs.len() && ours.len() > 2,
        "{ours:?}\n{report}"
    );
    for (ours, (name, figures)) in ours.iter().zip(theirs) {
        let is_near = |(ours, theirs): (&String, &f64)| {
            (ours.parse::<f64>().unwrap() - theirs).abs() <= rounding
        };
        assert!(
            ours[0] == name && ours[1..].iter().zip(&figures).all(is_near),
            "{ours:?}\n{report}"
        );
    }
}

fn figures(words: &[&str], places: &[usize]) -> Option<Vec<f64>> {
    places
        .iter()
        .map(|&place| words.get(place)?.trim_end_matches("us").parse().ok())
        .collect()
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn exits_and_accesses_equal_perf_kvm_stats() {
    let times = "min_time / 1e3, max_time / 1e3, avg_time / 1e3";
    let accesses = |space, [write, read]: [&str; 2]| {
        format!(
            "select printf('0x%x:%s', address, if(is_write, '{write}', '{read}')), accesses, {times}
             from kvm_accesses where space = '{space}'"
        )
    };
    for is_intel in [true, false] {
        let lab = with(&traces::guest(is_intel, 3000));
        for (event, sql) in [
            (
                "vmexit",
                format!("select reason, exits, {times} from kvm_exits"),
            ),
            ("mmio", accesses("mmio", ["W", "R"])),
            ("ioport", accesses("port", ["POUT", "PIN"])),
        ] {
            let command = format!("kvm -i perf.data stat report --stdio --event {event}");
            agree(&lab, &sql, &command, 0.006, |words| {
                Some((words.first()?.to_string(), figures(words, &[1, 4, 5, 6])?))
            });
        }
    }
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn run_times_and_delays_equal_perf_kworks() {
    let lab = with(&traces::kernel_work(3000));
    let name = "case kind when 'irq' then name || ':' || number when 'softirq' then '(s)' || name || ':' || number else '(w)' end
                || printf(' %04d', cpu)";
    for (report, columns) in [
        (
            "-k irq,softirq,workqueue report",
            "total_time / 1e6, count, max_time / 1e6 from kwork",
        ),
        (
            "-k softirq,workqueue latency",
            "avg_delay / 1e6, count, max_delay / 1e6 from kwork where kind <> 'irq'",
        ),
    ] {
        let (sql, command) = (
            format!("select {name}, {columns}"),
            format!("kwork {report} -i perf.data"),
        );
        agree(&lab, &sql, &command, 0.000_51, |words| {
            let figures = figures(words, &[2, 4, 5])?;
            // perf takes the function's name from the kernel that it runs on.
            let name = if words[0].starts_with("(w)") {
                "(w)"
            } else {
                words[0]
            };
            Some((format!("{name} {}", words[1]), figures))
        });
    }
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn the_counters_equal_perf_sched_stats() {
    let sql = "select name, per_cpu from sched_counters where cpu is null";
    let summary = "sched stats report -i perf.data 2>/dev/null | sed '/^CPU: 0/q'";
    agree(&with(&traces::sched_stats()), sql, summary, 0.0, |words| {
        // perf marks what it derives with a star.
        let name = words.first().filter(|name| !name.starts_with('*'))?;
        Some((name.to_string(), figures(words, &[2])?))
    });
}
