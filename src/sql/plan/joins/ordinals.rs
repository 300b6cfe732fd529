//! Numbers and times of any type as integers in the same order.

use datafusion::{
    arrow::{
        array::{ArrayRef, AsArray},
        compute::cast,
        datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, UInt64Type},
    },
    error::Result,
};

pub fn has_ordinals(kind: &DataType) -> bool {
    use DataType::*;
    kind.is_integer()
        || kind.is_floating()
        || matches!(
            kind,
            Decimal128(..) | Timestamp(..) | Duration(_) | Date32 | Date64
        )
}

/// With `is_descending`, the order is reversed.
pub fn ordinals(values: &ArrayRef, is_descending: bool) -> Result<Vec<Option<i128>>> {
    fn each<T>(
        values: impl IntoIterator<Item = Option<T>>,
        sign: i128,
        ordinal: impl Fn(T) -> i128,
    ) -> Vec<Option<i128>> {
        values
            .into_iter()
            .map(|value| Some(sign * ordinal(value?)))
            .collect()
    }
    let sign = if is_descending { -1 } else { 1 };
    Ok(match values.data_type() {
        DataType::UInt64 => each(values.as_primitive::<UInt64Type>(), sign, i128::from),
        DataType::Decimal128(..) => each(values.as_primitive::<Decimal128Type>(), sign, i128::from),
        kind if kind.is_floating() => {
            // A float's bits are its sign and its magnitude.
            let ordinal = |value: f64| match i128::from(value.abs().to_bits()) {
                magnitude if value.is_sign_negative() => -magnitude,
                magnitude => magnitude,
            };
            each(
                cast(values, &DataType::Float64)?.as_primitive::<Float64Type>(),
                sign,
                ordinal,
            )
        }
        _ => each(
            cast(values, &DataType::Int64)?.as_primitive::<Int64Type>(),
            sign,
            i128::from,
        ),
    })
}
