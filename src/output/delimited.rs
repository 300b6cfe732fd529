//! The rows of CSV and TSV. Most cells are like one shortly before, so each column's distinct cells are spelled first,
//! and the rows are then copied together.

use super::values::Values;
use crate::slots::slot_of;

const SLOT_BITS: u32 = 8;
/// A cell up to this long is copied with two moves, together with whatever follows it.
const SHORT_CELL: usize = 32;

/// Where a cell lies in the text of all, with the delimiter after it.
#[derive(Clone, Copy, Default)]
struct Cell {
    start: usize,
    length: usize,
}

/// `write_text` quotes a text as it needs.
pub fn rows(
    columns: &[(&str, Values)],
    count: usize,
    delimiter: u8,
    write_text: impl Fn(&str, &mut Vec<u8>),
) -> Vec<u8> {
    /// So many rows of cells stay in the cache.
    const BLOCK: usize = 256;
    let slots = count.next_power_of_two().min(1 << SLOT_BITS);
    let mut recent = vec![(0, Cell::default()); columns.len() * slots];
    let mut cells = vec![Cell::default(); columns.len() * BLOCK.min(count)];
    let (mut text, mut out) = (Vec::new(), Vec::with_capacity(count * columns.len() * 16));
    for first in (0..count).step_by(BLOCK) {
        let rows = first..count.min(first + BLOCK);
        let cells = &mut cells[..columns.len() * rows.len()];
        for (place, ((_, values), recent)) in columns
            .iter()
            .zip(recent.chunks_exact_mut(slots))
            .enumerate()
        {
            let mut spell = |row| {
                let start = text.len();
                if !values.is_null(row) {
                    values.plain(row, &mut text, &write_text);
                }
                text.push(if place + 1 < columns.len() {
                    delimiter
                } else {
                    b'\n'
                });
                Cell {
                    start,
                    length: text.len() - start,
                }
            };
            let own = &mut cells[place..];
            values.for_each_identity(rows.clone(), |row, identity| {
                own[(row - first) * columns.len()] = match identity {
                    Some(identity) => {
                        let known = &mut recent[slot_of(identity, SLOT_BITS) & (slots - 1)];
                        if known.0 != identity || known.1.length == 0 {
                            *known = (identity, spell(row));
                        }
                        known.1
                    }
                    None => spell(row),
                }
            });
        }
        text.extend([0; SHORT_CELL]);
        append_cells(cells, &text, &mut out);
    }
    // A row without columns is an empty line.
    out.resize(out.len().max(count), b'\n');
    out
}

/// `text` ends with [`SHORT_CELL`] spare bytes.
fn append_cells(cells: &[Cell], text: &[u8], out: &mut Vec<u8>) {
    let mut end = out.len();
    out.resize(
        end + cells.iter().map(|cell| cell.length).sum::<usize>() + SHORT_CELL,
        0,
    );
    let bytes = &mut out[..];
    for &Cell { start, length } in cells {
        if length <= SHORT_CELL {
            bytes[end..][..SHORT_CELL].copy_from_slice(&text[start..][..SHORT_CELL]);
        } else {
            bytes[end..][..length].copy_from_slice(&text[start..][..length]);
        }
        end += length;
    }
    out.truncate(end);
}
