//! The later rows of a long table in a pipe or a file. Nothing is cut or coloured there, so they are laid out in parallel.

use std::{io::Write, ops::Range};

use datafusion::arrow::{
    array::{Array, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, PrimitiveArray, RecordBatch},
    datatypes::{DataType, Float64Type, Int64Type, UInt64Type},
    util::display::{ArrayFormatter, FormatOptions},
};
use rayon::prelude::*;

use super::{
    Sink, Style,
    cells::{CellStyle, cells, escape, width},
    layout::{GAP, MAX_PADDED, ScreenColumn},
};
use crate::error::Result;

const ROWS_PER_TASK: usize = 64;

/// A cell up to this long is copied with a few moves, together with whatever follows it.
const SHORT_CELL: usize = 32;

/// A column's cells, end to end.
struct FormattedColumn {
    /// Ends with [`SHORT_CELL`] spare bytes.
    text: Vec<u8>,
    /// Where each cell starts, and where the last one ends.
    starts: Vec<usize>,
    widths: Vec<usize>,
}

impl FormattedColumn {
    fn of(array: &dyn Array, cell_style: CellStyle, style: &Style) -> Result<Self> {
        let mut formatted = Self {
            text: Vec::with_capacity(array.len() * 8),
            starts: Vec::with_capacity(array.len() + 1),
            widths: Vec::with_capacity(array.len()),
        };
        formatted.starts.push(0);
        match (array.data_type(), cell_style) {
            (DataType::Int64, CellStyle::Plain) => {
                for value in array.as_primitive::<Int64Type>() {
                    match value {
                        Some(digit @ 0..=9) => formatted.text.push(b'0' + digit as u8),
                        Some(value) => formatted
                            .text
                            .extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
                        None => formatted.text.extend_from_slice(b"NULL"),
                    }
                    formatted.end_ascii_cell();
                }
            }
            (DataType::UInt64, CellStyle::Plain) => formatted
                .push_numbers(array.as_primitive::<UInt64Type>(), |value, text| {
                    _ = write!(text, "{value:#x}")
                }),
            (DataType::Float64, CellStyle::Percentage) => formatted
                .push_numbers(array.as_primitive::<Float64Type>(), |value, text| {
                    _ = write!(text, "{value:.2}")
                }),
            (DataType::Float64, CellStyle::Plain) => {
                let spelled = ArrayFormatter::try_new(array, &FormatOptions::new())?;
                for row in 0..array.len() {
                    match array.is_valid(row) {
                        true => _ = write!(formatted.text, "{}", spelled.value(row)),
                        false => formatted.text.extend_from_slice(b"NULL"),
                    }
                    formatted.end_ascii_cell();
                }
            }
            (DataType::Utf8View, CellStyle::Plain) => {
                for text in array.as_string_view() {
                    formatted.push(text.map(escape).as_deref());
                }
            }
            _ => cells(array, cell_style, style)?
                .iter()
                .for_each(|cell| formatted.push(cell.as_deref())),
        }
        formatted.text.extend_from_slice(&[b' '; SHORT_CELL]);
        Ok(formatted)
    }

    /// Each cell's bytes in `text`, and its width.
    #[inline]
    fn cells(&self, rows: Range<usize>) -> impl Iterator<Item = (Range<usize>, usize)> {
        let bytes = self.starts[rows.start..=rows.end].windows(2);
        bytes
            .map(|ends| ends[0]..ends[1])
            .zip(self.widths[rows].iter().copied())
    }

    #[inline]
    fn push(&mut self, cell: Option<&str>) {
        let Some(cell) = cell else {
            self.text.extend_from_slice(b"NULL");
            return self.end_ascii_cell();
        };
        self.text.extend_from_slice(cell.as_bytes());
        self.starts.push(self.text.len());
        self.widths.push(width(cell));
    }

    #[inline]
    fn end_ascii_cell(&mut self) {
        self.widths
            .push(self.text.len() - self.starts[self.widths.len()]);
        self.starts.push(self.text.len());
    }

