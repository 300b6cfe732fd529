//! The later rows of a long table in a pipe or a file. Nothing is cut or coloured there, so they are laid out in parallel.

use datafusion::arrow::{
    array::{Array, AsArray, RecordBatch},
    datatypes::{DataType, Int64Type},
};
use rayon::prelude::*;

use super::{
    Sink, Style,
    cells::{CellStyle, cells, escape, width},
    layout::{GAP, ScreenColumn},
};
use crate::error::Result;

const ROWS_PER_TASK: usize = 512;

/// A column's cells, end to end.
struct FormattedColumn {
    text: String,
    /// For each cell, where it starts and ends, and its width.
    cells: Vec<(usize, usize, usize)>,
}

impl FormattedColumn {
    fn of(array: &dyn Array, cell_style: CellStyle, style: &Style) -> Result<Self> {
        let mut formatted = Self {
            text: String::with_capacity(array.len() * 8),
            cells: Vec::with_capacity(array.len()),
        };
        let mut push = |cell: Option<&str>| {
            let (start, cell) = (formatted.text.len(), cell.unwrap_or("NULL"));
            formatted.text += cell;
            formatted
                .cells
                .push((start, formatted.text.len(), width(cell)));
        };
        let mut digits = itoa::Buffer::new();
        match (array.data_type(), cell_style) {
            (DataType::Int64, CellStyle::Plain) => {
                for value in array.as_primitive::<Int64Type>() {
                    push(value.map(|value| digits.format(value)));
                }
            }
            (DataType::Utf8View, CellStyle::Plain) => {
                for text in array.as_string_view() {
                    push(text.map(escape).as_deref());
                }
            }
            _ => cells(array, cell_style, style)?
                .iter()
                .for_each(|cell| push(cell.as_deref())),
        }
        Ok(formatted)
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
            .cells
            .iter()
            .map(|cell| cell.2)
            .fold(column.width, usize::max);
        Ok(formatted)
    };
    let formatted: Vec<FormattedColumn> =
        columns.par_iter_mut().map(spell).collect::<Result<_>>()?;
    let line_length = columns
        .iter()
        .map(|column| column.width + GAP)
        .sum::<usize>()
        + 1;
    let lay_out = |first: usize| {
        let rows = first..batch.num_rows().min(first + ROWS_PER_TASK);
        // Cells are copied onto spaces. One of wide characters may take more bytes than columns.
        let bytes = |formatted: &FormattedColumn| {
            formatted.cells[rows.end - 1].1 - formatted.cells[first].0
        };
        let mut text =
            vec![b' '; line_length * rows.len() + formatted.iter().map(bytes).sum::<usize>()];
        let mut end_of_text = 0;
        for row in rows {
            let mut at = end_of_text;
            for (column, formatted) in columns.iter().zip(&formatted) {
                let (start, end, width) = formatted.cells[row];
                let padding = column.width - width;
                at += if column.is_number { padding } else { 0 };
                if start < end {
                    text[at..at + end - start]
                        .copy_from_slice(&formatted.text.as_bytes()[start..end]);
                    at += end - start;
                    end_of_text = at;
                }
                at += GAP + if column.is_number { 0 } else { padding };
            }
            text[end_of_text] = b'\n';
            end_of_text += 1;
        }
        text.truncate(end_of_text);
        text
    };
    let texts: Vec<_> = (0..batch.num_rows())
        .into_par_iter()
        .step_by(ROWS_PER_TASK)
        .map(lay_out)
        .collect();
    Ok(texts.iter().try_for_each(|text| out.write_all(text))?)
}
