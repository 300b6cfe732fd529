//! The Python package, whose wheel must be installed in `PERF_SQL_PYTHON`, with Polars.

use crate::{process::printed, recordings::make};

const FILE: &str = "2m.data";
const LEAST_TIMES: f64 = 20.0;
const MOST_IMPORT_SECONDS: f64 = 0.05;

/// The line that a script prints first, and the median of the seconds that it prints after that.
fn timed(arguments: &str, runs: usize) -> (String, f64) {
    let once = |_| {
        let said = printed(&format!("${{PERF_SQL_PYTHON:-python3}} {arguments}"), FILE);
        let (line, seconds) = said
            .split_once('\n')
            .expect("PERF_SQL_PYTHON must name a Python with perf_sql and polars");
        (line.to_owned(), seconds.parse::<f64>().unwrap())
    };
    let mut runs = Vec::from_iter((0..runs).map(once));
    runs.sort_by(|a, b| a.1.total_cmp(&b.1));
    runs.swap_remove(runs.len() / 2)
}

/// Returns the faults.
pub fn run() -> Vec<String> {
    make(FILE);
    let load = "$SOURCE/benches/against_perf/to_polars.py $FILE";
    let ((totals, ours), (their_totals, theirs)) =
        (timed(load, 11), timed(&format!("{load} $PERF"), 3));
    assert_eq!(totals, their_totals);
    let import = "-c 'import time; t = time.perf_counter(); import perf_sql; print(0, time.perf_counter() - t, sep=chr(10))'";
    let (_, import) = timed(import, 11);
    println!("\n| job | seconds | by `perf script` | faster |\n|---|--:|--:|--:|");
    println!(
        "| 2 million samples with symbols into Polars | {ours:.3} | {theirs:.3} | {:.1}x |",
        theirs / ours
    );
    println!("| `import perf_sql` | {import:.3} | | |");
    let faults = [
        (
            theirs < LEAST_TIMES * ours,
            "into Polars: less than 20 times as fast",
        ),
        (
            import > MOST_IMPORT_SECONDS,
            "import perf_sql: more than 50 ms",
        ),
    ];
    faults
        .into_iter()
        .filter(|fault| fault.0)
        .map(|fault| fault.1.into())
        .collect()
}
