//! Functions of times, which are nanoseconds, and of SQL's intervals and timestamps beside them.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{ArrayRef, AsArray, Int64Array},
        datatypes::{DataType, IntervalMonthDayNanoType, IntervalUnit, TimeUnit},
    },
    logical_expr::ScalarUDF,
};

use super::{Doc, ScalarFunction, argument};
use crate::error::{Error, Result, fail};

const DAY: i64 = 86_400_000_000_000;
/// Monday, 3 January 2000, so that buckets of weeks start on Mondays.
const TIMESTAMP_ORIGIN: i64 = 10_959 * DAY;

pub fn is_interval(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Interval(_) | DataType::Duration(_))
}

fn nanoseconds_function() -> ScalarFunction {
    let doc = Doc {
        usage: "nanoseconds(interval)",
        text: "An interval as an integer. Beside a number, an interval becomes one by itself.",
        example: "select nanoseconds(interval '1.5 seconds')",
    };
    ScalarFunction::new(doc, 1..=1, DataType::Int64, |arguments| {
        Ok(Arc::new(integers(&arguments[0])?))
    })
}

pub fn nanoseconds() -> ScalarUDF {
    nanoseconds_function().into()
}

pub(super) fn all() -> Vec<ScalarFunction> {
    let bucket = Doc {
        usage: "time_bucket(width, time [, origin])",
        text: "The start of the bucket that holds the time, which is nanoseconds or a timestamp. The width is a duration or an interval.",
        example: "select time_bucket(100ms, elapsed) as start, count(*) from samples group by 1 order by 1",
    };
    vec![
        nanoseconds_function(),
        ScalarFunction::new(bucket, 2..=3, DataType::Null, buckets).typed_like(1),
    ]
}

/// The type in which a point in time counts nanoseconds.
fn precise(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Nanosecond, zone.clone()),
        DataType::Date32 | DataType::Date64 => DataType::Timestamp(TimeUnit::Nanosecond, None),
        DataType::Duration(_) => DataType::Duration(TimeUnit::Nanosecond),
        _ => DataType::Int64,
    }
}

/// Any time or length of time in nanoseconds.
pub fn integers(values: &ArrayRef) -> Result<Int64Array> {
    let kind = values.data_type();
    if matches!(kind, DataType::Interval(_)) || kind.is_string() {
        let intervals = argument(values, &DataType::Interval(IntervalUnit::MonthDayNano))?;
        return intervals
            .as_primitive::<IntervalMonthDayNanoType>()
            .try_unary(|interval| {
                if interval.months != 0 {
                    fail!("a month has no fixed length; write days, or use date_trunc or date_bin");
                }
                let days = i64::from(interval.days).checked_mul(DAY);
                days.and_then(|days| days.checked_add(interval.nanoseconds))
                    .ok_or_else(|| Error::new("an interval does not fit in 64 bits of nanoseconds"))
            });
    }
    let values = argument(&argument(values, &precise(kind))?, &DataType::Int64)?;
    Ok(values.as_primitive().clone())
}

fn buckets(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let kind = arguments[1].data_type();
    let is_on_calendar = |kind| matches!(precise(kind), DataType::Timestamp(..));
    if kind.is_null() {
        return Ok(Arc::clone(&arguments[1]));
    } else if arguments[0].data_type().is_floating() || !(kind.is_integer() || is_on_calendar(kind))
    {
        fail!("time_bucket takes a width such as 100ms, and then whole nanoseconds or a timestamp");
    }
    let usual = if is_on_calendar(kind) {
        TIMESTAMP_ORIGIN
    } else {
        0
    };
    let origins: Int64Array = match arguments.get(2) {
        Some(origins) if is_on_calendar(origins.data_type()) => integers(origins)?,
        Some(offsets) => integers(offsets)?.unary(|offset| offset.wrapping_add(usual)),
        None => Int64Array::from_value(usual, arguments[1].len()),
    };
    let (widths, times) = (integers(&arguments[0])?, integers(&arguments[1])?);
    let start = |((width, time), origin): ((Option<i64>, Option<i64>), Option<i64>)| match (
        width, time, origin,
    ) {
        (Some(..=0), ..) => fail!("a bucket's width must be above 0"),
        (Some(width), Some(time), Some(origin)) => Ok(Some(
            time.wrapping_sub(time.wrapping_sub(origin).rem_euclid(width)),
        )),
        _ => Ok(None),
    };
    let starts: Result<Int64Array> = widths.iter().zip(&times).zip(&origins).map(start).collect();
    argument(
        &argument(&(Arc::new(starts?) as ArrayRef), &precise(kind))?,
        kind,
    )
}
