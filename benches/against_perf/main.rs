//! Times whole processes beside perf's, on recordings that it makes itself, and looks for cliffs and races.
//!
//! `PERF_SQL_PERF=/path/to/perf cargo bench --all-features [-- WORD...]` runs the jobs whose names hold one of the words.
//! It needs `cc`, a CPython with debug information and with duckdb, Polars and our wheel as `PERF_SQL_PYTHON`,
//! samply and hotspot, the right to record tracepoints, and 16 GB in the target folder, where the recordings stay.

mod endurance;
mod jobs;
mod peers;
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
    if is_wanted("peers") {
        peers::run();
    }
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
    let mut jobs = jobs::all();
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
