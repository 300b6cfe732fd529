//! Tracepoints as tables, and the slices and spans that are made of them.

use crate::support::*;

#[test]
fn fields_are_typed_from_the_format() {
    let fields = [
        ("short Delta", 2),
        ("u16 flags", 2),
        ("__data_loc char[] path", 4),
        ("__rel_loc char[] tag", 4),
        ("int time", 4),
        ("void * where_to", 8),
        ("u32 counts[2]", 8),
        ("char label[8]", 8),
    ];
    let print = r#""%s", __print_flags(REC->flags, "|", { 1, "READ" }, { (1 << 1), "SYNC" })"#;
    for is_big_endian in [false, true] {
        let mut writer = Writer::in_byte_order(&[], is_big_endian);
        let event = writer.tracepoint("disk:Open", &fields, print);
        writer.tracepoint("disk:quiet", &fields[..1], "\"\"");
        writer.comm(0, APP, "app");
        let payload = writer
            .bytes()
            .int(-5i64 as u64, 2)
            .int(3, 2)
            .halves(&[5 << 16 | 48, 3 << 16 | 36, 9])
            .words(&[u64::MAX])
            .halves(&[1, -1]);
        writer.hit(event, 7, APP, payload.name("abc").name("/etc").name("hi"));
        let place = Place::new();
        for bytes in [writer.file(), writer.pipe()] {
            place.put("perf.data", bytes);
            let sql = "select time, common_tid, common_comm, delta, path, tag, field_time, where_to, counts, label from disk.open";
            place.gives(
                sql,
                &["7,10,app,-5,/etc,hi,9,18446744073709551615,\"[1,4294967295]\",abc"],
            );
        }
        assert!(
            place.rows("select detail from trace(event => 'disk:open')")[0]
                .contains("Delta=-5 flags=READ|SYNC path=/etc")
        );
        place.gives(
            "select s.event from disk.open join samples s using (sample_id)",
            &["disk:Open"],
        );
        place.gives("select count(*) from disk.quiet", &["0"]);
        place
            .run(&["-c", "select * from sched.sched_switch"])
            .fails(1, "perf record -e sched:sched_switch");
    }
}

#[test]
fn a_short_payload_gives_null_and_one_warning() {
    let mut writer = Writer::new(&[]);
    let event = writer.tracepoint("a:b", &[("int first", 4), ("long second", 8)], "\"\"");
    (1..3).for_each(|time| writer.hit(event, time, APP, writer.bytes().halves(&[4])));
    let outcome =
        Place::with(&writer).run(&["--format", "csv", "-c", "select first, second from a.b"]);
    assert_eq!(outcome.err.matches("a:b").count(), 1, "{}", outcome.err);
    assert_eq!(outcome.rows(), ["4,", "4,"]);
}

#[test]
fn slices_know_only_what_was_seen() {
    let mut writer = Writer::new(&[]);
    let (switch, waking) = (add_sched_switch(&mut writer), add_sched_waking(&mut writer));
    let step = |writer: &mut Writer, time, from, state, to| {
        writer.hit(
            switch,
            time,
            (from, from),
            switch_payload(writer, from, state, to),
        )
    };
    step(&mut writer, 100, 1, 2, 2);
    writer.hit(
        waking,
        130,
        (2, 2),
        writer.bytes().name("the first").halves(&[1, 120, 0]),
    );
    step(&mut writer, 150, 2, 0, 1);
    step(&mut writer, 190, 1, 1, 2);
    writer.lost(200, 3);
    step(&mut writer, 260, 2, 1, 1);
    let place = Place::with(&writer);
    let sql =
        "select tid, start_time, duration, delay, wait, end_state, waker_tid from sched_slices";
    place.gives(
        sql,
        &[
            "1,,,,,D,",
            "2,100,50,,,R,",
            "1,150,40,20,50,S,2",
            "2,190,,40,40,,",
            "2,,,,,S,",
            "1,260,,,,,",
        ],
    );
    place.gives(
        "select tid, runtime, switches, max_delay from sched_latency",
        &["2,50,1,40", "1,40,1,20"],
    );
    place.gives("select waker_tid, tid, wakeups from wakeups", &["2,1,1"]);
    place.gives("select blocked from off_cpu", &["30"]);
    place.gives(
        "select cpu, busy, busy_percent from cpu_usage",
        &["0,90,100.0"],
    );
}

