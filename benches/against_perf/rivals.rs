//! Statements that must stay within twice the time of another way to the same rows.

use crate::{measure, process::printed, recordings::make};

const MOST_TIMES: f64 = 2.0;
const FILE: &str = "2m.data";

const ASOF: &str = "select count(*), sum(a.time - b.time), max(b.ip) from samples a asof join samples b on a.tid = b.tid and a.time > b.time";

/// Returns the faults.
pub fn run() -> Vec<String> {
    make(FILE);
    let ours = |sql: &str| format!("$OURS $FILE --format csv -c \"{sql}\" | tail -n 1");
    let frame = printed(
        &ours("select stack[1] from samples group by 1 order by count(*) desc limit 1"),
        FILE,
    );
    let counted = |test: String| ours(&format!("select count(*) from samples where {test}"));
    let seconds_of = |scripts: &[String; 2]| {
        assert_eq!(printed(&scripts[0], FILE), printed(&scripts[1], FILE));
        measure(scripts, FILE)
            .into_iter()
            .map(|figures| figures.0)
            .collect::<Vec<_>>()
    };
    let filters = seconds_of(&[
        counted(format!("len(list_filter(stack, x -> x = '{frame}')) > 0")),
        counted(format!("array_has(stack, '{frame}')")),
    ]);
    let (their_rows, their_seconds) = in_duckdb();
    assert_eq!(printed(&ours(ASOF), FILE), their_rows);
    let cases = [
        (
            "a lambda filter on 2 million stacks, beside `array_has`",
            filters[0],
            filters[1],
        ),
        (
            "ASOF JOIN of 2 million rows to 2 million, beside DuckDB",
            measure(&[ours(ASOF)], FILE)[0].0,
            their_seconds,
        ),
    ];
    println!("\n| job | seconds | beside | times |\n|---|--:|--:|--:|");
    let mut faults = Vec::new();
    for (name, seconds, beside) in cases {
        println!(
            "| {name} | {seconds:.3} | {beside:.3} | {:.2} |",
            seconds / beside
        );
        faults.extend(
            (seconds > MOST_TIMES * beside).then(|| format!("{name}: more than twice the time")),
        );
    }
    faults
}

/// DuckDB's row, and its median time for only the statement, on a table that it has loaded before.
fn in_duckdb() -> (String, f64) {
    let script = format!(
        "$OURS $FILE -c 'select tid, time, ip from samples' -o rows.parquet && \
         ${{PERF_SQL_PYTHON:-python3}} $SOURCE/benches/against_perf/time_duckdb.py rows.parquet '{ASOF}'"
    );
    let said = printed(&script, FILE);
    let (row, seconds) = said
        .split_once('\n')
        .expect("PERF_SQL_PYTHON must name a Python with duckdb");
    (row.into(), seconds.parse().unwrap())
}
