//! Aligned tables. In a pipe or a file nothing is cut; on a terminal, a cut says so.

use std::{fmt::Write, sync::Arc};

use datafusion::arrow::{
    array::RecordBatch,
    datatypes::{DataType, SchemaRef},
};
use unicode_width::UnicodeWidthStr;

use super::{
    Sink, Style, Writer,
    cells::{cells_in, escape, width},
    elision, layout,
    layout::{GAP, MAX_PADDED, ScreenColumn},
    listing, long_table,
};
use crate::error::Result;

/// The widths are measured on this many rows; the rest stream.
const MEASURED_ROWS: usize = 1000;
/// A result this short can spend lines on wrapped text, and on several panels of columns.
const SHORT_ROWS: usize = 40;
const BOLD: &str = "1";
const DIM: &str = "2";

pub struct TableWriter<'a> {
    schema: SchemaRef,
    style: Style,
    out: Sink<'a>,
    /// By column, the cells not yet written.
    waiting: Vec<Vec<Option<String>>>,
    shown: Option<Vec<ScreenColumn>>,
    rows: usize,
    is_short: bool,
    is_listing: bool,
    has_cut: bool,
    notes: Vec<String>,
}

impl<'a> TableWriter<'a> {
    pub fn new(schema: &SchemaRef, style: Style, out: Sink<'a>) -> Self {
        let waiting = vec![Vec::new(); schema.fields().len()];
        Self {
            schema: Arc::clone(schema),
            is_listing: style.width.is_some() && listing::is_listing(schema),
            style,
            out,
            waiting,
            shown: None,
            rows: 0,
            is_short: false,
            has_cut: false,
            notes: Vec::new(),
        }
    }

    fn paint(&self, text: &str, code: &str) -> String {
        if self.style.has_colour {
            format!("\x1b[{code}m{text}\x1b[0m")
        } else {
            text.into()
        }
    }

    /// Whether the column is a list of names, or its name tells that it holds folded ones.
    fn is_stack(&self, column: &ScreenColumn) -> bool {
        let field = self.schema.fields().get(column.index);
        column.name.contains("stack")
            || field.is_some_and(|field| matches!(field.data_type(), DataType::List(item) if item.data_type().is_string()))
    }

    /// Whether each cell of one column is a part of the other's.
    fn is_within(&self, part: &ScreenColumn, whole: &ScreenColumn) -> bool {
        let mut cells = self.waiting[part.index]
            .iter()
            .zip(&self.waiting[whole.index]);
        cells.all(|(part, whole)| {
            let whole = whole.as_deref().unwrap_or_default();
            part.as_ref().is_none_or(|part| whole.contains(part))
        })
    }