#[test]
fn switch_records_alone_give_slices() {
    const OUT: u16 = 1 << 13;
    const PREEMPTED: u16 = 1 << 14;
    let mut writer = plain(0);
    [(10, 0), (30, OUT | PREEMPTED), (35, 0), (50, OUT), (90, 0)]
        .into_iter()
        .for_each(|(time, misc)| writer.timed(14, misc, time, APP, writer.bytes()));
    let place = Place::with(&writer);
    place.gives(
        "select comm, start_time, duration, delay, end_state from sched_slices",
        &["app,10,20,,R", "app,35,15,5,blocked", "app,90,,,"],
    );
    place.gives(
        "select is_out, preempted from switches limit 2",
        &["false,", "true,true"],
    );
    place.run(&["-q", "chrome_trace", "-o", "trace.json"]).ok();
    let entries: Vec<serde_json::Value> = serde_json::from_str(&place.text("trace.json")).unwrap();
    let stretches: Vec<_> = entries
        .iter()
        .filter(|entry| entry["ph"] == "X")
        .map(|entry| (entry["ts"].as_f64(), entry["dur"].as_f64()))
        .collect();
    assert_eq!(
        stretches,
        [(Some(0.01), Some(0.02)), (Some(0.035), Some(0.015))]
    );
}

#[test]
fn an_arrival_without_a_cpu_takes_that_of_its_departure() {
    let mut writer = plain(0);
    let switch = add_sched_switch(&mut writer);
    let leave = |writer: &mut Writer, time, from, to| {
        writer.cpu = 1;
        writer.hit(
            switch,
            time,
            (10, from),
            switch_payload(writer, from, 1, to),
        );
    };
    let arrive = |writer: &mut Writer, time, tid| {
        writer.cpu = u32::MAX;
        writer.timed(14, 0, time, (10, tid), writer.bytes());
    };
    // Task 99 is not recorded, so only the record tells when it makes way.
    leave(&mut writer, 100, 10, 99);
    arrive(&mut writer, 150, 10);
    leave(&mut writer, 190, 10, 11);
    arrive(&mut writer, 192, 11);
    leave(&mut writer, 260, 11, 99);
    Place::with(&writer).gives(
        "select tid, cpu, start_time, duration from sched_slices",
        &["10,1,,", "10,1,150,40", "11,1,190,70"],
    );
}

#[test]
fn spans_pair_entries_with_exits() {
    let mut writer = Writer::new(&[]);
    let (enter, exit) = add_raw_syscalls(&mut writer);
    let (child, thread) = ((20, 20), (10, 11));
    let steps: [(u64, Task, i64, Option<i64>); 11] = [
        (1, APP, 0, Some(5)),
        (10, APP, 3, None),
        (14, APP, 3, Some(-9)),
        (20, APP, 57, None),
        (23, child, 57, Some(0)),
        (25, APP, 57, Some(20)),
        (30, child, 15, None),
        (31, child, -1, Some(-4)),
        (35, child, 231, None),
        (40, thread, 59, None),
        (48, APP, 59, Some(0)),
    ];
    for (time, task, number, result) in steps {
        match result {
            Some(result) => writer.hit(
                exit,
                time,
                task,
                writer.bytes().words(&[number as u64, result as u64]),
            ),
            None => writer.hit(
                enter,
                time,
                task,
                writer.bytes().words(&[number as u64, 7, 0, 0, 0, 0, 0]),
            ),
        }
    }
    let place = Place::with(&writer);
    let expected = [
        "read,,,5,,",
        "close,10,4,-9,EBADF,7",
        "fork,20,5,20,,7",
        "rt_sigreturn,30,1,,,7",
        "execve,40,8,0,,7",
        "exit_group,35,,,,7",
    ];
    place.gives(
        "select name, start_time, duration, result, error, args[1] from syscall_spans",
        &expected,
    );
    place.gives(
        "select calls, errors, total_time, p50, max_time from syscall_summary where name = 'close'",
        &["1,1,4,4,4"],
    );
    place.gives(
        "select low, high, count from histogram",
        &["1,2,1", "4,8,2", "8,16,1"],
    );
    writer.set_arch("aarch64");
    Place::with(&writer).gives("select syscall_name(57), errno_name(-2)", &["close,ENOENT"]);
}

