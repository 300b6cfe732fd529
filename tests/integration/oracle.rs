//! Comparisons with perf itself, which `PERF_SQL_PERF` names, on recordings made on the spot.

mod annotate;
mod cachelines;
mod containers;
mod hosts;
mod live;
mod runtimes;
mod samples;
mod spe;
mod stacks;
mod tasks;
mod tracepoints;
mod waits;

use crate::support::*;

struct Lab {
    place: Place,
    perf: String,
}

impl Lab {
    fn new() -> Self {
        Self {
            perf: provided("PERF_SQL_PERF"),
            place: Place::new(),
        }
    }

    fn with_shared() -> Self {
        Self {
            perf: provided("PERF_SQL_PERF"),
            place: crate::shared::recordings(),
        }
    }

    /// The output of a script in which `$PERF` is perf and `$PROGRAMS` holds the sources to record.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        // rustup finds its toolchains by the real home.
        let home = std::env::home_dir().unwrap_or_default();
        let rustup = format!(
            "export RUSTUP_HOME=\"${{RUSTUP_HOME:-{}/.rustup}}\"",
            home.display()
        );
        self.place
            .sh(&format!(
                "set -e; exec < /dev/null; {rustup}; PERF='{}'; PROGRAMS='{}'; {script}",
                self.perf,
                source_path("tests/programs")
            ))
            .ok()
            .out
    }

    /// Each row's cells.
    #[track_caller]
    fn cells(&self, file: &str, sql: &str) -> Vec<Vec<String>> {
        let rows = self
            .place
            .run(&[file, "--format", "tsv", "--verbatim", "-c", sql])
            .rows();
        rows.iter()
            .map(|row| row.split('\t').map(Into::into).collect())
            .collect()
    }
}

/// Nanoseconds, from perf's `12.000000345:`.
fn nanoseconds(time: &str) -> u64 {
    time.trim_end_matches(':').replace('.', "").parse().unwrap()
}
