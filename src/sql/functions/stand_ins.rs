//! Conversions to and from the types that aggregates are given in place of a user's. Only the planner calls them.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, LargeBinaryArray, ListArray, UInt32Array},
        compute::{SortOptions, take},
        datatypes::{DataType, Decimal128Type, Int64Type},
        row::{RowConverter, SortField},
    },
    logical_expr::ScalarUDF,
};

use super::{Doc, Function, argument};
use crate::error::{Error, Result};

/// Has room for any 64-bit integer.
const WIDE: DataType = DataType::Decimal128(20, 0);

fn function(
    usage: &'static str,
    result: DataType,
    body: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> ScalarUDF {
    let arguments = usage.split(',').count();
    Function::new(Doc { usage, text: "", example: "" }, arguments..=arguments, result, body).into()
}

#[cfg(feature = "cluster")]
pub fn all() -> [ScalarUDF; 4] {
    [widen(), narrow(), pack(), unpack()]
}

pub fn widen() -> ScalarUDF {
    function("widen(integer)", WIDE, |arguments| {
        let integers = argument(&arguments[0], &DataType::Int64)?;
        let wide = integers.as_primitive::<Int64Type>().unary::<_, Decimal128Type>(i128::from);
        Ok(Arc::new(wide.with_data_type(WIDE)))
    })
}

pub fn narrow() -> ScalarUDF {
    function("narrow(sum)", DataType::Int64, |arguments| {
        let too_large = || {
            Error::new(
                "a sum does not fit in 64 bits; use sum(x::double), or add up elapsed in place of time",
            )
        };
        let sums = arguments[0].as_primitive::<Decimal128Type>();
        Ok(Arc::new(sums.try_unary::<_, Int64Type, _>(|sum| sum.try_into().map_err(|_| too_large()))?))
    })
}

/// Its bytes compare as the values do.
fn converter(nested: &DataType) -> Result<RowConverter> {
    let order = SortOptions { descending: false, nulls_first: false };
    Ok(RowConverter::new(vec![SortField::new_with_options(nested.clone(), order)])?)
}

pub fn pack() -> ScalarUDF {
    function("pack(value)", DataType::LargeBinary, |values| {
        let rows = converter(values[0].data_type())?.convert_columns(values)?;
        let packed =
            rows.iter().enumerate().map(|(index, row)| values[0].is_valid(index).then(|| row.data()));
        Ok(Arc::new(packed.collect::<LargeBinaryArray>()))
    })
}

pub fn unpack() -> ScalarUDF {
    function("unpack(packed, like)", DataType::Null, |arguments| {
        unpacked(&arguments[0], arguments[1].data_type())
    })
}

fn unpacked(packed: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if let (Some(gathered), DataType::List(item)) = (packed.as_list_opt::<i32>(), data_type) {
        let (offsets, nulls) = (gathered.offsets().clone(), gathered.nulls().cloned());
        let items = unpacked(gathered.values(), item.data_type())?;
        return Ok(Arc::new(ListArray::try_new(Arc::clone(item), offsets, items, nulls)?));
    }
    let (packed, converter) = (packed.as_binary::<i64>(), converter(data_type)?);
    let parser = converter.parser();
    let known = converter.convert_rows(packed.iter().flatten().map(|bytes| parser.parse(bytes)))?;
    let mut next = 0..;
    let indexes: UInt32Array = packed.iter().map(|bytes| bytes.and_then(|_| next.next())).collect();
    Ok(take(&known[0], &indexes, None)?)
}
