//! C's `printf`, for one row after another.

use std::{fmt, sync::Arc};

use datafusion::arrow::{
    array::{Array, ArrayRef, AsArray, StringViewBuilder},
    compute::cast,
    datatypes::{DataType, Float64Type, Int64Type, UInt64Type},
};
use fish_printf::{Arg, EN_US_LOCALE, Error as Fault, sprintf_locale};

use super::{
    Doc, ScalarFunction,
    numbers::{MIXED_INTEGERS, bits},
    texts_of,
};
use crate::error::{Result, fail};

const MAX_ARGUMENTS: usize = 100;
const MAX_LENGTH: usize = 1 << 20;

pub fn function() -> ScalarFunction {
    let doc = Doc {
        usage: "printf(format, value…)",
        text: "The values as C's `printf` formats them, and NULL if any is. `%,d` groups digits.",
        example: "select printf('%s+%#x', symbol, symbol_offset) from samples limit 3",
    };
    ScalarFunction::new(doc, 1..=MAX_ARGUMENTS, DataType::Utf8View, formatted)
}

/// Text that refuses to grow without bound, since a format can ask for any width.
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 += text;
        if self.0.len() > MAX_LENGTH {
            Err(fmt::Error)
        } else {
            Ok(())
        }
    }
}

/// The values in one of the four types that `printf` knows.
fn printable(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        DataType::UInt64 | &MIXED_INTEGERS => Arc::new(bits(values)?),
        other if other.is_integer() => cast(values, &DataType::Int64)?,
        other if other.is_numeric() => cast(values, &DataType::Float64)?,
        _ => cast(&cast(values, &DataType::Utf8)?, &DataType::Utf8View)?,
    })
}

fn value_at(values: &ArrayRef, row: usize) -> Option<Arg<'_>> {
    values.is_valid(row).then(|| match values.data_type() {
        DataType::UInt64 => Arg::UInt(values.as_primitive::<UInt64Type>().value(row)),
        DataType::Int64 => Arg::SInt(values.as_primitive::<Int64Type>().value(row), 64),
        DataType::Float64 => Arg::Float(values.as_primitive::<Float64Type>().value(row)),
        _ => Arg::Str(values.as_string_view().value(row)),
    })
}

fn formatted(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let columns = arguments[1..]
        .iter()
        .map(printable)
        .collect::<Result<Vec<_>>>()?;
    let (mut texts, mut text) = (StringViewBuilder::new(), Bounded(String::new()));
    for (row, written) in texts_of(&arguments[0])?.iter().enumerate() {
        let values: Option<Vec<_>> = columns.iter().map(|values| value_at(values, row)).collect();
        let Some((written, mut values)) = written.zip(values) else {
            texts.append_null();
            continue;
        };
        // C's flag for grouping digits is a quote.
        let parts: Vec<_> = written
            .split("%%")
            .map(|part| part.replace("%,", "%'"))
            .collect();
        text.0.clear();
        let cause = match sprintf_locale(&mut text, &*parts.join("%%"), &EN_US_LOCALE, &mut values)
        {
            Ok(_) | Err(Fault::ExtraArg) => {
                texts.append_value(&text.0);
                continue;
            }
            Err(Fault::MissingArg) => "it needs more values",
            Err(Fault::BadArgType) => {
                "%s takes text, %d and %x integers, and %f numbers; cast the value"
            }
            Err(Fault::BadFormatString) => {
                "write %s, %d, %x or %f for a value, and %% for a percent sign"
            }
            Err(Fault::Overflow) => "a width, a precision or a character's number is too large",
            Err(Fault::Fmt(_)) => "the text would be longer than the limit of 1 MiB",
        };
        fail!("printf cannot use the format '{written}': {cause}");
    }
    Ok(Arc::new(texts.finish()))
}