#[test]
fn off_cpu_samples_take_their_fields_from_the_payload() {
    let mut writer = with_demo(&[event("offcpu-time", field::RAW | field::CALLCHAIN)]);
    let raw = writer
        .bytes()
        .halves(&[10, 10])
        .words(&[700, 3, USER, demo::SORT, demo::RUN + 9, 1])
        .all;
    [50, 0xffff_ffff_0000_0000].into_iter().for_each(|time| {
        writer.sample(Sample {
            raw: &raw,
            ..sample(time, (99, 99), KERNEL_START)
        })
    });
    let place = Place::with(&writer);
    place.gives(
        "select time, tid, period, symbol from samples",
        &["50,10,700,sort", ",10,700,sort"],
    );
    place.gives("select stack, blocked from off_cpu", &["app;run;sort,1400"]);
}

#[test]
fn an_int_argument_in_a_whole_register_keeps_its_sign() {
    let mut writer = Writer::new(&[]);
    let event = writer.tracepoint(
        "syscalls:sys_enter_openat",
        &[("int dfd", 8), ("int offset", 4)],
        "\"\"",
    );
    writer.hit(
        event,
        1,
        APP,
        writer.bytes().words(&[0xffff_ff9c]).halves(&[3]),
    );
    Place::with(&writer).gives(
        "select dfd, field_offset from syscalls.sys_enter_openat",
        &["-100,3"],
    );
}

#[test]
fn a_slice_needs_no_task_record_under_its_kernel_tid() {
    let mut writer = plain(0);
    let switch = add_sched_switch(&mut writer);
    // The sample has the tid of the thread's own pid namespace.
    [(10, (0, 0), 0, 4010), (25, APP, 4010, 0)]
        .into_iter()
        .for_each(|(time, task, from, to)| {
            writer.hit(switch, time, task, switch_payload(&writer, from, 1, to))
        });
    Place::with(&writer).gives(
        "select comm, duration from sched_slices where tid = 4010",
        &["app,15"],
    );
}

#[test]
fn nothing_is_paired_across_a_loss_that_is_stamped_late() {
    let mut writer = Writer::new(&[]);
    let (enter, exit) = add_raw_syscalls(&mut writer);
    let request = [
        ("dev_t dev", 4),
        ("unsigned int nr_sector", 4),
        ("sector_t sector", 8),
        ("char rwbs[8]", 8),
    ];
    let block = ["issue", "complete"]
        .map(|step| writer.tracepoint(&format!("block:block_rq_{step}"), &request, "\"\""));
    let irq = ["entry", "exit"]
        .map(|step| writer.tracepoint(&format!("irq:softirq_{step}"), &[("int vec", 4)], "\"\""));
    let step = |writer: &mut Writer, time, side: usize| {
        writer.hit(
            [enter, exit][side],
            time,
            APP,
            writer.bytes().words(&[0; 7]),
        );
        writer.hit(
            block[side],
            time,
            APP,
            writer.bytes().halves(&[1, 8]).words(&[64]).name("R"),
        );
        writer.hit(irq[side], time, APP, writer.bytes().halves(&[1]));
    };
    [(10, 0), (15, 1), (20, 0)]
        .into_iter()
        .for_each(|(time, side)| step(&mut writer, time, side));
    writer.lost(902, 30);
    [(900, 1), (910, 0), (917, 1)]
        .into_iter()
        .for_each(|(time, side)| step(&mut writer, time, side));
    let place = Place::with(&writer);
    place.gives("select time, resumed from lost", &["902,900"]);
    for table in ["syscall_spans", "block_requests"] {
        place.gives(
            &format!("select start_time, duration from {table} order by 1"),
            &["10,5", "20,", "910,7"],
        );
    }
    place.gives(
        "select name, count, total_time from irq_time",
        &["TIMER,3,12"],
    );
}

