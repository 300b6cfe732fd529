//! Following a recording for ten minutes, and the page of two million samples. `PERF_SQL_PYTHON` must have Playwright.

use crate::{process::shell, recordings::make};

/// The fault, if the script's figures miss their targets.
fn run(script: &str) -> Option<String> {
    make("2m.data");
    println!();
    let line = format!("${{PERF_SQL_PYTHON:-python3}} $SOURCE/benches/against_perf/{script}");
    let status = shell(&line, "2m.data").status().unwrap();
    (!status.success()).then(|| format!("{script} misses a target"))
}

pub fn follow() -> Option<String> {
    run("follow.py $OURS $PERF ./tree 600")
}

pub fn use_page() -> Option<String> {
    run("use_page.py $OURS $FILE")
}
