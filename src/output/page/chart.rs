//! A series over time as line charts: one for each column of numbers, with a line for each value of the other columns.

use std::collections::BTreeMap;

use datafusion::arrow::{
    array::{AsArray, RecordBatch},
    compute::cast,
    datatypes::{DataType, Field, Float64Type},
};

use super::{html as text, paragraph};
use crate::{
    error::Result,
    output::{
        Style,
        cells::{CellStyle, cells, readable_duration},
    },
    units,
};

const WIDTH: f64 = 1200.0;
const HEIGHT: f64 = 220.0;
const LEFT: f64 = 90.0;
const MAX_CHARTS: usize = 6;
/// As many as the style sheet has colours.
const MAX_LINES: usize = 8;
/// With more points, a line has no dot for each.
const MAX_DOTS: usize = 200;
const TIMES: [&str; 14] = [
    "elapsed",
    "time",
    "bucket",
    "t",
    "ts",
    "timestamp",
    "ms",
    "millisecond",
    "s",
    "sec",
    "second",
    "seconds",
    "minute",
    "hour",
];

/// Each line's rows, in the order of their times, by its name.
type Lines = BTreeMap<String, Vec<usize>>;

fn is_time(field: &Field) -> bool {
    let (name, kind) = (field.name().to_lowercase(), field.data_type());
    matches!(kind, DataType::Timestamp(..))
        || (kind.is_numeric()
            && (TIMES.contains(&&*name)
                || ["time_", "elapsed_"].iter().any(|start| {
                    name.strip_prefix(start)
                        .is_some_and(|unit| TIMES.contains(&unit))
                })))
}

/// Whether the column tells one line from another, though it may be a number.
fn is_label(field: &Field) -> bool {
    let name = field.name();
    ["pid", "tid", "cpu"].contains(&&**name)
        || name.ends_with("_id")
        || !field.data_type().is_numeric()
        || *field.data_type() == DataType::UInt64
}

fn numbers(rows: &RecordBatch, column: usize) -> Result<Vec<Option<f64>>> {
    let mut array = rows.column(column).clone();
    if matches!(array.data_type(), DataType::Timestamp(..)) {
        array = cast(&array, &DataType::Int64)?;
    }
    let array = cast(&array, &DataType::Float64)?;
    Ok(array
        .as_primitive::<Float64Type>()
        .iter()
        .map(|value| value.filter(|it| it.is_finite()))
        .collect())
}

/// `None` unless each line has one row for a time, and some line has several.
fn lines(rows: &RecordBatch, time: usize, times: &[Option<f64>]) -> Result<Option<Lines>> {
    let mut labels = Vec::new();
    for (column, field) in rows.schema_ref().fields().iter().enumerate() {
        // A bar is a number drawn as text.
        if column != time && is_label(field) && !field.name().starts_with("bar") {
            let values = cells(rows.column(column), CellStyle::Plain, &Style::default())?;
            labels.extend(
                values
                    .windows(2)
                    .any(|pair| pair[0] != pair[1])
                    .then_some(values),
            );
        }
    }
    let mut lines = Lines::new();
    for row in (0..times.len()).filter(|&row| times[row].is_some()) {
        let name = Vec::from_iter(
            labels
                .iter()
                .map(|values| values[row].as_deref().unwrap_or("NULL")),
        )
        .join(" ");
        lines.entry(name).or_default().push(row);
    }
    let time_of = |row: usize| times[row].unwrap_or_default();
    lines
        .values_mut()
        .for_each(|rows| rows.sort_by(|&a, &b| time_of(a).total_cmp(&time_of(b))));
    let is_series = lines
        .values()
        .all(|rows| rows.windows(2).all(|pair| times[pair[0]] != times[pair[1]]));
    Ok((is_series && lines.values().any(|rows| rows.len() > 1)).then_some(lines))
}

/// The length of a bucket, if the times are those of buckets.
fn common_step(times: &[Option<f64>]) -> Option<f64> {
    let mut times = Vec::from_iter(times.iter().flatten().copied());
    times.sort_by(f64::total_cmp);
    times.dedup();
    let gaps = || times.windows(2).map(|pair| pair[1] - pair[0]);
    let step = gaps().min_by(f64::total_cmp)?;
    let is_regular = gaps().all(|gap| (gap / step - (gap / step).round()).abs() < 1e-3);
    // Any whole times are multiples of 1.
    (is_regular && 2 * gaps().filter(|gap| *gap < 1.5 * step).count() >= times.len() - 1)
        .then_some(step)
}

fn spelled(field: &Field, value: f64) -> String {
    match value {
        _ if units::is_duration(field) => readable_duration(value).trim_end().into(),
        _ if value.abs() >= 1000.0 => format!("{value:.0}"),
        _ => format!("{value:.3e}")
            .parse::<f64>()
            .unwrap_or(value)
            .to_string(),
    }
}

/// The least and the greatest, kept apart.
fn range(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let (least, most) = values.fold((f64::MAX, f64::MIN), |(least, most), value| {
        (least.min(value), most.max(value))
    });
    (least, if most > least { most } else { least + 1.0 })
}