#[test]
fn a_wait_that_lasts_to_the_end_counts_where_its_end_would_have_been_seen() {
    const ASLEEP: u64 = 1;
    let hang = |change: &dyn Fn(&mut Writer)| {
        let mut writer = plain(0);
        let switch = add_sched_switch(&mut writer);
        writer.hit(switch, 100, APP, switch_payload(&writer, 10, ASLEEP, 7));
        change(&mut writer);
        writer.sample(sample(900, (20, 20), 1));
        Place::with(&writer).rows("select stack, blocked, unfinished from off_cpu")
    };
    let arrival = |writer: &mut Writer| writer.timed(14, 0, 50, APP, writer.bytes());
    assert_eq!(hang(&arrival), ["app,800,1"]);
    let idle = |writer: &mut Writer| writer.hit(1, 50, (0, 0), switch_payload(writer, 0, 0, 10));
    assert_eq!(hang(&idle), ["app,800,1"]);
    let woken = |writer: &mut Writer| {
        let waking = add_sched_waking(writer);
        writer.hit(
            waking,
            400,
            (20, 20),
            writer.bytes().name("the sleeper").halves(&[10, 120, 0]),
        );
    };
    assert_eq!(
        hang(&|writer| _ = (arrival(writer), woken(writer))),
        ["app,300,0"]
    );

    // Its return was not recorded, was lost, or may have been on another CPU; or it has exited.
    let one_cpu = |writer: &mut Writer| writer.record(74, 0, writer.bytes().int(2, 2).int(0, 6));
    assert!(hang(&|_| {}).is_empty());
    assert!(hang(&|writer| _ = (arrival(writer), writer.lost(500, 3))).is_empty());
    assert!(hang(&|writer| _ = (idle(writer), one_cpu(writer))).is_empty());
    assert!(hang(&|writer| _ = (arrival(writer), writer.exit(90, APP, 1))).is_empty());
}

