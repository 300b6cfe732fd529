//! Times whole processes beside perf's, on recordings that it makes itself, and looks for cliffs and races.
//!
//! `PERF_SQL_PERF=/path/to/perf cargo bench --all-features [-- WORD...]` runs the jobs whose names hold one of the words.
//! It needs `cc`, a CPython with debug information and with duckdb, Polars and our wheel as `PERF_SQL_PYTHON`,
//! the right to record tracepoints, and 16 GB in the target folder, where the recordings stay.

mod endurance;
mod process;
mod python;
mod recordings;
mod rivals;
#[path = "../../tests/integration/support/spe.rs"]
mod spe;
mod sweep;
#[path = "../../tests/integration/support/traces.rs"]
mod traces;
mod watching;
#[path = "../../tests/integration/support/writer.rs"]
mod writer;

use std::{env, fs, path::Path};

use self::{
    process::{printed, run_once},
    recordings::{WRITE_FLAG, make, write},
};

const RUNS: usize = 21;
/// A slow job is run fewer times, but at least three. One that takes over a minute is run once.
const SECONDS_PER_JOB: f64 = 25.0;

const REPORT: &str = "$PERF report --stdio --no-children -g none --no-inline";
const INLINED: &str = "$PERF script --inline -F period,ip,sym -i $FILE";
const TYPES: &str = "REPORT -s type,typeoff -i $FILE";
/// Without a symbol, perf starts with the hottest function and goes on to the others.
const ANNOTATE: &str = "$PERF annotate --stdio -n -i $FILE 2>/dev/null";
/// The name, the recording, our arguments, and perf's command for the same answer.
fn jobs() -> Vec<(&'static str, &'static str, &'static str, Option<String>)> {
    let grouped = "-c 'select dso, symbol, sum(period) from samples group by 1, 2 order by 3 desc'";
    let csv = "--format csv -c 'select comm, tid, time, period, event, ip, symbol, dso from samples order by time'";
    let sorted = "--memory-limit 256M --format csv -c 'select count(*), max(place) from (select row_number() over (order by total, moment) as place \
        from (select time / 2 as moment, sum(period) as total from samples group by 1))'";
    let listings = "-c 'select symbol, samples, dso_address, instruction, source_line, source from instructions left join \
        (select function_id, symbol_offset, count(*) as samples from samples group by 1, 2) using (function_id, symbol_offset) \
        order by symbol, dso_address'";
    let perf = |command: &str| Some(command.replace("REPORT", REPORT));
    vec![
        (
            "`hotspots`",
            "2m.data",
            "-q hotspots",
            perf("REPORT -i $FILE"),
        ),
        (
            "group by dso and symbol",
            "2m.data",
            grouped,
            perf("REPORT --sort dso,sym -i $FILE"),
        ),
        (
            "`hotspots` of a `cargo build`",
            "cargo.data",
            "-q hotspots",
            perf("REPORT -i $FILE"),
        ),
        (
            "`inclusive`",
            "2m.data",
            "-q inclusive",
            perf("$PERF report --stdio --children -g none --no-inline -i $FILE"),
        ),
        (
            "`folded`, DWARF stacks of C",
            "dwarf.data",
            "-q folded",
            perf(INLINED),
        ),
        (
            "`folded`, DWARF stacks of Rust",
            "dwarf-rust.data",
            "-q folded",
            perf(INLINED),
        ),
        (
            "`call_tree`, from 0.5%",
            "2m.data",
            "-q call_tree -p min_percent=0.5",
            perf(
                "$PERF report --stdio --no-children --no-inline -g graph,0.5,caller --sort comm -i $FILE",
            ),
        ),
        (
            "`c2c_summary`, `c2c` and `c2c_detail`",
            "memory.data",
            "-q c2c_summary -q c2c -q c2c_detail",
            perf("$PERF c2c report --stdio -i $FILE"),
        ),
        (
            "`c2c` of Arm SPE",
            "spe.data",
            "-q c2c",
            perf("$PERF c2c report --stdio -i $FILE"),
        ),
        ("`annotate`", "flat.data", "-q annotate", perf(ANNOTATE)),
        (
            "`annotate`, with the cost of calls",
            "2m.data",
            "-q annotate",
            perf(ANNOTATE),
        ),
        (
            "`annotate` of CPython, every sampled function",
            "python.data",
            listings,
            perf(ANNOTATE),
        ),
        (
            "`annotate` of CPython, one named function",
            "python.data",
            "-q annotate -p symbol=_PyEval_EvalFrameDefault",
            perf(&format!("{ANNOTATE} -s _PyEval_EvalFrameDefault")),
        ),
        (
            "the same, where perf adds lines and data types too",
            "python.data",
            "-q annotate -p symbol=_PyEval_EvalFrameDefault",
            perf(&format!(
                "{ANNOTATE} -s _PyEval_EvalFrameDefault -l --code-with-type"
            )),
        ),
        ("`data_types`", "flat.data", "-q data_types", perf(TYPES)),
        (
            "`data_types` of CPython",
            "python.data",
            "-q data_types",
            perf(TYPES),
        ),
        (
            "CSV in time order",
            "2m.data",
            csv,
            perf("$PERF script -G --ns -F comm,tid,time,period,event,ip,sym,dso -i $FILE"),
        ),
        (
            "`syscall_summary`",
            "calls.data",
            "-q syscall_summary",
            perf("$PERF trace -s -i $FILE"),
        ),
        (
            "`latency`",
            "latency.data",
            "-q latency",
            perf("$PERF report --latency --stdio -i $FILE"),
        ),
        (
            "`locks`",
            "locks.data",
            "-q locks",
            perf("$PERF lock contention -l -i $FILE 2>&1"),
        ),
        (
            "`allocation_sites`",
            "kmem.data",
            "-q allocation_sites",
            perf("$PERF kmem -i $FILE --caller stat"),
        ),
        (
            "`kwork`",
            "kwork.data",
            "-q kwork",
            perf("$PERF kwork -k irq,softirq,workqueue report -i $FILE"),
        ),
        (
            "`kvm_exits`",
            "kvm.data",
            "-q kvm_exits",
            perf("$PERF kvm -i $FILE stat report --stdio 2>&1"),
        ),
        (
            "`kvm_accesses`",
            "kvm.data",
            "-q kvm_accesses",
            perf("$PERF kvm -i $FILE stat report --stdio --event mmio 2>&1"),
        ),
        (
            "`parallelism`",
            "latency.data",
            "-q parallelism",
            perf("$PERF report --stdio -s parallelism -i $FILE"),
        ),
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
        (
            "`hotspots` of their archive",
            "fleet.archive",
            "-q hotspots",
            None,
        ),
        ("opening alone", "2m.data", "-c 'select 1'", None),
        (
            "first 10 rows of `trace`",
            "2m.data",
            "-c 'select * from trace order by time limit 10'",
            None,
        ),
        ("`hotspots`, a tenth", "200k.data", "-q hotspots", None),
        (
            "`hotspots`, one thread",
            "2m.data",
            "-q hotspots --threads 1",
            None,
        ),
        ("`hotspots`, ten times", "20m.data", "-q hotspots", None),
        (
            "`hotspots`, ten times, one thread",
            "20m.data",
            "-q hotspots --threads 1",
            None,
        ),
        ("`trace` as CSV", "2m.data", "-q trace --format csv", None),
        (
            "`trace` as CSV, ten times",
            "20m.data",
            "-q trace --format csv",
            None,
        ),
        (
            "group and sort under `--memory-limit 256M`, ten times",
            "20m.data",
            sorted,
            None,
        ),
    ]
}

