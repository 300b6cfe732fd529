//! Tracepoints against `perf script`, `perf sched` and `perf stat`.

use std::collections::HashMap;

use super::{Lab, nanoseconds};

const CALLS: &str = "cc -O1 -o calls $PROGRAMS/calls.c";

#[test]
#[ignore = "needs PERF_SQL_PERF and PERF_SQL_RECORDINGS"]
fn fields_equal_perf_scripts() {
    let lab = Lab::with_shared();
    lab.sh(&format!(
        "{CALLS}; $PERF record -e sched:sched_switch -e 'raw_syscalls:*' -o perf.data ./calls 50"
    ));
    // Each table, and SQL that prints its fields as perf does.
    let switch =
        "'prev_comm=' || prev_comm || ' prev_pid=' || prev_pid || ' prev_prio=' || prev_prio";
    let switch = format!(
        "{switch} || ' ' || regexp_match(detail, 'prev_state=\\S+')[1] || ' ==> next_comm=' || next_comm || ' next_pid=' || next_pid || ' next_prio=' || next_prio"
    );
    let exit = "'NR ' || id || ' = ' || ret";
    let cases = [
        ("perf.data", "sched:sched_switch", &*switch),
        ("perf.data", "raw_syscalls:sys_exit", exit),
        (
            "shared/made/s390x-sched.data",
            "sched:sched_switch",
            &switch,
        ),
        (
            "shared/made/s390x-sched.data",
            "sched:sched_stat_runtime",
            "'comm=' || t.comm || ' pid=' || t.pid || ' runtime=' || runtime || ' [ns]'",
        ),
        (
            "shared/linux-tracepoints/perf.data",
            "sched:sched_switch",
            &switch,
        ),
        (
            "shared/made/tracepoints.data",
            "raw_syscalls:sys_exit",
            exit,
        ),
        (
            "shared/made/tracepoints.data",
            "raw_syscalls:sys_enter",
            "'NR ' || id || ' (' || replace(concat_ws(', ', hex(args[1]), hex(args[2]), hex(args[3]), hex(args[4]), hex(args[5]), hex(args[6])), '0x', '') || ')'",
        ),
        (
            "shared/made/tracepoints.data",
            "irq:irq_handler_entry",
            "'irq=' || irq || ' name=' || name",
        ),
        (
            "shared/made/tracepoints.data",
            "block:block_bio_queue",
            "(dev >> 20) || ',' || (dev & 0xfffff) || ' ' || rwbs || ' ' || sector || ' + ' || nr_sector || ' [' || t.comm || ']'",
        ),
    ];
    for (file, event, printed) in cases {
        let script = lab.sh(&format!(
            "$PERF script -f --ns -F time,event,trace -i {file}"
        ));
        let hits = script
            .lines()
            .filter_map(|line| line.split_once(&format!(" {event}: ")));
        let theirs: Vec<_> = hits
            .map(|(time, fields)| vec![nanoseconds(time.trim()).to_string(), fields.trim().into()])
            .collect();
        let sql = format!(
            "select t.time, {printed} from {} t join trace_records using (sample_id) order by 1, sample_id",
            event.replace(':', ".")
        );
        let ours = lab.cells(file, &sql);
        assert!(
            !ours.is_empty() && ours.len() == theirs.len(),
            "{file} {event}"
        );
        ours.iter()
            .zip(&theirs)
            .for_each(|(ours, theirs)| assert_eq!(ours, theirs, "{file}"));
    }
}

/// Whether nanoseconds, if they are known, are perf's milliseconds with three decimals.
fn agrees(ours: &str, theirs: &str) -> bool {
    ours.parse::<f64>()
        .is_ok_and(|ours| (ours / 1e6 - theirs.parse::<f64>().unwrap()).abs() < 0.0011)
}

