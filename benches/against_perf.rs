//! Times whole processes beside perf's, on recordings that it makes itself.
//!
//! `PERF_SQL_PERF=/path/to/perf cargo bench [-- WORD...]` runs the jobs whose names hold one of the words.
//! It needs `cc`, the right to record tracepoints, and 6 GB in the target folder, where the recordings stay.

#[path = "../tests/integration/support/writer.rs"]
mod writer;

use std::{
    env, fs,
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

const RUNS: usize = 21;
/// A slow job is run fewer times, but at least three.
const SECONDS_PER_JOB: f64 = 25.0;

const REPORT: &str = "$PERF report --stdio --no-children -g none --no-inline";
const INLINED: &str = "$PERF script --inline -F period,ip,sym -i $FILE";
const TREE: &str = "cc -O1 -g -fno-omit-frame-pointer -pthread -o tree $SOURCE/tests/programs/tree.c";

/// Each recording, and the command that makes it as `new`.
fn recipe(name: &str) -> String {
    // Machines differ and the kernel may throttle, so the size and not the time ends these.
    let up_to = |kilobytes, options, program| {
        format!(
            "($PERF record -q -e cpu-clock {options} --max-size {kilobytes}K -o new {program}; test -s new)"
        )
    };
    // A sample takes about 114 bytes, and with a stack dump 8,420.
    let sampled =
        |kilobytes| format!("{TREE} && {}", up_to(kilobytes, "-m 1024 -g -c 20000", "./tree 9999999"));
    let dumped = |build, program| {
        format!("{build} && {}", up_to(325_000, "-m 2048 --call-graph dwarf -c 100000", program))
    };
    match name {
        "tiny.data" => format!("{TREE} && $PERF record -q -e cpu-clock -o new ./tree 10"),
        "200k.data" => sampled(22_000),
        "2m.data" => sampled(223_000),
        "20m.data" => sampled(2_230_000),
        "dwarf.data" => dumped("cc -O2 -g -pthread -o work $SOURCE/tests/programs/work.c", "./work 9999"),
        "dwarf-rust.data" => dumped("rustc -O -g -o inlined $SOURCE/tests/programs/work.rs", "sh -c 'while ./inlined; do :; done'"),
        "calls.data" => "cc -O2 -o calls $SOURCE/tests/programs/calls.c && $PERF record -q -m 65536 -e 'raw_syscalls:*' -o new ./calls 2000000".into(),
        "cargo.data" => "$PERF record -q -g -e cpu-clock -F 4000 -o new \
            cargo build -q --offline --release --manifest-path $SOURCE/Cargo.toml --target-dir scratch -p serde_json -p zstd && rm -r scratch"
            .into(),
        "fleet" => format!("{TREE} && mkdir new && for n in $(seq 200); do $PERF record -q -g -e cpu-clock -c 20000 -o new/$n.data ./tree 100; done"),
        other => panic!("no recipe for {other}"),
    }
}

/// The name, the recording, our arguments, and perf's command for the same answer.
fn jobs() -> Vec<(&'static str, &'static str, &'static str, Option<String>)> {
    let grouped = "-c 'select dso, symbol, sum(period) from samples group by 1, 2 order by 3 desc'";
    let csv =
        "--format csv -c 'select comm, tid, time, period, event, ip, symbol, dso from samples order by time'";
    let sorted = "--memory-limit 256M --format csv -c 'select count(*), max(place) from (select row_number() over (order by total, moment) as place \
        from (select time / 2 as moment, sum(period) as total from samples group by 1))'";
    let perf = |command: &str| Some(command.replace("REPORT", REPORT));
    vec![
        ("`hotspots`", "2m.data", "-q hotspots", perf("REPORT -i $FILE")),
        ("group by dso and symbol", "2m.data", grouped, perf("REPORT --sort dso,sym -i $FILE")),
        ("`hotspots` of a `cargo build`", "cargo.data", "-q hotspots", perf("REPORT -i $FILE")),
        (
            "`inclusive`",
            "2m.data",
            "-q inclusive",
            perf("$PERF report --stdio --children -g none --no-inline -i $FILE"),
        ),
        ("`folded`, DWARF stacks of C", "dwarf.data", "-q folded", perf(INLINED)),
        ("`folded`, DWARF stacks of Rust", "dwarf-rust.data", "-q folded", perf(INLINED)),
        ("`c2c`", "memory.data", "-q c2c", perf("$PERF c2c report --stdio -i $FILE")),
        (
            "CSV in time order",
            "2m.data",
            csv,
            perf("$PERF script -G --ns -F comm,tid,time,period,event,ip,sym,dso -i $FILE"),
        ),
        ("`syscall_summary`", "calls.data", "-q syscall_summary", perf("$PERF trace -s -i $FILE")),
        (
            "`count(*)`",
            "tiny.data",
            "-c 'select count(*) from samples'",
            perf("$PERF report --stats -i $FILE"),
        ),
        (
            "`hotspots` of 200 recordings",
            "fleet",
            "-q hotspots",
            perf("for file in $FILE/*; do REPORT -i $file; done"),
        ),
        ("`hotspots` of their archive", "fleet.archive", "-q hotspots", None),
        ("opening alone", "2m.data", "-c 'select 1'", None),
        ("first 10 rows of `trace`", "2m.data", "-c 'select * from trace order by time limit 10'", None),
        ("`hotspots`, a tenth", "200k.data", "-q hotspots", None),
        ("`hotspots`, one thread", "2m.data", "-q hotspots --threads 1", None),
        ("`hotspots`, ten times", "20m.data", "-q hotspots", None),
        ("`hotspots`, ten times, one thread", "20m.data", "-q hotspots --threads 1", None),
        ("`trace` as CSV", "2m.data", "-q trace --format csv", None),
        ("`trace` as CSV, ten times", "20m.data", "-q trace --format csv", None),
        ("group and sort under `--memory-limit 256M`, ten times", "20m.data", sorted, None),
    ]
}

fn shell(script: &str, file: &str) -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", script])
        .env("FILE", file)
        .env("SOURCE", env!("CARGO_MANIFEST_DIR"))
        .env("OURS", env!("CARGO_BIN_EXE_perf-sql"));
    command.env("PERF", env::var("PERF_SQL_PERF").unwrap_or("perf".into())).stdin(Stdio::null());
    command
}