    fn null_text(&self) -> &'static str {
        if self.is_listing { "" } else { "NULL" }
    }

    fn widest(&self, index: usize) -> usize {
        self.waiting[index]
            .iter()
            .map(|cell| width(cell.as_deref().unwrap_or(self.null_text())))
            .max()
            .unwrap_or(0)
            .min(self.style.width.map_or(MAX_PADDED, |_| usize::MAX))
    }

    fn measure(&self, columns: &mut [ScreenColumn]) {
        columns.iter_mut().for_each(|column| {
            column.width = self.widest(column.index).max(column.label().width())
        });
    }

    /// The columns to show, in one panel or several.
    fn arrange(&mut self, is_complete: bool) -> Vec<Vec<ScreenColumn>> {
        let column =
            |(index, field): (usize, &Arc<datafusion::arrow::datatypes::Field>)| ScreenColumn {
                index,
                name: escape(field.name()).into(),
                is_number: field.data_type().is_numeric(),
                narrowest: listing::least_width(field.name()).filter(|_| self.is_listing),
                ..ScreenColumn::default()
            };
        let mut columns: Vec<_> = self
            .schema
            .fields()
            .iter()
            .enumerate()
            .map(column)
            .collect();
        self.measure(&mut columns);
        let Some(room) = self.style.width else {
            return vec![columns];
        };
        // The indented name says all that the bare one does, and must not be what finds no room.
        let place_of = |name| {
            columns
                .iter()
                .position(|column: &ScreenColumn| column.name == name)
        };
        if let Some((bare, indented)) = place_of("comm")
            .or(place_of("symbol"))
            .zip(place_of("tree"))
            && self.is_within(&columns[bare], &columns[indented])
        {
            columns.swap(bare.min(indented), indented);
            let bare = columns.remove(if bare < indented { indented } else { bare });
            self.notes.push(format!("{} is in tree", bare.name));
        }
        self.is_short = is_complete && self.rows <= SHORT_ROWS && !self.is_listing;
        if is_complete && self.rows > 0 {
            self.set_aside_uniform(&mut columns, room);
        }
        layout::add_headings(&mut columns);
        self.measure(&mut columns);

        if self.is_short && layout::fitting(&columns, room) < columns.len() {
            self.number_rows_if_alike(&mut columns);
        }
        let mut panels = Vec::new();
        loop {
            let rest = columns.split_off(layout::fitting(&columns, room));
            // Each further panel repeats the first column, so that its rows can be told apart.
            let mut next: Vec<_> = columns.iter().take(1).chain(&rest).cloned().collect();
            layout::shrink(&mut columns, room);
            panels.push(columns);
            if rest.is_empty() {
                return panels;
            } else if !self.is_short {
                let names: Vec<_> = rest.iter().map(|column| &*column.name).collect();
                self.notes.push(format!("no room for {}", names.join(", ")));
                self.has_cut = true;
                return panels;
            }
            columns = if layout::fitting(&next, room) > 1 {
                next
            } else {
                next.split_off(1)
            };
        }
    }

    /// Panels repeat the first column, which must tell the rows apart.
    fn number_rows_if_alike(&mut self, columns: &mut Vec<ScreenColumn>) {
        if foldhash::HashSet::from_iter(&self.waiting[columns[0].index]).len() < self.rows {
            let (index, width) = (self.waiting.len(), self.rows.to_string().len());
            self.waiting
                .push((1..=self.rows).map(|row| Some(row.to_string())).collect());
            columns.insert(
                0,
                ScreenColumn {
                    index,
                    name: "#".into(),
                    width,
                    is_number: true,
                    ..ScreenColumn::default()
                },
            );
        }
    }

    /// Where room is short, columns that say nothing row by row move to the footer.
    fn set_aside_uniform(&mut self, columns: &mut Vec<ScreenColumn>, room: usize) {
        let is_wide = |columns: &[ScreenColumn]| {
            layout::total(columns.iter().map(|column| column.width)) > room
        };
        let is_uniform = |column: &ScreenColumn| {
            self.waiting[column.index]
                .iter()
                .all(|cell| *cell == self.waiting[column.index][0])
        };
        let first_cell = |column: &ScreenColumn| self.waiting[column.index][0].as_deref();
        if is_wide(columns) && columns.len() > 1 {
            let aside = columns.extract_if(.., |column| {
                let is_title = self.is_listing && listing::is_title(&column.name);
                (is_title || column.name == "recording") && is_uniform(column)
            });
            self.notes.extend(aside.map(|column| {
                format!(
                    "{} is {}",
                    column.name,
                    first_cell(&column).unwrap_or("NULL")
                )
            }));
        }
        if layout::fitting(columns, room) < columns.len() {
            let empty = columns.extract_if(1.., |column| {
                is_uniform(column) && first_cell(column).is_none()
            });
            let names: Vec<_> = empty.map(|column| column.name).collect();
            self.notes
                .extend((!names.is_empty()).then(|| format!("all NULL: {}", names.join(", "))));
        }
    }

    /// Joins cells, each with its colour, into a line.
    fn line<'c>(
        &self,
        columns: &[ScreenColumn],
        cells: impl Iterator<Item = (&'c str, Option<&'c str>)>,
        text: &mut String,
    ) {
        let mut spaces = 0;
        for (column, (cell, code)) in columns.iter().zip(cells) {
            let padding = column.width.saturating_sub(width(cell));
            spaces += if column.is_number { padding } else { 0 };
            if !cell.is_empty() {
                *text += &" ".repeat(std::mem::take(&mut spaces));
                match code {
                    Some(code) => *text += &self.paint(cell, code),
                    None => *text += cell,
                }
            }
            spaces += GAP + if column.is_number { 0 } else { padding };
        }
        text.push('\n');
    }

    fn header(&self, columns: &[ScreenColumn], text: &mut String) {
        let word = |column: &ScreenColumn| column.heading.as_ref().map(|(word, _)| word.clone());
        if columns.iter().any(|column| column.heading.is_some()) {
            let spans = columns.chunk_by(|a, b| word(a) == word(b)).map(|run| {
                let width = layout::total(run.iter().map(|column| column.width));
                match word(&run[0]) {
                    Some(word) if word.width() + 2 <= width => {
                        format!("{:─^width$}", format!(" {word} "))
                    }
                    word => format!("{:^width$.width$}", word.unwrap_or_default()),
                }
            });
            _ = writeln!(
                text,
                "{}",
                self.paint(
                    spans.collect::<Vec<_>>().join(&" ".repeat(GAP)).trim_end(),
                    BOLD
                )
            );
        }
        let labels: Vec<_> = columns
            .iter()
            .map(|column| fitted(column.label(), column.width))
            .collect();
        self.line(
            columns,
            labels.iter().map(|label| (&**label, Some(BOLD))),
            text,
        );
        let rules: Vec<_> = columns
            .iter()
            .map(|column| "─".repeat(column.width))
            .collect();
        self.line(columns, rules.iter().map(|rule| (&**rule, Some(DIM))), text);
    }

    fn body(&mut self, columns: &[ScreenColumn], text: &mut String) {
        for row in 0..self.waiting.first().map_or(0, Vec::len) {
            let cell = |column: &ScreenColumn| self.waiting[column.index][row].as_deref();
            let shares = self
                .schema
                .index_of("percent")
                .ok()
                .filter(|_| self.is_listing);
            let heat = shares.and_then(|shares| listing::heat(self.waiting[shares][row].as_ref()?));
            let code = |column| cell(column).map_or(Some(DIM), |_| heat);
            let fits = |column: &ScreenColumn| {
                self.style.width.is_none()
                    || column.is_number
                    || cell(column).is_none_or(|cell| width(cell) <= column.width)
            };
            if columns.iter().all(fits) {
                self.line(
                    columns,
                    columns
                        .iter()
                        .map(|column| (cell(column).unwrap_or(self.null_text()), code(column))),
                    text,
                );
                continue;
            }
            let lines_of = |column: &ScreenColumn| {
                let whole = cell(column).unwrap_or(self.null_text());
                if self.is_listing && whole.width() > column.width {
                    return vec![(true, layout::cut_end(whole, column.width))];
                }
                if whole.width() > column.width
                    && let Some(short) = elision::of_stack(
                        &self.waiting[column.index],
                        row,
                        column.width,
                        self.is_stack(column),
                    )
                {
                    return vec![(true, short)];
                }
                let is_prose = self.is_short
                    && !whole.starts_with(' ')
                    && !whole.contains("::")
                    && whole.len() < 8 * column.width;
                let parts = if is_prose {
                    layout::wrap(whole, column.width)
                } else {
                    vec![whole.into()]
                };
                parts
                    .into_iter()
                    .map(|part| (part.width() > column.width, fitted(&part, column.width)))
                    .collect::<Vec<_>>()
            };
            let cells: Vec<_> = columns.iter().map(lines_of).collect();
            for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
                let parts = cells.iter().zip(columns).map(|(lines, column)| {
                    (lines.get(line).map_or("", |part| &part.1), code(column))
                });
                self.line(columns, parts, text);
            }
            self.has_cut |= cells.iter().flatten().any(|(is_cut, _)| *is_cut);
        }
    }

    fn show_waiting(&mut self, is_complete: bool) -> Result<()> {
        let mut text = String::new();
        if let Some(mut columns) = self.shown.take() {
            // Later rows may be wider. They get the room that is left, and numbers get theirs regardless.
            let mut spare = self.style.width.map_or(usize::MAX, |room| {
                room.saturating_sub(layout::total(columns.iter().map(|column| column.width)))
            });
            for column in &mut columns {
                let growth = self
                    .widest(column.index)
                    .saturating_sub(column.width)
                    .min(if column.is_number { usize::MAX } else { spare });
                (column.width, spare) = (column.width + growth, spare.saturating_sub(growth));
            }
            self.body(&columns, &mut text);
            self.shown = Some(columns);
        } else {
            for panel in self.arrange(is_complete) {
                text.extend(self.shown.is_some().then_some('\n'));
                self.header(&panel, &mut text);
                self.body(&panel, &mut text);
                self.shown = Some(panel);
            }
        }
        self.waiting.iter_mut().for_each(Vec::clear);
        Ok(self.out.write_all(text.as_bytes())?)
    }
}