#[test]
#[ignore = "needs PERF_SQL_PERF and PERF_SQL_RECORDINGS"]
fn delays_and_run_times_equal_perf_scheds() {
    let lab = Lab::with_shared();
    let file = "shared/made/sched.data";
    let ours = lab.cells(
        file,
        "select tid, runtime, switches, avg_delay, max_delay from sched_latency",
    );
    let report = lab.sh(&format!("$PERF sched latency -f -p -i {file}"));
    let rows: Vec<Vec<_>> = report
        .lines()
        .filter(|line| line.contains("avg:"))
        .map(|line| {
            line.split('|')
                .map(|cell| {
                    cell.rsplit(':')
                        .next()
                        .unwrap()
                        .trim()
                        .trim_end_matches(" ms")
                })
                .collect()
        })
        .collect();
    assert!(rows.len() > 50);
    for theirs in rows {
        let ours = ours.iter().find(|row| row[0] == theirs[0]).unwrap();
        // perf counts a delay of zero for a task that it first sees arriving.
        let is_same =
            ours[2] == theirs[2] && agrees(&ours[3], theirs[3]) && agrees(&ours[4], theirs[4]);
        let has_unknown = ours[2].parse::<u64>().unwrap() + 1 == theirs[2].parse::<u64>().unwrap();
        assert!(
            agrees(&ours[1], theirs[1]) && (is_same || has_unknown),
            "{ours:?} {theirs:?}"
        );
    }

    let ours = lab.cells(
        file,
        "select time / 1000, cpu, wait, delay, duration, time > end_time from sched_timehist join threads using (tid) where tid <> 0",
    );
    let ours: HashMap<_, _> = ours
        .iter()
        .map(|row| {
            (
                (
                    row[0].parse::<u64>().unwrap(),
                    row[1].parse::<u32>().unwrap(),
                ),
                &row[2..],
            )
        })
        .collect();
    let report = lab.sh(&format!("$PERF sched timehist -f -i {file}"));
    let rows: Vec<Vec<_>> = report
        .lines()
        .filter(|line| line.contains(" [0") && !line.contains("<idle>"))
        .map(|line| line.split_whitespace().collect())
        .collect();
    assert_eq!(rows.len(), ours.len());
    for theirs in rows {
        let ours = ours[&(
            nanoseconds(theirs[0]),
            theirs[1].trim_matches(['[', ']']).parse().unwrap(),
        )];
        // perf prints what is unknown as 0.
        let is_same = ours
            .iter()
            .zip(&theirs[theirs.len() - 3..])
            .all(|(ours, theirs)| agrees(if ours.is_empty() { "0" } else { ours }, theirs));
        // It also forgets the wait and the delay of a task that has exited.
        let has_exited = ours[3] == "true" && agrees(&ours[2], theirs[theirs.len() - 1]);
        assert!(is_same || has_exited, "{ours:?} {theirs:?}");
    }
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn system_calls_equal_those_of_a_known_program() {
    let lab = Lab::new();
    for events in [
        "raw_syscalls:*",
        "syscalls:sys_*_getppid,syscalls:sys_*_close",
    ] {
        lab.sh(&format!(
            "{CALLS}; $PERF record -m 1024 -e '{events}' -o perf.data ./calls 1234"
        ));
        assert_eq!(
            lab.cells(
                "perf.data",
                "select calls, errors from syscall_summary where name = 'getppid'"
            ),
            [["1234", "0"]]
        );
        assert_eq!(
            lab.cells(
                "perf.data",
                "select name, args[1], count(*) from syscall_spans where error = 'EBADF' group by 1, 2"
            ),
            [["close", "999", "7"]]
        );
    }
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn stat_files_give_the_counts_that_perf_printed() {
    let lab = Lab::new();
    lab.sh(&format!("{CALLS}; LC_ALL=C $PERF stat record -e page-faults,raw_syscalls:sys_enter -o perf.data ./calls 500 2> printed"));
    let printed = lab.place.text("printed");
    let theirs: Vec<_> = printed
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>())
        .filter(|words| words.len() == 2)
        .map(|words| [words[1], words[0]])
        .collect();
    assert_eq!(
        lab.cells("perf.data", "select event, count from stat"),
        theirs
    );
    lab.sh("$PERF stat record -I 10 -e syscalls:sys_enter_getppid ./calls 300000 | cat > piped");
    assert_eq!(
        lab.cells("piped", "select count, intervals > 1 from stat"),
        [["300000", "true"]]
    );
}