fn make(name: &str) {
    if Path::new(name).exists() {
        return;
    }
    eprintln!("making {name}");
    let script = match name {
        // Written by another process, whose memory then counts for no later child.
        "memory.data" => format!("'{}' --write-memory-samples", env::current_exe().unwrap().display()),
        "fleet.archive" => {
            make("fleet");
            "$OURS fleet --archive new 2>/dev/null".into()
        }
        _ => recipe(name),
    };
    assert!(
        shell(&format!("rm -rf new && {script} && mv new $FILE && sync"), name).status().unwrap().success(),
        "cannot make {name}"
    );
}

/// Seconds, and the most resident megabytes.
#[expect(clippy::zombie_processes, reason = "wait4 reaps the child")]
fn run_once(script: &str, file: &str) -> (f64, i64) {
    let started = Instant::now();
    let child = shell(script, file).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut status = 0;
    // SAFETY: rusage is plain numbers, for which zeros are valid, and wait4 gets pointers to two live values.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0, "{script} failed on {file}");
    (started.elapsed().as_secs_f64(), usage.ru_maxrss * 1024 / 1_000_000)
}

/// For each script the median time and the most memory, after a run that fills the page cache.
/// The scripts take turns, so that a slow spell of the machine meets them alike.
fn measure(scripts: &[String], file: &str) -> Vec<(f64, i64)> {
    let round = || scripts.iter().map(|script| run_once(script, file)).collect::<Vec<_>>();
    let count = ((SECONDS_PER_JOB / round().iter().map(|run| run.0).sum::<f64>()) as usize).clamp(3, RUNS);
    let rounds: Vec<_> = (0..count).map(|_| round()).collect();
    let summary = |script: usize| {
        let mut runs: Vec<_> = rounds.iter().map(|round| round[script]).collect();
        runs.sort_by(|a, b| a.0.total_cmp(&b.0));
        (runs[count / 2].0, runs.iter().map(|run| run.1).max().unwrap())
    };
    (0..scripts.len()).map(summary).collect()
}

fn printed(script: &str, file: &str) -> String {
    String::from_utf8_lossy(&shell(script, file).output().unwrap().stdout).trim().into()
}

fn main() {
    if env::args().any(|argument| argument == "--write-memory-samples") {
        return fs::write("new", writer::contention(2_000_000).file()).unwrap();
    }
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bench");
    fs::create_dir_all(&folder).and_then(|()| env::set_current_dir(&folder)).unwrap();
    let words: Vec<_> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let mut jobs = jobs();
    jobs.retain(|job| words.is_empty() || words.iter().any(|word| job.0.contains(word)));
    jobs.iter().for_each(|job| make(job.1));

    println!("{}, {} cores\n", printed("$PERF --version", ""), printed("nproc", ""));
    println!(
        "| job | samples | file MB | seconds | MB | perf seconds | perf MB | faster |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    );
    for (name, file, arguments, theirs) in jobs {
        let samples = printed("$OURS $FILE --format csv -c 'select count(*) from samples' | tail -n 1", file);
        let size = printed("du -sbL $FILE | cut -f 1", file).parse::<f64>().unwrap() / 1e6;
        let scripts: Vec<_> = [format!("$OURS $FILE {arguments}")].into_iter().chain(theirs).collect();
        let figures = measure(&scripts, file);
        let (seconds, memory) = figures[0];
        let theirs = figures.get(1).map_or("| |".into(), |(theirs, memory)| {
            format!("{theirs:.3} | {memory} | {:.1}x", theirs / seconds)
        });
        println!("| {name} | {samples} | {size:.1} | {seconds:.3} | {memory} | {theirs} |");
    }
}
