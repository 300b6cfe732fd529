//! The filters that saved queries share.

use crate::support::*;

const FILTERS: [&str; 7] = ["since", "until", "pid", "tid", "comm", "cpu", "event"];

/// Samples with stacks, branches and addresses, of which the writer keeps those that pass.
fn recording(passes: impl Fn(&Sample) -> bool) -> Vec<u8> {
    let fields = field::CALLCHAIN | field::BRANCHES | field::MEMORY;
    let (mut writer, mut dice) = (
        with_demo(&[event("page-faults", fields), event("cycles", fields)]),
        Dice(7),
    );
    writer.fork(500, APP, (10, 11));
    writer.fork(600, APP, (12, 12));
    writer.comm(700, (10, 11), "worker");
    for time in 1000..1400 {
        let task = [APP, (10, 11), (12, 12)][dice.below(3) as usize];
        let ip = [demo::GENERATE + 0x28, demo::SORT, demo::SEARCH + 4][dice.below(3) as usize];
        let one = Sample {
            event: dice.below(2) as usize,
            cpu: dice.below(3) as u32,
            period: 1 + dice.below(9),
            chain: &[USER, ip, demo::PREPARE + 9],
            branches: &[[ip, demo::RUN, 1 + dice.below(2)]],
            source: [source::L1, source::LOCAL_HITM, source::STORE][dice.below(3) as usize],
            addr: HEAP + dice.below(24) * 8,
            weight: 1 + dice.below(99),
            ..sample(time, task, ip)
        };
        if passes(&one) {
            writer.sample(one);
        }
    }
    writer.file()
}

#[test]
fn a_filter_gives_what_a_recording_of_only_those_samples_gives() {
    let queries = "hotspots inclusive hot_lines hot_addresses call_tree callers callees page_faults branch_misses mem_levels c2c_summary c2c c2c_detail";
    type Passes = fn(&Sample) -> bool;
    let cases: [(&[&str], Passes); 4] = [
        (&["since=1100", "until=1300"], |it| {
            (1100..1300).contains(&it.time)
        }),
        (&["pid=10", "cpu=1"], |it| it.task.0 == 10 && it.cpu == 1),
        (&["tid=12", "event=page-faults"], |it| {
            it.task.1 == 12 && it.event == 0
        }),
        (&["comm=worker"], |it| it.task.1 == 11),
    ];
    let (whole, part) = (Place::new(), Place::new());
    whole.put("perf.data", recording(|_| true));
    let plain: Vec<_> = queries
        .split(' ')
        .flat_map(|name| ["-q", name])
        .chain(["--format", "csv"])
        .collect();
    for (filters, passes) in cases {
        part.put("perf.data", recording(passes));
        let filtered: Vec<_> = filters
            .iter()
            .flat_map(|filter| ["-p", filter])
            .chain(plain.clone())
            .collect();
        assert_eq!(
            whole.run(&filtered).ok().out,
            part.run(&plain).ok().out,
            "{filters:?}"
        );
    }
}

#[test]
fn every_query_takes_the_filters_that_apply_to_it() {
    let lacking = |query| match query {
        "health" | "diff_sides" => &FILTERS[..],
        "maps" => &["since", "until", "tid", "cpu", "event"],
        "stat" => &["since", "until", "comm"],
        "stats" => &["comm"],
        "irq_time" => &["pid", "tid", "comm", "event"],
        "off_cpu" | "parallelism" | "wall_clock" => &["cpu", "event"],
        "critical_path" => &["pid", "comm", "cpu", "event"],
        "allocation_sites" | "kvm_accesses" | "kvm_exits" | "kwork" | "locks" | "rss" => &["event"],
        "sched_counters" => &["since", "until", "pid", "tid", "comm", "event"],
        "block_latency" | "block_requests" | "chrome_trace" | "cpu_usage" | "event_ratio"
        | "histogram" | "sched_latency" | "sched_timehist" | "slow_syscalls"
        | "syscall_summary" | "wakeups" => &["event"],
        _ => &[],
    };
    let place = Place::with(&everything(1));
    place.put("other.data", everything(2).file());
    let (queries, mut script) = (saved_queries(), String::new());
    for query in &queries {
        let values = FILTERS
            .into_iter()
            .zip(["1us", "9us", "10", "11", "app", "1", "cycles"]);
        let taken = values.filter(|(name, _)| !lacking(query).contains(name));
        script += &taken.fold(format!(".run {query}"), |line, (name, value)| {
            format!("{line} {name}={value}")
        });
        script.push('\n');
    }
    place.run(&["perf.data", "other.data", "-c", &script]).ok();
}

#[test]
fn spans_count_where_they_start() {
    let mut writer = with_demo(&[]);
    let (enter, exit) = add_raw_syscalls(&mut writer);
    for (start, task) in [(1000, APP), (2000, (10, 11)), (3000, APP)] {
        writer.hit(enter, start, task, writer.bytes().words(&[0; 7]));
        writer.hit(exit, start + 600, task, writer.bytes().words(&[0, 0]));
    }
    let place = Place::with(&writer);
    place.gives(
        "select calls, total_time from syscall_summary(since => 500ns, until => 2100ns)",
        &["2,1200"],
    );
    place.gives("select count from histogram(tid => 11)", &["1"]);
}

#[test]
fn a_query_of_ones_own_takes_them_with_one_line() {
    let place = Place::with(&plain(10));
    place.put("q/mine.sql", "-- Filters: time, pid\r\nselect count(*), count(*) filter (where $filters(time)) from samples where $FILTERS(pid)");
    assert_eq!(
        place.rows_of(&["--queries", "q"], "from mine(since => 4ns, pid => 10)"),
        ["10,6"]
    );
    place
        .run(&["--queries", "q", "-q", "mine", "-p", "cpu=1"])
        .fails(2, "nothing here has a parameter cpu");
}