/// For each script the median time and the most memory, after a run that fills the page cache.
/// The scripts take turns, so that a slow spell of the machine meets them alike.
fn measure(scripts: &[String], file: &str) -> Vec<(f64, i64)> {
    let once = |script: &String| {
        let run = run_once(script, file);
        assert!(run.has_succeeded, "{script} failed on {file}");
        (run.seconds, run.megabytes)
    };
    let round = || scripts.iter().map(once).collect::<Vec<_>>();
    let first = round();
    let seconds: f64 = first.iter().map(|run| run.0).sum();
    if seconds > 60.0 {
        return first;
    }
    let count = ((SECONDS_PER_JOB / seconds) as usize).clamp(3, RUNS);
    let rounds: Vec<_> = (0..count).map(|_| round()).collect();
    let summary = |script: usize| {
        let mut runs: Vec<_> = rounds.iter().map(|round| round[script]).collect();
        runs.sort_by(|a, b| a.0.total_cmp(&b.0));
        (
            runs[count / 2].0,
            runs.iter().map(|run| run.1).max().unwrap(),
        )
    };
    (0..scripts.len()).map(summary).collect()
}

fn main() {
    if let [_, flag, kind, count] = &Vec::from_iter(env::args())[..]
        && flag == WRITE_FLAG
    {
        return write(kind, count.parse().unwrap());
    }
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bench");
    fs::create_dir_all(&folder)
        .and_then(|()| env::set_current_dir(&folder))
        .unwrap();
    let words: Vec<_> = env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let is_wanted = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));
    compare(is_wanted);
    let mut faults = sweep::run(is_wanted);
    if is_wanted("rivals") {
        faults.extend(rivals::run());
    }
    if is_wanted("python") {
        faults.extend(python::run());
    }
    if is_wanted("live") {
        faults.extend(watching::follow());
    }
    if is_wanted("report page") {
        faults.extend(watching::use_page());
    }
    if is_wanted("tight limit") {
        faults.extend(endurance::under_a_tight_limit());
    }
    if cfg!(feature = "cluster") && is_wanted("killed worker") {
        faults.extend(endurance::with_a_worker_killed());
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

fn compare(is_wanted: impl Fn(&str) -> bool) {
    let mut jobs = jobs();
    jobs.retain(|job| is_wanted(&format!("compare {}", job.0)));
    jobs.iter().for_each(|job| make(job.1));

    println!(
        "{}, {} cores\n",
        printed("$PERF --version", ""),
        printed("nproc", "")
    );
    println!(
        "| job | samples | file MB | seconds | MB | perf seconds | perf MB | faster |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    );
    for (name, file, arguments, theirs) in jobs {
        let samples = printed(
            "$OURS $FILE --format csv -c 'select count(*) from samples' | tail -n 1",
            file,
        );
        let size = printed("du -sbL $FILE | cut -f 1", file)
            .parse::<f64>()
            .unwrap()
            / 1e6;
        let scripts: Vec<_> = [format!("$OURS $FILE {arguments}")]
            .into_iter()
            .chain(theirs)
            .collect();
        let figures = measure(&scripts, file);
        let (seconds, memory) = figures[0];
        let theirs = figures.get(1).map_or("| |".into(), |(theirs, memory)| {
            format!("{theirs:.3} | {memory} | {:.1}x", theirs / seconds)
        });
        println!("| {name} | {samples} | {size:.1} | {seconds:.3} | {memory} | {theirs} |");
    }
}
