use std::sync::Arc;

use datafusion::arrow::{
    array::{Array, ArrayRef, AsArray, StringViewArray, StringViewBuilder},
    datatypes::{DataType, Int64Type},
};
use perf_recording::symbols::names::folded::FRAME_SEMICOLON;

use super::{
    Doc, ScalarFunction, argument,
    numbers::{bits, floats},
    stacks::stacks_of,
};
use crate::error::Result;

const MAX_BAR_WIDTH: f64 = 1000.0;

fn texts<S: AsRef<str>>(values: impl Iterator<Item = Option<S>>) -> Result<ArrayRef> {
    Ok(Arc::new(values.collect::<StringViewArray>()))
}

pub fn all() -> Vec<ScalarFunction> {
    let hex = Doc {
        usage: "hex(n)",
        text: "The number as text, as in `0x7f00`.",
        example: "select hex(ip) from samples limit 3",
    };
    let bar = Doc {
        usage: "bar(value, full [, width])",
        text: "A bar that is `width` characters long, 30 by default, when value reaches full.",
        example: "select comm, bar(count(*), max(count(*)) over ()) from samples group by 1",
    };
    let fold = Doc {
        usage: "fold(stack)",
        text: "The frames joined by `;`, root first. A `;` inside a name becomes the wide `；`.",
        example: "select fold(stack), sum(period) from samples group by 1",
    };
    let ranges = Doc {
        usage: "ranges(list)",
        text: "A list of integers as text, as in `0-3,8`.",
        example: "select ranges(array_agg(distinct tid)) from samples",
    };
    vec![
        ScalarFunction::new(hex, 1..=1, DataType::Utf8View, |arguments| {
            texts(
                bits(&arguments[0])?
                    .iter()
                    .map(|value| Some(format!("{:#x}", value?))),
            )
        }),
        ScalarFunction::new(bar, 2..=3, DataType::Utf8View, bars),
        ScalarFunction::new(fold, 1..=1, DataType::Utf8View, folded),
        ScalarFunction::new(ranges, 1..=1, DataType::Utf8View, spelled_ranges),
    ]
}

fn bars(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (values, fulls, widths) = (
        floats(&arguments[0])?,
        floats(&arguments[1])?,
        arguments.get(2).map(floats).transpose()?,
    );
    texts(
        values
            .iter()
            .zip(&fulls)
            .enumerate()
            .map(|(row, (value, full))| {
                let width = widths.as_ref().map_or(Some(30.0), |widths| {
                    widths.is_valid(row).then(|| widths.value(row))
                })?;
                let eighths = ((value? / full?).clamp(0.0, 1.0) * width.min(MAX_BAR_WIDTH) * 8.0)
                    .round() as usize;
                Some("█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8])
            }),
    )
}

fn folded(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let stacks = &stacks_of(&arguments[0])?;
    let (names, mut lines, mut line) = (
        stacks.values().as_string_view(),
        StringViewBuilder::new(),
        String::new(),
    );
    for (row, ends) in stacks.value_offsets().windows(2).enumerate() {
        let name = |index| {
            if names.is_valid(index) {
                names.value(index)
            } else {
                "[unknown]"
            }
        };
        let root_first = (ends[0] as usize..ends[1] as usize).rev().map(name);
        line.clear();
        line.extend(root_first.clone().flat_map(|name| [name, ";"]));
        // One search of the line is far quicker than one of each name.
        if memchr::memchr_iter(b';', line.as_bytes()).count() > root_first.len() {
            line = root_first
                .map(|name| name.replace(';', FRAME_SEMICOLON) + ";")
                .collect();
        }
        line.pop();
        lines.append_option(stacks.is_valid(row).then_some(&line));
    }
    Ok(Arc::new(lines.finish()))
}

fn spelled_ranges(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let lists = argument(&arguments[0], &DataType::new_list(DataType::Int64, true))?;
    let lists = lists.as_list::<i32>();
    let values = lists.values().as_primitive::<Int64Type>();
    let (mut texts, mut numbers, mut text) = (StringViewBuilder::new(), Vec::new(), String::new());
    for (row, ends) in lists.value_offsets().windows(2).enumerate() {
        let known = (ends[0] as usize..ends[1] as usize).filter(|&index| values.is_valid(index));
        numbers.clear();
        numbers.extend(known.map(|index| values.value(index)));
        numbers.sort_unstable();
        numbers.dedup();
        text.clear();
        for run in numbers.chunk_by(|a, b| a + 1 == *b) {
            text += itoa::Buffer::new().format(run[0]);
            if let [_, .., last] = run {
                text.extend(["-", itoa::Buffer::new().format(*last)]);
            }
            text.push(',');
        }
        texts.append_option(text.strip_suffix(',').filter(|_| lists.is_valid(row)));
    }
    Ok(Arc::new(texts.finish()))
}
