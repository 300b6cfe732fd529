//! A sample sees names and maps as of its own time, whatever the order of the file.

use crate::support::*;

fn writer() -> Writer {
    Writer::new(&[event("cycles", field::CALLCHAIN)])
}

#[test]
fn names_follow_time_and_not_file_order() {
    let mut writer = writer();
    [
        (5, APP),
        (15, APP),
        (25, APP),
        (25, (10, 11)),
        (35, (10, 11)),
    ]
    .into_iter()
    .for_each(|(time, task)| writer.sample(sample(time, task, 1)));
    writer.comm(30, (10, 11), "worker");
    writer.comm(20, APP, "second");
    writer.fork(12, APP, (10, 11));
    writer.comm(10, APP, "first");
    Place::with(&writer).gives(
        "select comm, process from samples",
        &[
            ",",
            "first,first",
            "second,second",
            "first,second",
            "worker,second",
        ],
    );
}

#[test]
fn a_child_inherits_maps_and_exec_drops_them() {
    let (mut writer, child) = (writer(), (20, 20));
    writer.mmap(1, 10, mapping(0x1000, 0x1000, "/early"));
    writer.fork(2, APP, child);
    writer.mmap(3, 10, mapping(0x2000, 0x1000, "/late"));
    writer.exec(6, child, "new");
    [
        (4, child, 0x1000),
        (5, child, 0x2000),
        (7, child, 0x1000),
        (8, APP, 0x1000),
    ]
    .into_iter()
    .for_each(|(time, task, ip)| writer.sample(sample(time, task, ip)));
    Place::with(&writer).gives(
        "select time, dso from samples",
        &["4,early", "5,", "7,", "8,early"],
    );
}

#[test]
fn a_synthesized_fork_replaces_no_maps() {
    let mut writer = writer();
    writer.mmap(0, 1, mapping(0x1000, 0x2000, "/parent"));
    writer.mmap(0, 10, mapping(0x1000, 0x1000, "/own"));
    writer.fork(0, (1, 1), APP);
    [0x1000, 0x2000]
        .into_iter()
        .for_each(|ip| writer.sample(sample(5, APP, ip)));
    Place::with(&writer).gives("select ip, dso from samples", &["4096,own", "8192,"]);
}

#[test]
fn a_task_that_starts_during_start_up_is_one_task() {
    let mut writer = writer();
    [0, 5]
        .into_iter()
        .for_each(|time| writer.fork(time, APP, (10, 11)));
    Place::with(&writer).gives("select start_time from threads where tid = 11", &["5"]);
}

#[test]
fn a_later_map_splits_an_earlier_one() {
    let mut writer = writer();
    writer.mmap(1, 10, mapping(0x1000, 0x3000, "/wide"));
    writer.mmap(5, 10, mapping(0x2000, 0x1000, "/narrow"));
    writer.fork(6, APP, (20, 20));
    [(4, 0x2000), (6, 0x1fff), (6, 0x2000), (6, 0x3000)]
        .into_iter()
        .for_each(|(time, ip)| writer.sample(sample(time, APP, ip)));
    let place = Place::with(&writer);
    place.gives(
        "select dso from samples",
        &["wide", "wide", "narrow", "wide"],
    );
    place.gives(
        "select start_addr, end_addr, page_offset, path from maps(pid => 20)",
        &[
            "4096,8192,0,/wide",
            "8192,12288,0,/narrow",
            "12288,16384,8192,/wide",
        ],
    );
}