#[test]
fn enums_and_flags_are_read_and_compared_by_name() {
    let mut writer = with_demo(&[]);
    let switch = add_sched_switch(&mut writer);
    let print = r#""%s %s", __print_symbolic(REC->kind, { 0, "READ" }, { 1, "WRITE" }), __print_flags(REC->flags, "|", { 1, "SYNC" }, { 2, "META" })"#;
    let request = writer.tracepoint("disk:request", &[("int kind", 4), ("int flags", 4)], print);
    for (time, [kind, flags]) in (1000..).zip([[0, 1], [1, 3], [7, 2]]) {
        writer.hit(request, time, APP, writer.bytes().halves(&[kind, flags]));
        writer.hit(
            switch,
            time,
            APP,
            switch_payload(&writer, 10, time - 1000, 11),
        );
    }
    let place = Place::with(&writer);
    place.run(&["--archive", "kept"]).ok();
    for input in ["perf.data", "kept"] {
        let rows = |sql| place.rows_of(&[input], sql);
        assert_eq!(
            rows("select kind_name, flags_name from disk.request"),
            ["READ,SYNC", "WRITE,SYNC|META", ",META"]
        );
        assert_eq!(
            rows(
                "select flags from disk.request r where r.kind in ('WRITE') and flags like '%META%'"
            ),
            ["3"]
        );
        assert_eq!(
            rows("select time, prev_state from sched.sched_switch where prev_state = 'D'"),
            ["1002,2"]
        );
        assert_eq!(
            rows("select prev_state_name from sched.sched_switch where prev_state = '0'"),
            ["R"]
        );
        for sql in [
            "with s as (select prev_state as p from sched.sched_switch) select count(*) from s where p = 'D'",
            "select count(*) from sched.sched_switch group by prev_state having prev_state in ('D')",
            "select count_if(p = 'R') from (select lag(prev_state) over (order by time) p from sched.sched_switch)",
            "select count_if(prev_state glob 'S*') from sched.sched_switch",
            "select count(*) - 1 from disk.request where kind <> 'READ'",
        ] {
            assert_eq!(rows(sql), ["1"], "{sql}");
        }
    }
    let changed =
        "from (select * replace (2 as prev_state) from sched.sched_switch) where prev_state = 'D'";
    place.run(&["-c", changed]).fails(1, "'D'");
    place
        .run(&["-c", "from sched.sched_switch where prev_state = 'RUNNING'"])
        .fails(1, "prev_state has no value 'RUNNING'");
    place
        .run(&["-c", "from disk.request where kind = 'write'"])
        .fails(1, "kind has no value 'write'; it has READ, WRITE");
}

#[test]
fn names_are_compared_only_where_all_recordings_agree_on_them() {
    let with = |table: &str| {
        let mut writer = with_demo(&[]);
        let print = format!(r#""%s", __print_flags(REC->flags, "|", {table})"#);
        let open = writer.tracepoint("file:open", &[("int flags", 4), ("int mode", 4)], &print);
        for (time, flags) in (1000..).zip([0, 1, 64]) {
            writer.hit(open, time, APP, writer.bytes().halves(&[flags, 0]));
        }
        Place::with(&writer)
    };
    let place = with(r#"{ 1, "O_WRONLY" }, { 64, "O_CREAT" }"#);
    place.gives(
        "select flags_name from file.open",
        &["O_RDONLY", "O_WRONLY", "O_RDONLY|O_CREAT"],
    );
    let other = with(r#"{ 64, "O_WRONLY" }"#);
    let other = other.path("perf.data");
    let sql = "from file.open where flags = 'O_WRONLY'";
    place
        .run(&["perf.data", other.to_str().unwrap(), "-c", sql])
        .fails(1, "compare flags_name");
}

#[test]
fn a_call_or_a_delay_has_no_length_while_another_cpus_buffer_is_full() {
    let mut writer = Writer::new(&[]);
    let (switch, waking) = (add_sched_switch(&mut writer), add_sched_waking(&mut writer));
    let (enter, exit) = add_raw_syscalls(&mut writer);
    writer.comm(0, APP, "app");
    writer.cpu = 1;
    writer.hit(exit, 250, (20, 20), writer.bytes().words(&[0, 0]));
    writer.cpu = 0;
    for start in [100, 400] {
        writer.hit(enter, start, APP, writer.bytes().words(&[0; 7]));
        writer.hit(switch, start + 10, APP, switch_payload(&writer, 10, 1, 0));
        writer.hit(
            waking,
            start + 20,
            (0, 0),
            writer.bytes().name("other thread").halves(&[10, 120, 0]),
        );
        writer.hit(
            switch,
            start + 50,
            (0, 0),
            switch_payload(&writer, 0, 0, 10),
        );
        writer.hit(exit, start + 60, APP, writer.bytes().words(&[0, 0]));
    }
    writer.cpu = 1;
    writer.lost(900, 2);
    let place = Place::with(&writer);
    place.gives(
        "select duration from syscall_spans where tid = 10 order by start_time",
        &["60", ""],
    );
    place.gives(
        "select start_time, delay from sched_slices where tid = 10 and start_time > 0 order by 1",
        &["150,30", "450,"],
    );
}
