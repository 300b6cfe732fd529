//! Functions that only the planner calls, such as conversions to and from the types that aggregates are given.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{
            Array, ArrayRef, AsArray, Decimal128Array, LargeBinaryArray, ListArray, StringArray,
            StringViewArray, UInt32Array,
        },
        compute::{SortOptions, max, take},
        datatypes::{DataType, Decimal128Type, Int64Type, UInt64Type},
        row::{RowConverter, SortField},
    },
    functions::expr_fn::random,
    logical_expr::{Expr, ScalarUDF, lit},
};

use super::{Doc, ScalarFunction, argument, texts_of};
use crate::error::{Error, Result, fail};

/// Has room for any 64-bit integer.
const WIDE: DataType = DataType::Decimal128(20, 0);

fn function(
    usage: &'static str,
    result: DataType,
    body: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> ScalarUDF {
    let arguments = usage.split(',').count();
    ScalarFunction::new(Doc::internal(usage), arguments..=arguments, result, body).into()
}

#[cfg(feature = "cluster")]
pub fn all() -> [ScalarUDF; 9] {
    [
        widen(),
        narrow(),
        pack(),
        unpack(),
        unchanged(),
        maybe_null(),
        only(),
        similar_pattern(),
        slice_text(),
    ]
}

fn unchanged() -> ScalarUDF {
    function("as_is(tag, value)", DataType::Null, |arguments| {
        Ok(Arc::clone(&arguments[1]))
    })
}

/// The same value, which may be NULL for all that the optimizer knows.
pub fn maybe_null() -> ScalarUDF {
    function("maybe_null(value)", DataType::Null, |arguments| {
        Ok(Arc::clone(&arguments[0]))
    })
}

/// The same value, which the optimizer cannot see into. It equals none with another tag.
pub fn as_is(tag: usize, value: Expr) -> Expr {
    unchanged().call(vec![lit(tag as u64), value])
}

pub fn is_as_is(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.name() == "as_is")
}

/// The same value, which does not even seem constant where it is.
pub fn as_unknown(value: Expr) -> Expr {
    unchanged().call(vec![random(), value])
}

pub fn only() -> ScalarUDF {
    function("only(rows, value)", DataType::Null, |arguments| {
        if max(arguments[0].as_primitive::<Int64Type>()) > Some(1) {
            fail!(
                "a subquery that stands for one value gave several rows; add LIMIT 1, or an aggregate such as max"
            );
        }
        Ok(Arc::clone(&arguments[1]))
    })
}

/// The regular expression for a pattern of SIMILAR TO.
pub fn similar_pattern() -> ScalarUDF {
    function(
        "similar_pattern(pattern, escape)",
        DataType::Utf8,
        |arguments| {
            let [patterns, escapes] =
                [0, 1].map(|place| argument(&arguments[place], &DataType::Utf8));
            let (patterns, escapes) = (patterns?, escapes?);
            let pairs = patterns
                .as_string::<i32>()
                .iter()
                .zip(escapes.as_string::<i32>());
            let regexes =
                pairs.map(|(pattern, escape)| Some(as_regex(pattern?, escape?.chars().next())));
            Ok(Arc::new(regexes.collect::<StringArray>()))
        },
    )
}

fn as_regex(pattern: &str, escape: Option<char>) -> String {
    let (mut regex, mut characters, mut brackets) = (String::from("(?s)^(?:"), pattern.chars(), 0);
    while let Some(character) = characters.next() {
        match character {
            _ if Some(character) == escape => match characters.next().unwrap_or(character) {
                // As in PostgreSQL, an escaped letter is a class such as `\d`.
                letter if letter.is_ascii_alphabetic() => regex.extend(['\\', letter]),
                other => regex += &format!("\\x{{{:x}}}", u32::from(other)),
            },
            '[' | ']' => {
                brackets = if character == '[' {
                    brackets + 1
                } else {
                    0.max(brackets - 1)
                };
                regex.push(character);
            }
            '%' if brackets == 0 => regex += ".*",
            '_' if brackets == 0 => regex.push('.'),
            '.' | '^' | '$' if brackets == 0 => regex.extend(['\\', character]),
            '\\' => regex += r"\\",
            _ => regex.push(character),
        }
    }
    regex + ")$"
}

/// The characters from one place to another, both included. Places count from 1, or from -1 at the end.
pub fn slice_text() -> ScalarUDF {
    function(
        "slice_text(text, from, to)",
        DataType::Utf8View,
        |arguments| {
            let [from, to] = [1, 2].map(|place| argument(&arguments[place], &DataType::Int64));
            let (texts, from, to) = (texts_of(&arguments[0])?, from?, to?);
            let ends = from
                .as_primitive::<Int64Type>()
                .iter()
                .zip(to.as_primitive::<Int64Type>());
            let slices = texts.iter().zip(ends).map(|(text, (from, to))| {
                let length = text?.chars().count() as i64;
                let place = |given: i64| if given < 0 { length + given + 1 } else { given };
                let characters = text?.chars().take(place(to?).max(0) as usize);
                Some(
                    characters
                        .skip(place(from?).max(1) as usize - 1)
                        .collect::<String>(),
                )
            });
            Ok(Arc::new(slices.collect::<StringViewArray>()))
        },
    )
}

pub fn widen() -> ScalarUDF {
    function("widen(integer)", WIDE, |arguments| {
        let wide: Decimal128Array = match arguments[0].as_primitive_opt::<UInt64Type>() {
            Some(unsigned) => unsigned.unary(i128::from),
            None => argument(&arguments[0], &DataType::Int64)?
                .as_primitive::<Int64Type>()
                .unary(i128::from),
        };
        Ok(Arc::new(wide.with_data_type(WIDE)))
    })
}

pub fn narrow() -> ScalarUDF {
    function("narrow(sum, like)", DataType::Null, |arguments| {
        let too_large = || {
            Error::new(
                "a sum does not fit in 64 bits; use sum(x::double), or add up elapsed in place of time",
            )
        };
        let sums = arguments[0].as_primitive::<Decimal128Type>();
        Ok(match arguments[1].data_type() {
            DataType::UInt64 => Arc::new(
                sums.try_unary::<_, UInt64Type, _>(|sum| sum.try_into().map_err(|_| too_large()))?,
            ),
            _ => Arc::new(
                sums.try_unary::<_, Int64Type, _>(|sum| sum.try_into().map_err(|_| too_large()))?,
            ),
        })
    })
}

/// Its bytes compare as the values do.
pub fn converter(data_type: &DataType) -> Result<RowConverter> {
    let order = SortOptions {
        descending: false,
        nulls_first: false,
    };
    Ok(RowConverter::new(vec![SortField::new_with_options(
        data_type.clone(),
        order,
    )])?)
}

pub fn pack() -> ScalarUDF {
    function("pack(value)", DataType::LargeBinary, |values| {
        let rows = converter(values[0].data_type())?.convert_columns(values)?;
        let packed = rows
            .iter()
            .enumerate()
            .map(|(index, row)| values[0].is_valid(index).then(|| row.data()));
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
        return Ok(Arc::new(ListArray::try_new(
            Arc::clone(item),
            offsets,
            items,
            nulls,
        )?));
    }
    let (packed, converter) = (packed.as_binary::<i64>(), converter(data_type)?);
    let parser = converter.parser();
    let known = converter.convert_rows(packed.iter().flatten().map(|bytes| parser.parse(bytes)))?;
    let mut next = 0..;
    let indexes: UInt32Array = packed
        .iter()
        .map(|bytes| bytes.and_then(|_| next.next()))
        .collect();
    Ok(take(&known[0], &indexes, None)?)
}
