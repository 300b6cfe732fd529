//! Results for people, inside another program such as a notebook.

use datafusion::arrow::{array::RecordBatch, datatypes::Schema};

use super::{Format, Style, cells::cells_in, flame::xml, write_all};
use crate::error::Result;

pub use super::cells::escape_lines;

/// As on a terminal of this width, with units and with addresses in hex.
fn style() -> Style {
    Style {
        is_terminal: true,
        width: Some(120),
        ..Style::default()
    }
}

/// The first `most` rows, and whether there are more.
fn head(batches: &[RecordBatch], most: usize) -> (Vec<RecordBatch>, bool) {
    let mut left = most;
    let part = |batch: &RecordBatch| {
        let count = batch.num_rows().min(left);
        left -= count;
        batch.slice(0, count)
    };
    let count: usize = batches.iter().map(RecordBatch::num_rows).sum();
    (batches.iter().map(part).collect(), count > most)
}

fn rendered(
    format: Format,
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<String> {
    let mut bytes = Vec::new();
    write_all(format, schema, style(), batches, &mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The first `most` rows as the shell shows them. A cut says so.
pub fn text(schema: &Schema, batches: &[RecordBatch], most: usize) -> Result<String> {
    let (head, has_more) = head(batches, most);
    let table = rendered(Format::Table, schema, head.into_iter().map(Ok))?;
    let more = if has_more { "\nMore rows follow." } else { "" };
    Ok(format!("{}{more}", table.trim_end()))
}

/// The first `most` rows as an HTML table, in which every name stays text. A cut says so.
pub fn html(schema: &Schema, batches: &[RecordBatch], most: usize) -> Result<String> {
    let cell = |tag, column: usize, text: &str| {
        let side = if schema.field(column).data_type().is_numeric() {
            "right"
        } else {
            "left"
        };
        format!(r#"<{tag} style="text-align: {side}; white-space: pre">{text}</{tag}>"#)
    };
    let columns = 0..schema.fields().len();
    // Jupyter would otherwise set what lies between two dollar signs as a formula.
    let mut page = String::from(
        r#"<table class="tex2jax_ignore mathjax_ignore" style="font-family: monospace"><thead><tr>"#,
    );
    page.extend(
        columns
            .clone()
            .map(|column| cell("th", column, &xml(schema.field(column).name()))),
    );
    page += "</tr></thead><tbody>\n";
    let (head, has_more) = head(batches, most);
    for batch in &head {
        let cells = columns
            .clone()
            .map(|column| cells_in(batch, column, &style()));
        let cells = cells.collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            let texts = cells
                .iter()
                .map(|column| column[row].as_deref().map_or("<i>NULL</i>".into(), xml));
            let row = String::from_iter(
                texts
                    .enumerate()
                    .map(|(column, text)| cell("td", column, &text)),
            );
            page += &format!("<tr>{row}</tr>\n");
        }
    }
    page += "</tbody></table>";
    if has_more {
        page += &format!("<p>The first {most} rows; more follow.</p>");
    }
    Ok(page)
}

/// The SVG that the command writes for a result with stacks and their weights.
pub fn flame_graph(
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<String> {
    rendered(Format::FlameGraph, schema, batches)
}