#[test]
fn a_reused_tid_is_two_tasks() {
    let mut writer = writer();
    writer.comm(0, APP, "shell");
    for (start, name, samples) in [(100, "one", 2), (200, "two", 3)] {
        writer.fork(start, APP, (20, 20));
        writer.exec(start + 1, (20, 20), name);
        writer.exit(start + 3, (20, 20), 10);
        (0..samples).for_each(|step| {
            writer.sample(Sample {
                period: 10,
                ..sample(start + 2 + step, (20, 20), 1)
            })
        });
    }
    writer.fork(202, (20, 20), (20, 15));
    writer.sample(sample(203, (20, 15), 1));
    writer.timed(
        8,
        0,
        204,
        (20, 15),
        writer.bytes().halves(&[20, 15]).words(&[1, 77, 1]),
    );
    let place = Place::with(&writer);
    place.gives(
        "select start_time, end_time from threads where tid = 20",
        &["100,103", "200,203"],
    );
    place.gives(
        "select tid, ppid, depth, samples, tree from tasks",
        &[
            "10,,0,0,shell",
            "20,10,1,2,\"  one\"",
            "20,10,1,3,\"  two\"",
            "15,10,2,1,\"    two\"",
        ],
    );
    let counters =
        "select tid, samples, period, subtree_samples, subtree_period, exact from task_counters";
    place.gives(
        counters,
        &[
            "10,0,0,6,51,",
            "20,2,20,2,20,",
            "20,3,30,4,31,",
            "15,1,1,1,1,77",
        ],
    );
}

#[test]
fn deferred_stacks_match_on_thread_and_cookie() {
    let (mut writer, other) = (with_demo(&[event("cycles", field::CALLCHAIN)]), (10, 11));
    let mut waiting = |time, task, cookie| {
        writer.sample(Sample {
            chain: &[KERNEL, KERNEL_START, DEFERRED, cookie],
            ..sample(time, task, KERNEL_START)
        })
    };
    // Two share a record, one has another thread's cookie, one has none, and one comes after its record.
    [
        (1, APP, 7),
        (2, APP, 7),
        (3, other, 7),
        (4, APP, 8),
        (9, APP, 9),
    ]
    .into_iter()
    .for_each(|(time, task, cookie)| waiting(time, task, cookie));
    writer.deferred(5, APP, 9, &[demo::RUN]);
    writer.deferred(6, APP, 7, &[demo::SORT, demo::RUN + 9]);
    let place = Place::with(&writer);
    place.gives("select tid, samples, deferred_samples, deferred_events, deferred_matched, deferred_dropped from tasks", &["10,4,4,2,3,1", "11,1,1,0,0,1"]);
    let (joined, alone) = ("run;sort;[kernel.kallsyms],false", "[kernel.kallsyms],true");
    // The last one's chain ends in a function that must have had a caller.
    place.gives(
        "select fold(stack), stack_truncated from samples",
        &[joined, joined, alone, alone, "run;[kernel.kallsyms],true"],
    );
}

#[test]
fn trace_has_start_up_first_and_closing_last() {
    let mut writer = plain(0);
    writer.sample(sample(2_000_000_000, APP, demo::SORT + 2));
    writer.timed(13, 0, 0, APP, writer.bytes().words(&[6]));
    writer.fork(2_000_000_000, APP, (11, 11));
    writer.sample(sample(500, APP, 0x77));
    writer.comm(0, (12, 12), "late start");
    let place = Place::with(&writer);
    let expected = [
        "500,COMM,false",
        "500,MMAP2,false",
        "500,COMM,false",
        "500,cycles,true",
        "2000000000,cycles,true",
        "2000000000,FORK,true",
        "2000000000,LOST_SAMPLES,false",
    ];
    place.gives("select time, event, time_known from trace", &expected);
    assert_eq!(
        place.rows_of(
            &["-p", "since=1.5s", "-p", "pid=10"],
            "select detail from trace"
        ),
        ["sort+0x2 (demo)"]
    );
    for sql in [
        "explain select * from trace order by time limit 3",
        "explain select comm from samples where tid = 10 order by time",
    ] {
        let plan = place.rows(sql).concat();
        assert!(
            plan.contains("time order") && !plan.contains("SortExec"),
            "{plan}"
        );
    }
}

#[test]
fn a_sample_inside_execve_has_the_old_programs_user_frames() {
    let mut writer = with_demo(&[event("cycles", field::CALLCHAIN)]);
    writer.exec(5, APP, "new");
    writer.sample(Sample {
        chain: &[KERNEL, KERNEL_START, USER, demo::SORT],
        ..sample(6, APP, KERNEL_START)
    });
    writer.sample(Sample {
        chain: &[USER, demo::SORT],
        ..sample(7, APP, demo::SORT)
    });
    Place::with(&writer).gives(
        "select fold(stack) from samples",
        &["sort;[kernel.kallsyms]", "[unknown]"],
    );
}