fn fitted(text: &str, width: usize) -> String {
    if text.width() <= width {
        text.into()
    } else if text.starts_with("  ") {
        elision::of_indented(text, width.max(4))
    } else {
        layout::cut(text, width.max(2))
    }
}

impl Writer for TableWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if let (Some(columns), None) = (&mut self.shown, self.style.width) {
            return long_table::write_rows(batch, columns, &self.style, self.out);
        }
        for (column, waiting) in self
            .waiting
            .iter_mut()
            .enumerate()
            .take(batch.num_columns())
        {
            let mut cells = cells_in(batch, column, &self.style)?;
            if self.is_listing {
                listing::tidy(self.schema.field(column).name(), &mut cells);
            }
            waiting.append(&mut cells);
        }
        self.rows += batch.num_rows();
        let measured_rows = if self.is_listing {
            listing::MEASURED_ROWS
        } else {
            MEASURED_ROWS
        };
        if self.rows > measured_rows || self.shown.is_some() {
            self.show_waiting(false)
        } else {
            Ok(())
        }
    }

    fn idle(&mut self) -> Result<()> {
        if self.style.width.is_some() && self.rows > 0 {
            self.show_waiting(false)?;
        }
        Ok(self.out.flush()?)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.show_waiting(true)?;
        let Some(room) = self.style.width else {
            return Ok(());
        };
        let mut notes = vec![format!(
            "{} row{}",
            self.rows,
            if self.rows == 1 { "" } else { "s" }
        )];
        notes.append(&mut self.notes);
        notes.extend(
            self.has_cut
                .then(|| "cut to fit: the vertical format (\\x) shows all".into()),
        );
        for line in layout::wrap(&format!("({})", notes.join("; ")), room) {
            let line = self.paint(&line, DIM);
            writeln!(self.out, "{line}")?;
        }
        Ok(())
    }
}
