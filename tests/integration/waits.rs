//! Where wall-clock time went: threads' states, their wakers, locks and parallelism.

use crate::support::*;

const CLIENT: Task = APP;
const SERVER: Task = (10, 11);

const PERF_RECORD_SWITCH: u32 = 14;
const ARRIVES: u16 = 0;
const SLEEPS: u16 = 1 << 13;
const IS_PREEMPTED: u16 = SLEEPS | 1 << 14;

fn switch(writer: &mut Writer, time: u64, task: Task, misc: u16) {
    writer.timed(PERF_RECORD_SWITCH, misc, time, task, writer.bytes());
}

fn tick(writer: &mut Writer, time: u64, task: Task, ip: u64) {
    writer.sample(Sample {
        period: 10,
        ..sample(time, task, ip)
    });
}

/// The client sleeps from 200 until the server, which runs, sleeps and runs again, wakes it at 700.
fn request() -> Writer {
    let mut writer = with_demo(&[event("cpu-clock", 0)]);
    let waking = add_sched_waking(&mut writer);
    writer.comm(0, SERVER, "server");
    switch(&mut writer, 100, CLIENT, ARRIVES);
    tick(&mut writer, 120, CLIENT, demo::SORT);
    switch(&mut writer, 150, SERVER, ARRIVES);
    tick(&mut writer, 170, CLIENT, demo::SEARCH);
    switch(&mut writer, 200, CLIENT, SLEEPS);
    tick(&mut writer, 250, SERVER, demo::PARTITION);
    switch(&mut writer, 300, SERVER, SLEEPS);
    switch(&mut writer, 600, SERVER, ARRIVES);
    let woken = writer.bytes().name("the client").halves(&[10, 120, 0]);
    writer.hit(waking, 700, SERVER, woken);
    switch(&mut writer, 720, SERVER, IS_PREEMPTED);
    switch(&mut writer, 740, CLIENT, ARRIVES);
    writer.exit(800, CLIENT, 1);
    writer
}

#[test]
fn a_threads_states_leave_no_gap() {
    let place = Place::with(&request());
    place.gives(
        "select tid, state, start_time, duration, waker_tid from thread_states order by tid, start_time",
        &[
            "10,running,100,100,",
            "10,blocked,200,500,11",
            "10,runnable,700,40,",
            "10,running,740,60,",
            "11,running,150,150,",
            "11,blocked,300,300,",
            "11,running,600,120,",
            "11,runnable,720,80,",
        ],
    );
    place.gives(
        "select state, period, stack from wall_clock(tid => 10)",
        &[
            "blocked,500,",
            "running,80,search",
            "running,80,sort",
            "runnable,40,",
        ],
    );
    place.gives(
        "select s.tid from sched_slices join samples s on s.sample_id = waker_sample_id",
        &["11"],
    );
}

#[test]
fn a_run_is_divided_between_a_threads_names() {
    let mut writer = plain(0);
    switch(&mut writer, 100, APP, ARRIVES);
    writer.exec(110, APP, "awk");
    writer.comm(140, APP, "worker");
    switch(&mut writer, 200, APP, SLEEPS);
    Place::with(&writer).gives(
        "select comm, duration from thread_states order by start_time",
        &["app,10", "awk,30", "worker,60"],
    );
}

#[test]
fn a_state_is_unknown_where_records_were_lost() {
    let mut writer = plain(0);
    switch(&mut writer, 100, APP, ARRIVES);
    switch(&mut writer, 200, APP, SLEEPS);
    writer.lost(400, 2);
    switch(&mut writer, 500, APP, ARRIVES);
    switch(&mut writer, 550, APP, SLEEPS);
    let place = Place::with(&writer);
    place.gives(
        "select state, period from wall_clock",
        &[",300", "running,150"],
    );
    place.gives(
        "select threads, duration from parallelism",
        &["1,150", ",300"],
    );
}

#[test]
fn a_thread_may_run_unseen_on_a_cpu_whose_buffer_is_full() {
    let mut writer = plain(0);
    writer.cpu = 1;
    switch(&mut writer, 250, SERVER, ARRIVES);
    writer.cpu = 0;
    switch(&mut writer, 100, APP, ARRIVES);
    switch(&mut writer, 200, APP, SLEEPS);
    switch(&mut writer, 500, APP, ARRIVES);
    writer.exit(550, APP, 1);
    writer.cpu = 1;
    writer.lost(900, 2);
    Place::with(&writer).gives(
        "select state, duration from thread_states where tid = 10 order by start_time",
        &["running,100", "blocked,50", ",250", "running,50"],
    );
}

