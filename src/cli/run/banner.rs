//! The shell's first lines: what is open, and what to try.

use std::io::Write;

use datafusion::arrow::util::display::array_value_to_string;

use super::runner::Runner;
use crate::{
    cli::terminal::console,
    error::Result,
    output::{
        cells::{escape, readable_duration},
        layout::wrap,
    },
};

const SHOWN_RECORDINGS: usize = 3;
const SHOWN_EVENTS: usize = 6;

/// A table that must have rows, a command, and what it shows. The first three that fit are offered.
const IDEAS: [(&str, &str, &str); 12] = [
    ("mem_samples", ".run c2c", "contended cache lines"),
    ("mem_samples", ".run mem_levels", "where loads were served"),
    (
        "sched.sched_switch",
        ".run sched_latency",
        "who waited for a CPU",
    ),
    (
        "raw_syscalls.sys_exit",
        ".run syscall_summary",
        "time in each system call",
    ),
    (
        "a tracepoint",
        "select * from trace limit 20;",
        "the first events, in time order",
    ),
    ("two recordings", ".run diff", "what changed"),
    (
        "samples",
        "select * from hotspots limit 10;",
        "the hottest functions",
    ),
    (
        "frames",
        "select * from inclusive limit 10;",
        "functions with all that they call",
    ),
    ("samples", ".run timeline", "samples over time"),
    ("samples", ".run tasks", "the task tree"),
    ("no samples", ".run stat", "the totals of a counting run"),
    ("recordings", ".run stats", "records by type"),
];

fn texts(runner: &mut Runner, sql: &str) -> Result<Vec<Vec<String>>> {
    let mut rows = Vec::new();
    for batch in runner.wait(async |engine| engine.collect(sql).await)? {
        for row in 0..batch.num_rows() {
            rows.push(
                batch
                    .columns()
                    .iter()
                    .map(|column| array_value_to_string(column, row))
                    .collect::<Result<_, _>>()?,
            );
        }
    }
    Ok(rows)
}

pub fn greet(runner: &mut Runner) -> Result<()> {
    let recordings = texts(
        runner,
        "select recording, duration, concat_ws(' ', host, arch, kernel), command_line from recordings order by recording_index",
    )?;
    let events = texts(
        runner,
        "select event, sum(samples) from events group by 1 order by 2 desc, 1",
    )?;
    let width = console::screen().map_or(80, |(width, _)| width);
    let mut lines = Vec::new();
    for row in recordings.iter().take(SHOWN_RECORDINGS) {
        let duration = row[1]
            .parse()
            .map(|duration| format!("{} ", readable_duration(duration).trim_end()))
            .unwrap_or_default();
        lines.push(format!(
            "{}: {duration}recorded{}{}",
            row[0],
            if row[2].is_empty() { "" } else { " on " },
            row[2]
        ));
        let command = row[3]
            .rsplit_once("perf record")
            .map_or(row[3].clone(), |(_, rest)| format!("perf record{rest}"));
        lines.extend(
            (recordings.len() == 1 && !command.is_empty())
                .then(|| command.chars().take(2 * width).collect()),
        );
    }
    lines.extend((recordings.len() > SHOWN_RECORDINGS).then(|| {
        format!(
            "and {} more recordings",
            recordings.len() - SHOWN_RECORDINGS
        )
    }));
    let mut counts: Vec<_> = events
        .iter()
        .take(SHOWN_EVENTS)
        .map(|row| format!("{} {}", row[1], row[0]))
        .collect();
    counts.extend(
        (events.len() > SHOWN_EVENTS)
            .then(|| format!("and {} more events", events.len() - SHOWN_EVENTS)),
    );
    lines.push(format!("Samples: {}", counts.join(", ")));

    let catalog = &runner.engine.scope.catalog;
    let has_rows = |name: &str| {
        catalog
            .table(name)
            .is_some_and(|table| catalog.known_rows(table) != Some(0))
    };
    let fits = |need: &str| match need {
        "two recordings" => recordings.len() == 2,
        "no samples" => !has_rows("samples"),
        "a tracepoint" => catalog
            .tables
            .iter()
            .any(|table| table.name.contains('.') && has_rows(&table.name)),
        table => has_rows(table),
    };
    let mut out = crate::output::outlet::stdout();
    lines
        .iter()
        .flat_map(|line| wrap(&escape(line), width))
        .try_for_each(|line| writeln!(out, "{line}"))?;
    writeln!(out, "Try:")?;
    for (_, command, what) in IDEAS.iter().filter(|idea| fits(idea.0)).take(3) {
        writeln!(out, "  {command:35}{what}")?;
    }
    Ok(writeln!(
        out,
        ".tables, .queries and .help show the rest. Tab completes."
    )?)
}
