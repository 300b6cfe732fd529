use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, UInt64Array},
        datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, UInt64Type},
    },
    logical_expr::{ScalarUDF, Volatility},
};

use super::{Doc, ScalarFunction, argument};
use crate::error::{Result, fail};

/// The type that CASE, UNION and their like give signed and unsigned numbers together.
pub const MIXED_INTEGERS: DataType = DataType::Decimal128(20, 0);

/// The 64 bits of any integer.
pub fn bits(array: &ArrayRef) -> Result<UInt64Array> {
    if array.data_type().is_signed_integer() {
        return Ok(argument(array, &DataType::Int64)?
            .as_primitive::<Int64Type>()
            .unary(i64::cast_unsigned));
    }
    if *array.data_type() == MIXED_INTEGERS {
        return Ok(array
            .as_primitive::<Decimal128Type>()
            .unary(|value| value as u64));
    }
    Ok(argument(array, &DataType::UInt64)?
        .as_primitive::<UInt64Type>()
        .clone())
}

pub fn floats(array: &ArrayRef) -> Result<Float64Array> {
    Ok(argument(array, &DataType::Float64)?
        .as_primitive::<Float64Type>()
        .clone())
}

fn unsigned_function() -> ScalarFunction {
    let doc = Doc {
        usage: "unsigned(n)",
        text: "The same 64 bits as an unsigned number, which tables show in hex.",
        example: "select unsigned(-64)",
    };
    ScalarFunction::new(doc, 1..=1, DataType::UInt64, |arguments| {
        Ok(Arc::new(bits(&arguments[0])?))
    })
}

pub fn unsigned() -> ScalarUDF {
    unsigned_function().into()
}

pub(super) fn all() -> Vec<ScalarFunction> {
    let signed = Doc {
        usage: "signed(n)",
        text: "The same 64 bits as a signed number, which tables show in decimal.",
        example: "select signed(end_addr - start_addr) as size from mmaps",
    };
    let percent = Doc {
        usage: "percent(part, whole)",
        text: "100 × part ÷ whole with its fraction, or NULL if whole is 0. Plain `/` on integers truncates.",
        example: "select percent(count(symbol), count(*)) from samples",
    };
    let power = Doc {
        usage: "power_of_two(n)",
        text: "The greatest power of two that is not above n, or 0 below 1: the bucket of a histogram.",
        example: "select power_of_two(period) as bucket, count(*) from samples group by 1 order by 1",
    };
    vec![
        unsigned_function(),
        ScalarFunction::new(signed, 1..=1, DataType::Int64, |arguments| {
            Ok(Arc::new(
                bits(&arguments[0])?.unary::<_, Int64Type>(u64::cast_signed),
            ))
        }),
        ScalarFunction::new(percent, 2..=2, DataType::Float64, |arguments| {
            let (parts, wholes) = (floats(&arguments[0])?, floats(&arguments[1])?);
            let share = |(part, whole): (Option<f64>, Option<f64>)| {
                Some(100.0 * part? / whole.filter(|&whole| whole != 0.0)?)
            };
            Ok(Arc::new(
                parts
                    .iter()
                    .zip(&wholes)
                    .map(share)
                    .collect::<Float64Array>(),
            ))
        }),
        ScalarFunction::new(power, 1..=1, DataType::Int64, |arguments| {
            let values = argument(&arguments[0], &DataType::Int64)?;
            Ok(Arc::new(
                values
                    .as_primitive::<Int64Type>()
                    .unary::<_, Int64Type>(|value| value.checked_ilog2().map_or(0, |log| 1 << log)),
            ))
        }),
        assertion(),
    ]
}

fn assertion() -> ScalarFunction {
    let doc = Doc {
        usage: "assert(condition [, message])",
        text: "Fails the statement, with exit status 1, unless the condition is true. NULL fails too.",
        example: "select assert(sum(lost) = 0, 'samples were lost') from recordings",
    };
    let mut function = ScalarFunction::new(doc, 1..=2, DataType::Boolean, |arguments| {
        let conditions = argument(&arguments[0], &DataType::Boolean)?;
        let Some(row) = conditions
            .as_boolean()
            .iter()
            .position(|holds| holds != Some(true))
        else {
            return Ok(Arc::new(BooleanArray::from(vec![true; conditions.len()])));
        };
        let message = arguments
            .get(1)
            .map(|messages| argument(&messages.slice(row, 1), &DataType::Utf8))
            .transpose()?;
        match message.filter(|message| message.is_valid(0)) {
            Some(message) => fail!("assertion failed: {}", message.as_string::<i32>().value(0)),
            None => fail!("assertion failed"),
        }
    });
    // It must run for each row, and not while the plan is simplified.
    function.signature.volatility = Volatility::Volatile;
    function
}