#[test]
fn a_thread_that_calls_exec_goes_on_as_the_main_one() {
    let mut writer = plain(0);
    switch(&mut writer, 100, SERVER, ARRIVES);
    switch(&mut writer, 110, APP, ARRIVES);
    writer.exit(120, APP, 1);
    writer.exec(130, APP, "awk");
    switch(&mut writer, 200, APP, SLEEPS);
    switch(&mut writer, 900, APP, ARRIVES);
    Place::with(&writer).gives(
        "select tid, state, duration from thread_states order by start_time",
        &[
            "11,running,30",
            "10,running,10",
            "10,running,70",
            "10,blocked,700",
        ],
    );
}

#[test]
fn both_kinds_of_core_share_out_running_time() {
    let mut writer = with_demo(&[event("cpu_core/cycles/", 0), event("cpu_atom/cycles/", 0)]);
    switch(&mut writer, 100, APP, ARRIVES);
    tick(&mut writer, 110, APP, demo::SORT);
    writer.sample(Sample {
        event: 1,
        period: 30,
        ..sample(120, APP, demo::SEARCH)
    });
    switch(&mut writer, 200, APP, SLEEPS);
    Place::with(&writer).gives(
        "select stack, period from wall_clock",
        &["search,75", "sort,25"],
    );
}

#[test]
fn the_critical_path_follows_wakeups_back() {
    Place::with(&request()).gives(
        "select comm, state, duration, depth from critical_path(tid => 10)",
        &[
            "server,blocked,300,1",
            "server,running,200,1",
            "app,running,160,0",
            "app,runnable,40,0",
        ],
    );
}

#[test]
fn latency_divides_by_the_threads_that_ran() {
    let place = Place::with(&request());
    place.gives(
        "select threads, duration from parallelism",
        &["0,320", "1,330", "2,50"],
    );
    place.gives(
        "select symbol, parallelism, latency_percent from latency where event = 'cpu-clock'",
        &["partition,1.0,40.0", "sort,1.0,40.0", "search,2.0,20.0"],
    );
}

#[test]
fn each_state_has_its_own_flames() {
    let place = Place::with(&request());
    place.run(&["-q", "wall_clock", "-o", "wall.svg"]).ok();
    let picture = place.text("wall.svg");
    let hue = |name: &str| {
        let (_, frame) = picture.split_once(&format!("<title>{name}")).unwrap();
        let (_, colour) = frame.split_once("hsl(").unwrap();
        colour.split(' ').next().unwrap().parse::<u32>().unwrap()
    };
    let (reds, greens, blues) = (0..60, 90..150, 180..240);
    assert!(reds.contains(&hue("running")) && reds.contains(&hue("sort")));
    assert!(greens.contains(&hue("runnable")) && blues.contains(&hue("blocked")));
}

/// Calls of `futex`.
struct Futexes {
    writer: Writer,
    events: (usize, usize),
}

impl Futexes {
    const WAIT: u64 = 128;
    const WAKE: u64 = 129;
    const HELD: u64 = 2;

    fn new() -> Self {
        let mut writer = plain(0);
        let events = add_raw_syscalls(&mut writer);
        Self { writer, events }
    }

    fn enter(&mut self, time: u64, task: Task, [address, operation, value]: [u64; 3]) {
        let arguments = [202, address, operation, value, 0, 0, 0];
        let payload = self.writer.bytes().words(&arguments);
        self.writer.hit(self.events.0, time, task, payload);
    }

    fn leave(&mut self, time: u64, task: Task, result: i64) {
        let payload = self.writer.bytes().words(&[202, result as u64]);
        self.writer.hit(self.events.1, time, task, payload);
    }
}

