//! Code on a terminal. A result with instructions or source lines, and their shares, is laid out as a listing.

use datafusion::arrow::datatypes::Schema;

/// A listing is laid out as a whole up to this many rows.
pub const MEASURED_ROWS: usize = 100_000;
const TAB: &str = "    ";

pub fn is_listing(schema: &Schema) -> bool {
    let has = |name| schema.index_of(name).is_ok();
    has("percent") && (has("source") || (has("instruction") && has("dso_address")))
}

/// The width below which a column is not cut, if it needs more than most.
pub fn least_width(column: &str) -> Option<usize> {
    match column {
        "instruction" => Some(36),
        "source" => Some(28),
        _ => None,
    }
}

/// Whether the column only says which function is shown.
pub fn is_title(column: &str) -> bool {
    [
        "symbol",
        "dso",
        "event",
        "source_file",
        "source_status",
        "function_id",
    ]
    .contains(&column)
}

/// Blanks the figures that are zero, so that the others stand out, and shows the escaped tabs of source text as spaces.
pub fn tidy(column: &str, cells: &mut [Option<String>]) {
    for cell in cells.iter_mut().flatten() {
        match (column, &**cell) {
            ("percent" | "samples" | "period", "0.00%" | "0" | "0 ns") => cell.clear(),
            ("source", _) => {
                let code = cell.trim_start_matches("\\t");
                *cell = TAB.repeat((cell.len() - code.len()) / 2) + code;
            }
            _ => {}
        }
    }
}

/// The colour of a row with this share, at perf's two thresholds.
pub fn heat(percent: &str) -> Option<&'static str> {
    const BOLD_RED: &str = "1;31";
    const GREEN: &str = "32";
    match percent.trim_end_matches('%').parse::<f64>().ok()? {
        5.0.. => Some(BOLD_RED),
        0.5.. => Some(GREEN),
        _ => None,
    }
}