    /// Spells each value once for a run of equal ones, which sorted results are full of.
    fn push_numbers<P: ArrowPrimitiveType>(
        &mut self,
        values: &PrimitiveArray<P>,
        spell: impl Fn(P::Native, &mut Vec<u8>),
    ) {
        let mut last: Option<(P::Native, Range<usize>)> = None;
        for value in values {
            let start = self.text.len();
            match (value, &last) {
                (None, _) => self.text.extend_from_slice(b"NULL"),
                (Some(value), Some((same, cell))) if value.is_eq(*same) => {
                    self.text.extend_from_within(cell.clone())
                }
                (Some(value), _) => {
                    spell(value, &mut self.text);
                    last = Some((value, start..self.text.len()));
                }
            }
            self.end_ascii_cell();
        }
    }
}

/// Writes the rows, and first widens the columns that they need wider.
pub fn write_rows(
    batch: &RecordBatch,
    columns: &mut [ScreenColumn],
    style: &Style,
    out: Sink,
) -> Result<()> {
    let spell = |column: &mut ScreenColumn| {
        let cell_style = CellStyle::of(batch.schema_ref().field(column.index), style);
        let formatted = FormattedColumn::of(batch.column(column.index), cell_style, style)?;
        column.width = formatted
            .widths
            .iter()
            .map(|&width| width.min(MAX_PADDED))
            .fold(column.width, usize::max);
        Ok(formatted)
    };
    let formatted: Vec<FormattedColumn> =
        columns.par_iter_mut().map(spell).collect::<Result<_>>()?;
    let lay_out = |first: usize| {
        let rows = first..batch.num_rows().min(first + ROWS_PER_TASK);
        lines(columns, &formatted, rows)
    };
    let texts: Vec<_> = (0..batch.num_rows())
        .into_par_iter()
        .step_by(ROWS_PER_TASK)
        .map(lay_out)
        .collect();
    Ok(texts.iter().try_for_each(|text| out.write_all(text))?)
}

/// Fills a grid of spaces column by column, since each such pass reads and writes in even steps.
fn lines(columns: &[ScreenColumn], formatted: &[FormattedColumn], rows: Range<usize>) -> Vec<u8> {
    // A very long cell, or one of wide or accented characters, has more bytes than its column is wide.
    let room = |(column, formatted): (&ScreenColumn, &FormattedColumn)| {
        let cells = formatted.cells(rows.clone());
        // Text at the end of a line is not padded.
        if !column.is_number
            && columns
                .last()
                .is_some_and(|last| last.index == column.index)
        {
            return cells.map(|(bytes, _)| bytes.len()).max().unwrap_or(0) + GAP;
        }
        let excess =
            cells.map(|(bytes, width)| bytes.len().saturating_sub(width.min(column.width)));
        column.width + excess.max().unwrap_or(0) + GAP
    };
    // The last gap becomes the line's end, so lines that are all full need not be moved.
    let stride = columns
        .iter()
        .zip(formatted)
        .map(room)
        .sum::<usize>()
        .saturating_sub(GAP)
        + 1;
    let mut grid = vec![b' '; stride * rows.len()];
    // For each line, where its next cell goes, and where its text ends.
    let mut cursors = vec![(0, 0); rows.len()];
    for (column, formatted) in columns.iter().zip(formatted) {
        let lines = grid.chunks_exact_mut(stride).zip(&mut cursors);
        for ((bytes, width), (line, (at, end))) in formatted.cells(rows.clone()).zip(lines) {
            let (padding, length) = (column.width.saturating_sub(width), bytes.len());
            let start = *at + if column.is_number { padding } else { 0 };
            if length <= SHORT_CELL && start + 2 * SHORT_CELL <= stride {
                let cell = &mut line[start..][..2 * SHORT_CELL];
                cell[..SHORT_CELL].copy_from_slice(&formatted.text[bytes.start..][..SHORT_CELL]);
                cell[length..][..SHORT_CELL].fill(b' ');
            } else {
                line[start..][..length].copy_from_slice(&formatted.text[bytes]);
            }
            *end = if length > 0 { start + length } else { *end };
            *at += length + padding + GAP;
        }
    }
    let mut length = 0;
    for (row, (_, end)) in cursors.into_iter().enumerate() {
        if length < row * stride {
            grid.copy_within(row * stride..row * stride + end, length);
        }
        grid[length + end] = b'\n';
        length += end + 1;
    }
    grid.truncate(length);
    grid.shrink_to_fit();
    grid
}