#[test]
fn idle_futexes_do_not_drown_contention() {
    let mut calls = Futexes::new();
    let idler = (10, 12);
    calls.enter(10, idler, [0x9000, Futexes::WAIT, 0]);
    calls.enter(100, CLIENT, [0x8000, Futexes::WAIT, Futexes::HELD]);
    calls.enter(150, SERVER, [0x8000, Futexes::WAKE, 1]);
    calls.leave(155, SERVER, 1);
    calls.leave(160, CLIENT, 0);
    calls.enter(200, CLIENT, [0x8000, Futexes::WAIT, Futexes::HELD]);
    calls.leave(201, CLIENT, -11);
    calls.enter(300, SERVER, [0x8000, Futexes::WAIT, Futexes::HELD]);
    calls.leave(5010, idler, -110);
    let place = Place::with(&calls.writer);
    place.gives(
        "select tid, duration, error, waker_tid from lock_waits order by start_time",
        &["12,5000,ETIMEDOUT,", "10,60,,11", "10,1,EAGAIN,", "11,,,"],
    );
    place.gives(
        "select hex(lock_address), waits, total_wait, unfinished from locks",
        &["0x8000,2,60,1"],
    );
    place.gives(
        "select total_wait from locks(idle => true)",
        &["5000", "60"],
    );
}

#[test]
fn a_locks_memory_may_serve_a_semaphore_later() {
    let mut calls = Futexes::new();
    let (reused, counter) = (0x8000, 0x9000);
    let waits = [
        (reused, Futexes::HELD),
        (reused, 0),
        (counter, 1),
        (counter, 2),
    ];
    for (number, (address, value)) in (1..).zip(waits) {
        calls.enter(100 * number, CLIENT, [address, Futexes::WAIT, value]);
        calls.leave(101 * number, CLIENT, 0);
    }
    Place::with(&calls.writer).gives(
        "select hex(lock_address), total_wait from locks",
        &["0x8000,1"],
    );
}

#[test]
fn one_address_in_two_processes_is_two_locks_unless_shared() {
    let mut calls = Futexes::new();
    let other = (20, 20);
    for (pid, start) in [(10, 0x10_0000), (20, 0x20_0000)] {
        let shared = Mapping {
            is_shared: true,
            inode: inode(7),
            ..mapping(start, 0x1000, "/dev/shm/queue")
        };
        calls.writer.mmap(1, pid, shared);
    }
    let waits = [
        (CLIENT, 0x8000, 1),
        (other, 0x8000, 2),
        (CLIENT, 0x10_0040, 4),
        (other, 0x20_0040, 8),
    ];
    for (task, address, duration) in waits {
        let start = 100 * duration;
        calls.enter(start, task, [address, Futexes::WAIT, Futexes::HELD]);
        calls.leave(start + duration, task, 0);
    }
    Place::with(&calls.writer).gives(
        "select pid, total_wait from locks",
        &[",12", "20,2", "10,1"],
    );
}

#[test]
fn a_wait_across_a_loss_has_no_length() {
    let mut calls = Futexes::new();
    calls.enter(100, CLIENT, [0x8000, Futexes::WAIT, Futexes::HELD]);
    calls.writer.lost(200, 5);
    calls.leave(300, CLIENT, 0);
    Place::with(&calls.writer).gives("select start_time, duration from lock_waits", &["100,"]);
}

#[test]
fn the_kernels_waits_nest() {
    let mut writer = plain(0);
    let lock = ("void * lock_addr", 8);
    let begin = writer.tracepoint("lock:contention_begin", &[lock, ("u32 flags", 4)], "\"\"");
    let end = writer.tracepoint("lock:contention_end", &[lock, ("int ret", 4)], "\"\"");
    let waking = add_sched_waking(&mut writer);
    writer.hit(
        waking,
        22,
        SERVER,
        writer.bytes().name("the client").halves(&[10, 120, 0]),
    );
    let (spin, mutex) = (1, 32);
    let steps = [
        (10, begin, 0x100, mutex | spin),
        (20, begin, 0x108, spin),
        (23, end, 0x108, 0),
        (30, begin, 0x100, mutex),
        (90, end, 0x100, 0),
    ];
    for (time, event, address, flags) in steps {
        let payload = writer.bytes().words(&[address]).halves(&[flags]);
        writer.hit(event, time, APP, payload);
    }
    Place::with(&writer).gives(
        "select kind, duration, waker_tid from lock_waits order by start_time",
        &["mutex,80,11", "spinlock,3,"],
    );
}