fn chart(
    rows: &RecordBatch,
    (time, times): (usize, &[Option<f64>]),
    column: usize,
    lines: &Lines,
) -> Result<String> {
    let (values, fields) = (numbers(rows, column)?, rows.schema_ref().fields());
    let point = |row: &usize| Some((*row, times[*row]?, values[*row]?));
    let mut lines = Vec::from_iter(
        lines
            .iter()
            .map(|(name, rows)| (name, Vec::from_iter(rows.iter().filter_map(point)))),
    );
    let area = |points: &[(usize, f64, f64)]| points.iter().map(|point| point.2.abs()).sum::<f64>();
    lines.sort_by(|a, b| area(&b.1).total_cmp(&area(&a.1)));
    let hidden = lines.split_off(lines.len().min(MAX_LINES)).len();
    let points = || lines.iter().flat_map(|line| &line.1);
    let ((first, last), (low, high)) = (
        range(points().map(|it| it.1)),
        range(points().map(|it| it.2).chain([0.0])),
    );
    let x = |time: f64| LEFT + (time - first) / (last - first) * (WIDTH - LEFT - 10.0);
    let y = |value: f64| 10.0 + (high - value) / (high - low) * (HEIGHT - 35.0);
    let moment = |row: usize| -> Result<String> {
        let style = CellStyle::of(
            &fields[time],
            &Style {
                width: Some(usize::MAX),
                ..Style::default()
            },
        );
        Ok(text(
            cells(&rows.column(time).slice(row, 1), style, &Style::default())?[0]
                .as_deref()
                .unwrap_or_default()
                .trim_end(),
        ))
    };

    let (name, mut svg, mut legend) = (text(fields[column].name()), String::new(), String::new());
    for value in [low, (low + high) / 2.0, high] {
        let (y, label) = (y(value), spelled(&fields[column], value));
        svg += &format!(
            r#"<path class="grid" d="M{LEFT} {y:.1}H{WIDTH}"/><text x="{}" y="{y:.1}" dy="4" text-anchor="end">{label}</text>"#,
            LEFT - 8.0
        );
    }
    for (share, anchor) in [(0.0, "start"), (0.5, "middle"), (1.0, "end")] {
        let distance = |time: f64| (time - first - share * (last - first)).abs();
        let nearest = points().min_by(|a, b| distance(a.1).total_cmp(&distance(b.1)));
        if let Some(&(row, time, _)) =
            nearest.filter(|point| distance(point.1) < (last - first) / 4.0)
        {
            svg += &format!(
                r#"<text x="{:.1}" y="{}" text-anchor="{anchor}">{}</text>"#,
                x(time),
                HEIGHT - 6.0,
                moment(row)?
            );
        }
    }
    let step = common_step(times);
    for (index, (label, points)) in lines.iter().enumerate() {
        // A line breaks where a bucket has no value.
        let stretches = points.chunk_by(|a, b| {
            step.is_none_or(|step| b.1 - a.1 < 1.5 * step || x(b.1) - x(a.1) < 1.0)
        });
        let path = String::from_iter(stretches.map(|stretch| {
            // Of the points on one pixel, only the lowest and the highest show.
            let extremes = stretch
                .chunk_by(|a, b| x(a.1) as i64 == x(b.1) as i64)
                .flat_map(|run| {
                    let by_value =
                        |a: &&(usize, f64, f64), b: &&(usize, f64, f64)| a.2.total_cmp(&b.2);
                    run.iter()
                        .min_by(by_value)
                        .into_iter()
                        .chain(run.iter().max_by(by_value).filter(|_| run.len() > 1))
                });
            format!(
                "M{}h0",
                String::from_iter(extremes.map(|point| format!(
                    "{:.1},{:.1} ",
                    x(point.1),
                    y(point.2)
                )))
            )
        }));
        svg += &format!(r#"<g class="line line-{index}"><path d="{path}"/>"#);
        for &(row, time, value) in points.iter().filter(|_| points.len() <= MAX_DOTS) {
            let title = format!(
                "{} {}: {}",
                text(label),
                moment(row)?,
                spelled(&fields[column], value)
            );
            svg += &format!(
                r#"<circle cx="{:.1}" cy="{:.1}" r="3"><title>{}</title></circle>"#,
                x(time),
                y(value),
                title.trim()
            );
        }
        svg += "</g>\n";
        legend.extend(
            (!label.is_empty())
                .then(|| format!(r#" <span class="key line-{index}">{}</span>"#, text(label))),
        );
    }
    legend.extend((hidden > 0).then(|| format!(" <span>{hidden} lower lines are left out</span>")));
    let caption = format!("{name} by {}", text(fields[time].name()));
    Ok(format!(
        "<figure class=\"chart\"><figcaption><b>{caption}</b>{legend}</figcaption>\n\
         <svg viewBox=\"0 0 {WIDTH} {HEIGHT}\" role=\"img\" aria-label=\"{caption}\">{svg}</svg></figure>\n"
    ))
}

/// Nothing, unless the rows are a series over time. `is_whole` tells whether they are all of the result.
pub fn html(rows: &RecordBatch, is_whole: bool) -> Result<String> {
    let fields = rows.schema_ref().fields();
    let Some(time) = fields.iter().position(|field| is_time(field)) else {
        return Ok(String::new());
    };
    let times = numbers(rows, time)?;
    let Some(lines) = lines(rows, time, &times)? else {
        return Ok(String::new());
    };
    let is_drawn = |&column: &usize| {
        !is_time(&fields[column])
            && !is_label(&fields[column])
            && rows.column(column).null_count() < rows.num_rows()
    };
    let columns = Vec::from_iter((0..fields.len()).filter(is_drawn));
    let charts = columns
        .iter()
        .take(MAX_CHARTS)
        .map(|&column| chart(rows, (time, &times), column, &lines));
    let mut out = charts.collect::<Result<String>>()?;
    if columns.len() > MAX_CHARTS {
        out += &paragraph(
            "note",
            &format!("Only the first {MAX_CHARTS} columns of numbers are drawn."),
        );
    }
    if !is_whole && !columns.is_empty() {
        out += &paragraph(
            "note",
            &format!(
                "Only the first {} rows are drawn; group them by a longer time.",
                rows.num_rows()
            ),
        );
    }
    Ok(out)
}
