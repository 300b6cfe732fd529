//! Waits and allocations against planted causes, `perf report --latency`, `perf lock` and `perf kmem`.

use std::collections::BTreeMap;

use super::Lab;

/// Records tests/programs/waits.c.
fn recorded(events: &str, scenario: &str) -> Lab {
    let lab = Lab::new();
    lab.sh(&format!(
        "cc -O0 -g -pthread -o waits $PROGRAMS/waits.c; $PERF record -o perf.data -m 4096 {events} ./waits {scenario}"
    ));
    lab
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn a_request_is_traced_to_the_servers_sleep() {
    let lab = recorded(
        "-g -e cpu-clock -e sched:sched_switch -e sched:sched_waking --switch-events",
        "request",
    );
    // The timer's wakeup is not recorded on an idle CPU. A sleep never ends early, but may end late.
    lab.place.gives(
        "select comm, state, duration >= 199ms from critical_path where stack like '%nanosleep%' and state = 'blocked'",
        &["server,blocked,true"],
    );
    // The wait for the reply gives way to the server's work. Other sleeps, as for a disk, may be of any length.
    lab.place.gives(
        "select (select count(*) > 0 from wall_clock(comm => 'waits') where state = 'blocked' and stack like '%pipe_read%'),
                count(*) filter (where depth = 0 and state = 'blocked' and stack like '%pipe_read%'),
                sum(duration) filter (where state = 'running' or depth = 0) >= 95ms
         from critical_path",
        &["true,0,true"],
    );
    lab.place.gives(
        "select (select sum(period) from wall_clock) =
                (select sum(span) from (select max(end_time) - min(start_time) as span from thread_states group by thread_id))",
        &["true"],
    );
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn a_held_mutex_is_named_with_its_waiter_and_releaser() {
    let lab = recorded(
        "--call-graph dwarf -e 'syscalls:sys_*_futex' -e sched:sched_waking",
        "lock",
    );
    lab.place.gives(
        "select lock_name, waits, total_wait > 100ms, waiter, releaser from locks limit 1",
        &["queue_lock,1,true,want,hold"],
    );
    lab.place.gives(
        "select waiter from locks(idle => true) where lock_name like 'work_arrived%' and is_idle",
        &["idle"],
    );
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn latency_equals_perf_reports() {
    let lab = recorded("--latency -e cpu-clock", "latency");
    let report = lab.sh("$PERF report -i perf.data --latency --stdio -q -s sym");
    let ours = lab.cells(
        "perf.data",
        "select symbol, latency_percent, cpu_percent from latency where symbol in ('serial', 'parallel')",
    );
    assert_eq!(ours.len(), 2);
    for row in ours {
        let mut lines = report
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>());
        let theirs = lines.find(|cells| cells.last() == Some(&&*row[0])).unwrap();
        for (ours, theirs) in row[1..].iter().zip(theirs) {
            let percent = |text: &str| text.trim_end_matches('%').parse::<f64>().unwrap();
            assert!(
                (percent(ours) - percent(theirs)).abs() < 0.1,
                "{row:?}\n{report}"
            );
        }
    }
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn the_kernels_locks_equal_perf_lock_contentions() {
    let lab = recorded("-g -e 'lock:contention_*'", "remap");
    let report = lab
        .sh("$PERF lock contention -i perf.data -l -q -x , -F contended,wait_total,wait_max 2>&1");
    let mut theirs: Vec<Vec<_>> = report
        .lines()
        .map(|line| line.split(',').take(4).map(str::trim).collect())
        .collect();
    let mut ours = lab.cells(
        "perf.data",
        "select waits, total_wait, max_wait, printf('%x', lock_address) from locks where total_wait is not null",
    );
    theirs.sort();
    ours.sort();
    assert!(!ours.is_empty());
    assert_eq!(ours, theirs);
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn the_kernels_allocations_equal_perf_kmems() {
    let lab = recorded(
        "--sample-cpu -e kmem:kmalloc -e kmem:kfree -e kmem:kmem_cache_alloc -e kmem:kmem_cache_free",
        "remap 100",
    );
    let report = lab.sh("$PERF kmem -i perf.data --caller stat");
    // Several names can share an address, so a call is known by its offset alone.
    let mut theirs = BTreeMap::<u64, [u64; 3]>::new();
    for line in report.lines().filter(|line| line.ends_with('%')) {
        let Some((call, cells)) = line.split_once('|') else {
            continue;
        };
        let offset = u64::from_str_radix(call.trim().rsplit('+').next().unwrap(), 16).unwrap();
        let totals = theirs.entry(offset).or_default();
        for (total, cell) in totals.iter_mut().zip(cells.split('|')) {
            *total += cell
                .split('/')
                .next()
                .unwrap()
                .trim()
                .parse::<u64>()
                .unwrap();
        }
    }
    let theirs: Vec<_> = theirs
        .iter()
        .map(|(offset, [allocated, requested, hits])| {
            format!("{offset},{allocated},{requested},{hits}")
        })
        .collect();
    assert!(theirs.len() > 5, "{report}");
    assert_eq!(
        lab.place.rows(
            "select caller_offset, sum(allocated), sum(requested), sum(allocations) from allocation_sites group by 1 order by 1"
        ),
        theirs
    );
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn the_kernels_pages_equal_perf_kmems() {
    let lab = recorded("-g -e kmem:mm_page_alloc -e kmem:mm_page_free", "heap");
    let report = lab.sh("$PERF kmem -i perf.data --page stat");
    let total = report
        .lines()
        .find(|line| line.starts_with("Total allocation requests"));
    let figures = total.unwrap().replace(',', "");
    let figures = Vec::from_iter(
        figures
            .split_whitespace()
            .filter(|word| word.parse::<u64>().is_ok()),
    );
    lab.place.gives(
        "select sum(allocations), sum(allocated) / 1024, bool_or(caller like '%alloc_pages%'), max(allocations) >= 1000
         from allocation_sites",
        &[&format!("{},false,true", figures.join(","))],
    );
}

#[test]
#[ignore = "needs PERF_SQL_PERF"]
fn a_thousand_touched_pages_are_a_thousand_anonymous_faults() {
    let lab = recorded("-d -e page-faults/period=1/ -e kmem:rss_stat", "heap");
    lab.place.gives(
        "select faults, pages, memory from page_faults where symbol = 'main' limit 1",
        &["1000,1000,anonymous"],
    );
    lab.place.gives(
        "select max(anonymous) between 1000 * 4096 and 1200 * 4096 from rss",
        &["true"],
    );
}
