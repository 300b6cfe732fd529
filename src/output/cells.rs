//! Values for people: addresses in hex, readable durations, and text that cannot drive a terminal.

use std::borrow::Cow;

use datafusion::arrow::{
    array::{Array, AsArray, RecordBatch},
    compute::cast,
    datatypes::{DataType, Field, Float64Type, UInt64Type},
    util::display::{ArrayFormatter, FormatOptions},
};
use unicode_width::UnicodeWidthStr;

use super::Style;
use crate::{error::Result, units};

/// Nearly all text is. Without an early exit, the loop takes many bytes at a time.
fn is_printable_ascii(text: &str) -> bool {
    text.bytes()
        .fold(true, |all, byte| all & (b' '..=b'~').contains(&byte))
}

/// How many columns of a terminal the text takes.
pub fn width(text: &str) -> usize {
    if is_printable_ascii(text) {
        text.len()
    } else {
        text.width()
    }
}

/// A control character, or one that reorders text.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out the unsafe characters.
pub fn escape(text: &str) -> Cow<'_, str> {
    if is_printable_ascii(text) || !text.contains(is_unsafe) {
        return text.into();
    }
    let spell = |c: char| match c {
        _ if !is_unsafe(c) => c.to_string(),
        '\n' | '\r' | '\t' | '\u{80}'.. => c.escape_default().to_string(),
        _ => format!("\\x{:02x}", u32::from(c)),
    };
    text.chars().map(spell).collect()
}

/// Spells out what would drive a terminal in an error or a note, since those quote names from recordings.
pub fn escape_lines(text: &str) -> String {
    text.lines().map(escape).collect::<Vec<_>>().join("\n")
}

pub fn readable_duration(nanoseconds: f64) -> String {
    match [(1e9, "s"), (1e6, "ms"), (1e3, "µs")]
        .into_iter()
        .find(|(size, _)| nanoseconds.abs() >= *size)
    {
        Some((size, unit)) => format!("{:.3} {unit:2}", nanoseconds / size),
        None => format!("{nanoseconds:.0} ns"),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CellStyle {
    Plain,
    Duration,
    Percentage,
}

impl CellStyle {
    /// Units appear only on a terminal, since scripts read tables too.
    pub fn of(field: &Field, style: &Style) -> Self {
        let name = field.name().to_lowercase();
        let is_share = if name.contains('(') {
            name.starts_with("percent(") && name.ends_with(')')
        } else {
            name.split('_').any(|word| word == "percent") || name == "period_change"
        };
        match field.data_type() {
            DataType::Int64 | DataType::Float64 | DataType::List(_)
                if style.width.is_some() && units::is_duration(field) =>
            {
                Self::Duration
            }
            DataType::Float64 if is_share => Self::Percentage,
            _ => Self::Plain,
        }
    }
}

/// A number that is exact to nine decimals, such as a time in seconds, stays whole. Others get four
/// significant digits, and at least two decimals.
fn rounded(value: f64) -> String {
    let exact = format!("{value:?}");
    match value.abs() {
        _ if exact
            .split_once('.')
            .is_none_or(|(_, decimals)| decimals.len() <= 9 && exact.len() < 17) =>
        {
            exact
        }
        ..1e-6 => format!("{value:.3e}"),
        size => format!(
            "{value:.*}",
            (3.0 - size.log10().floor()).clamp(2.0, 9.0) as usize
        ),
    }
}

/// The cells of a batch's column. Where the rows name their events, the periods of clocks show as time.
pub fn cells_in(batch: &RecordBatch, column: usize, style: &Style) -> Result<Vec<Option<String>>> {
    let (field, array) = (batch.schema_ref().field(column), batch.column(column));
    let mut spelled = cells(array, CellStyle::of(field, style), style)?;
    let events = batch
        .column_by_name("event")
        .and_then(|events| events.as_string_view_opt());
    if let Some(events) = events.filter(|_| style.width.is_some() && units::is_period(field)) {
        let times = cells(array, CellStyle::Duration, style)?;
        for ((cell, time), event) in spelled.iter_mut().zip(times).zip(events) {
            if event.is_some_and(units::is_clock) {
                *cell = time;
            }
        }
    }
    Ok(spelled)
}

/// The cells of one column, with `None` for NULL.
pub fn cells(array: &dyn Array, reading: CellStyle, style: &Style) -> Result<Vec<Option<String>>> {
    let floats = |spell: fn(f64) -> String| -> Result<_> {
        Ok(cast(array, &DataType::Float64)?
            .as_primitive::<Float64Type>()
            .iter()
            .map(|value| value.map(spell))
            .collect())
    };
    match (array.data_type(), reading) {
        (kind, CellStyle::Duration) if !kind.is_list() => floats(readable_duration),
        (_, CellStyle::Percentage) if style.width.is_some() => {
            floats(|value| format!("{value:.2}%"))
        }
        (_, CellStyle::Percentage) => floats(|value| format!("{value:.2}")),
        (DataType::Float64 | DataType::Float32, _) if style.width.is_some() => floats(rounded),
        (DataType::UInt64, _) => Ok(array
            .as_primitive::<UInt64Type>()
            .iter()
            .map(|value| Some(format!("{:#x}", value?)))
            .collect()),
        (DataType::Utf8View, _) => Ok(array
            .as_string_view()
            .iter()
            .map(|text| Some(escape(text?).into()))
            .collect()),
        (DataType::List(_), _) => {
            let spell = |items: &dyn Array| -> Result<_> {
                let items = cells(items, reading, style)?;
                Ok(format!(
                    "[{}]",
                    items
                        .iter()
                        .map(|item| match reading {
                            CellStyle::Duration => item.as_deref().map_or("NULL", str::trim_end),
                            _ => item.as_deref().unwrap_or("NULL"),
                        })
                        .collect::<Vec<_>>()
                        .join(", ")
                ))
            };
            array
                .as_list::<i32>()
                .iter()
                .map(|items| items.as_deref().map(spell).transpose())
                .collect()
        }
        _ => {
            let (values, nulls) = (
                ArrayFormatter::try_new(array, &FormatOptions::new())?,
                array.logical_nulls(),
            );
            let cell = |row| {
                nulls
                    .as_ref()
                    .is_none_or(|nulls| nulls.is_valid(row))
                    .then(|| escape(&values.value(row).to_string()).into_owned())
            };
            Ok((0..array.len()).map(cell).collect())
        }
    }
}
