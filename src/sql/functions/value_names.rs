//! Spells a tracepoint's enum or flags for a comparison with text.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{ArrayRef, AsArray, StringViewBuilder},
        datatypes::{DataType, Decimal128Type},
    },
    common::ScalarValue,
    logical_expr::{Expr, ScalarUDF, lit},
};
use foldhash::HashMap;

use super::{Doc, ScalarFunction, argument, texts_of};
use crate::{
    error::{Error, Result},
    tables::schema::tracepoint::ValueNames,
};

pub(super) fn function() -> ScalarFunction {
    let doc = Doc::internal("value_name(value, names)");
    ScalarFunction::new(doc, 2..=2, DataType::Utf8View, spell)
}

/// `names` is JSON, so that the call needs nothing else on a worker.
pub fn value_name(value: Expr, names: &str) -> Expr {
    ScalarUDF::from(function()).call(vec![value, lit(ScalarValue::new_utf8view(names))])
}

/// A value without a name is spelled as its number, so that it differs from every name.
fn spell(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (names, mut texts) = (texts_of(&arguments[1])?, StringViewBuilder::new());
    let Some(names) = names.iter().next() else {
        return Ok(Arc::new(texts.finish()));
    };
    let ValueNames(names) = serde_json::from_str(names.unwrap_or_default()).map_err(Error::new)?;
    let mut known = HashMap::default();
    let values = argument(&arguments[0], &DataType::Decimal128(38, 0))?;
    for value in values.as_primitive::<Decimal128Type>() {
        texts.append_option(value.map(|value| {
            let name = || {
                names
                    .spell(value as u64)
                    .unwrap_or_else(|| value.to_string())
            };
            &*known.entry(value).or_insert_with(name)
        }));
    }
    Ok(Arc::new(texts.finish()))
}
