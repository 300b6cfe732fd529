//! The recordings, each made once and kept.

use std::{env, fs, path::Path};

use crate::{process::shell, spe, traces, writer};

/// Makes this program call [`write`].
pub const WRITE_FLAG: &str = "--write";
const WORK: &str = "cc -O2 -g -pthread -o work $SOURCE/tests/programs/work.c";
const TREE: &str =
    "cc -O1 -g -fno-omit-frame-pointer -pthread -o tree $SOURCE/tests/programs/tree.c";
const SLOW_SOURCE: &str = "printf '#include <regex>\\nbool f(const char *s) { return std::regex_match(s, std::regex(s)); }' >slow.cc";

/// Builds `new`, with so many records of a kind that cannot be recorded on every machine.
pub fn write(kind: &str, count: usize) {
    let writer = match kind {
        "memory" => writer::contention(count as u64),
        "spe" => spe::contention(count as u64, 1 << 16),
        "locks" => traces::kernel_locks(count),
        "kwork" => traces::kernel_work(count),
        _ => traces::guest(true, count),
    };
    fs::write("new", writer.file()).unwrap();
}

/// Each recording, and the command that makes it as `new`.
fn recipe(name: &str) -> String {
    // Machines differ and the kernel may throttle, so the size and not the time ends these.
    let up_to = |kilobytes, options, program| {
        format!(
            "($PERF record -q -e cpu-clock {options} --max-size {kilobytes}K -o new {program}; test -s new)"
        )
    };
    // A sample takes about 114 bytes, and with a stack dump 8,420.
    let sampled = |kilobytes| {
        format!(
            "{TREE} && {}",
            up_to(kilobytes, "-m 1024 -g -c 20000", "./tree 9999999")
        )
    };
    let dumped = |kilobytes, build, program| {
        format!(
            "{build} && {}",
            up_to(kilobytes, "-m 2048 --call-graph dwarf -c 100000", program)
        )
    };
    let calls = |count| {
        format!(
            "cc -O2 -o calls $SOURCE/tests/programs/calls.c && $PERF record -q -m 65536 -e 'raw_syscalls:*' -o new ./calls {count}"
        )
    };
    let switches = |count| {
        let events = "-e sched:sched_switch -e sched:sched_waking --switch-events";
        format!(
            "$PERF record -q -m 65536 -g {events} -o new $PERF bench sched pipe -l {count} >/dev/null"
        )
    };
    // By another process, whose memory then counts for no later child.
    let written = |kind: &str, count: usize| {
        format!(
            "'{}' {WRITE_FLAG} {kind} {count}",
            env::current_exe().unwrap().display()
        )
    };
    let allocated = |rounds| {
        format!(
            "cc -O0 -pthread -o waits $SOURCE/tests/programs/waits.c && $PERF record -q -m 65536 --sample-cpu \
             -e kmem:kmalloc -e kmem:kfree -e kmem:kmem_cache_alloc -e kmem:kmem_cache_free -o new ./waits remap {rounds}"
        )
    };
    let parallel = |kilobytes| {
        format!(
            "{TREE} && {}",
            up_to(kilobytes, "-m 1024 --latency -c 20000", "./tree 9999999")
        )
    };
    match name {
        "latency.data" => parallel(40_000),
        "latency-10x.data" => parallel(400_000),
        "kmem.data" => allocated(40_000),
        "kmem-10x.data" => allocated(400_000),
        "locks.data" | "kwork.data" | "kvm.data" => written(name.trim_end_matches(".data"), 1_000_000),
        "locks-10x.data" | "kwork-10x.data" | "kvm-10x.data" => written(name.trim_end_matches("-10x.data"), 10_000_000),
        "tiny.data" => format!("{TREE} && $PERF record -q -e cpu-clock -o new ./tree 10"),
        "200k.data" => sampled(22_000),
        "2m.data" => sampled(223_000),
        // Without a stack, 40.
        "flat.data" => format!("{TREE} && {}", up_to(78_200, "-m 1024 -c 20000", "./tree 9999999")),
        "20m.data" => sampled(2_230_000),
        "dwarf.data" => dumped(325_000, WORK, "./work 99999"),
        "dwarf-10x.data" => dumped(3_250_000, WORK, "./work 99999"),
        "dwarf-rust.data" => dumped(325_000, "rustc -O -g -o inlined $SOURCE/tests/programs/work.rs", "sh -c 'while ./inlined; do :; done'"),
        "dwarf-cpp.data" => dumped(325_000, SLOW_SOURCE, "sh -c 'while c++ -O2 -S -o slow.s slow.cc; do :; done'"),
        // The size of a compressed file says little, so these end by time.
        "z.data" => format!("{TREE} && $PERF record -q -z -e cpu-clock -m 1024 -g -c 20000 -o new ./tree 20000"),
        "dwarf-z.data" => format!("{WORK} && ($PERF record -q -z -e cpu-clock -m 2048 --call-graph dwarf -c 100000 -o new timeout 4 ./work 99999; test -s new)"),
        "calls.data" => calls(2_000_000),
        "calls-10x.data" => calls(20_000_000),
        "sched.data" => switches(100_000),
        "sched-10x.data" => switches(1_000_000),
        "spe.data" => written("spe", 1_000_000),
        "spe-10x.data" => written("spe", 10_000_000),
        "memory.data" => written("memory", 2_000_000),
        "memory-10x.data" => written("memory", 20_000_000),
        "fleet.archive" => {
            make("fleet");
            "$OURS fleet --archive new 2>/dev/null".into()
        }
        "cargo.data" => "$PERF record -q -g -e cpu-clock -F 4000 -o new \
            cargo build -q --offline --release --manifest-path $SOURCE/Cargo.toml --target-dir scratch -p serde_json -p zstd && rm -r scratch"
            .into(),
        "python.data" => "$PERF record -q -e cpu-clock:u -F 1000 -o new $PERF_SQL_PYTHON -m test -q test_json test_re test_decimal test_pickle >/dev/null".into(),
        "fleet" => format!("{TREE} && mkdir new && for n in $(seq 200); do $PERF record -q -g -e cpu-clock -c 20000 -o new/$n.data ./tree 100; done"),
        other => panic!("no recipe for {other}"),
    }
}

pub fn make(name: &str) {
    if Path::new(name).exists() {
        return;
    }
    eprintln!("making {name}");
    let script = recipe(name);
    assert!(
        shell(
            &format!("rm -rf new && {script} && mv new $FILE && sync"),
            name
        )
        .status()
        .unwrap()
        .success(),
        "cannot make {name}"
    );
}
