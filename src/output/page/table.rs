//! Rows as a table that can be sorted, as a list of one row's values, or as annotated code.

use std::ops::Range;

use datafusion::arrow::{
    array::{AsArray, RecordBatch},
    compute::cast,
    datatypes::{DataType, Float64Type},
};

use super::{html as text, paragraph};
use crate::{
    error::Result,
    output::{Style, cells::cells_in, listing},
};

const MAX_ROWS: usize = 500;
const MAX_LISTING_ROWS: usize = 2000;
/// No further row is begun after so many bytes.
const MAX_BYTES: usize = 400_000;
const MAX_CELL_CHARACTERS: usize = 1000;

struct Column<'a> {
    name: &'a str,
    cells: Vec<Option<String>>,
    /// For numbers, the values to sort by.
    values: Option<Vec<Option<f64>>>,
}

impl Column<'_> {
    fn is_constant(&self, rows: Range<usize>) -> bool {
        self.cells[rows].windows(2).all(|pair| pair[0] == pair[1])
    }

    fn shown(&self, row: usize) -> Option<String> {
        let cell = self.cells[row].as_deref()?.trim_end();
        Some(match cell.char_indices().nth(MAX_CELL_CHARACTERS) {
            Some((end, _)) => text(&cell[..end]) + "…",
            None => text(cell),
        })
    }

    fn cell(&self, row: usize) -> String {
        let Some(shown) = self.shown(row) else {
            let side = if self.values.is_some() { " number" } else { "" };
            return format!(r#"<td class="null{side}"></td>"#);
        };
        match self.values.as_ref().and_then(|values| values[row]) {
            Some(value) if shown.ends_with('%') && value > 0.0 => format!(
                r#"<td class="number share" data-value="{value}" style="--share:{:.0}%">{shown}</td>"#,
                value.min(100.0)
            ),
            Some(value) => format!(r#"<td class="number" data-value="{value}">{shown}</td>"#),
            None if shown.len() > 60 => format!(r#"<td class="long">{shown}</td>"#),
            None => format!("<td>{shown}</td>"),
        }
    }
}

fn columns(rows: &RecordBatch) -> Result<Vec<Column<'_>>> {
    // With a width, durations and shares get their units.
    let style = Style {
        width: Some(usize::MAX),
        ..Style::default()
    };
    let column = |place: usize| {
        let array = rows.column(place);
        let numbers = array
            .data_type()
            .is_numeric()
            .then(|| cast(array, &DataType::Float64))
            .transpose()?;
        Ok(Column {
            name: rows.schema_ref().field(place).name(),
            cells: cells_in(rows, place, &style)?,
            values: numbers.map(|numbers| numbers.as_primitive::<Float64Type>().iter().collect()),
        })
    };
    (0..rows.num_columns()).map(column).collect()
}

/// Adds a table of some of `rows`, and tells where it has stopped.
fn add_table(out: &mut String, columns: &[&Column], rows: Range<usize>, is_listing: bool) -> usize {
    let head = |column: &&Column| {
        let class = if column.values.is_some() {
            r#" class="number""#
        } else {
            ""
        };
        format!(r#"<th scope="col"{class}>{}</th>"#, text(column.name))
    };
    let class = if is_listing { "listing" } else { "sortable" };
    *out += &format!(
        "<div class=\"scroller\" tabindex=\"0\"><table class=\"{class}\">\n<thead><tr>{}</tr></thead>\n<tbody>\n",
        String::from_iter(columns.iter().map(head))
    );
    let shares = columns
        .iter()
        .find(|column| is_listing && column.name == "percent");
    let lines = columns.iter().find(|column| column.name == "source_line");
    let lines =
        lines.filter(|_| is_listing && columns.iter().all(|column| column.name != "instruction"));
    let line = |row: usize| lines?.values.as_ref()?[row];
    let mut end = rows.start;
    while end < rows.end && out.len() < MAX_BYTES {
        let heat = match shares.and_then(|shares| shares.values.as_ref()?[end]) {
            Some(5.0..) => r#" class="hot""#,
            Some(0.5..) => r#" class="warm""#,
            _ if end > rows.start && line(end) != line(end - 1).map(|line| line + 1.0) => {
                r#" class="after-gap""#
            }
            _ => "",
        };
        *out += &format!(
            "<tr{heat}>{}</tr>\n",
            String::from_iter(columns.iter().map(|column| column.cell(end)))
        );
        end += 1;
    }
    *out += "</tbody></table></div>\n";
    end
}

/// A table for each function and file, under the values that all its rows share.
fn add_listings(out: &mut String, columns: &mut [Column], count: usize) -> usize {
    columns
        .iter_mut()
        .for_each(|column| listing::tidy(column.name, &mut column.cells));
    let is_title = |column: &&Column| listing::is_title(column.name) || column.name == "recording";
    let is_key = |column: &&Column| is_title(column) && !column.name.starts_with("source_");
    let mut start = 0;
    while start < count && out.len() < MAX_BYTES {
        let is_other = |row: &usize| {
            !columns
                .iter()
                .filter(is_key)
                .all(|column| column.is_constant(row - 1..row + 1))
        };
        let rows = start..(start + 1..count).find(is_other).unwrap_or(count);
        let filled = columns
            .iter()
            .filter(|column| column.cells[rows.clone()].iter().any(Option::is_some));
        let (titles, shown): (Vec<_>, Vec<_>) =
            filled.partition(|it| is_title(it) && it.is_constant(rows.clone()));
        let value = |column: &&Column| {
            column
                .shown(start)
                .filter(|value| column.name != "function_id" && value != "ok")
        };
        let (names, others): (Vec<_>, Vec<_>) = titles
            .into_iter()
            .partition(|column| column.name == "symbol");
        let [name, others] = [names, others]
            .map(|columns| Vec::from_iter(columns.iter().filter_map(value)).join(" · "));
        *out += &format!("<h3>{name} <small>{others}</small></h3>\n");
        start = add_table(out, &shown, rows, true);
    }
    start
}

/// `is_whole` tells whether these are all rows of the result.
pub fn html(all: &RecordBatch, is_whole: bool) -> Result<String> {
    let is_listing = listing::is_listing(all.schema_ref());
    let rows = all.slice(
        0,
        all.num_rows().min(if is_listing {
            MAX_LISTING_ROWS
        } else {
            MAX_ROWS
        }),
    );
    let (mut columns, count, mut out, mut notes) =
        (columns(&rows)?, rows.num_rows(), String::new(), Vec::new());
    let shown = if is_listing {
        add_listings(&mut out, &mut columns, count)
    } else if all.num_rows() == 1 && columns.len() > 8 {
        let item = |column: &Column| {
            format!(
                "<div><dt>{}</dt><dd>{}</dd></div>\n",
                text(column.name),
                column.shown(0).unwrap_or("NULL".into())
            )
        };
        out = format!(
            "<dl>\n{}</dl>\n",
            String::from_iter(columns.iter().map(item))
        );
        1
    } else {
        let is_label = |column: &Column| ["recording", "event"].contains(&column.name) && count > 1;
        let is_aside = |column: &&Column| {
            columns.len() > 4
                && column.is_constant(0..count)
                && (column.cells[0].is_none() || is_label(column))
        };
        let (aside, shown): (Vec<_>, Vec<_>) = columns.iter().partition(is_aside);
        let value = |column: &&Column| {
            format!(
                "{} is {}",
                column.name,
                column.cells[0].as_deref().unwrap_or("NULL")
            )
        };
        notes.extend((!aside.is_empty()).then(|| {
            format!(
                "In each row shown, {}.",
                Vec::from_iter(aside.iter().map(value)).join(", ")
            )
        }));
        add_table(&mut out, &shown, 0..count, false)
    };
    if shown < all.num_rows() {
        let more = if is_whole { "" } else { "more than " };
        notes.insert(
            0,
            format!(
                "The first {shown} of {more}{} rows; the others are left out.",
                all.num_rows() - usize::from(!is_whole)
            ),
        );
    }
    out.extend((!notes.is_empty()).then(|| paragraph("note", &notes.join(" "))));
    Ok(out)
}
