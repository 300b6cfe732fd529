//! Values as the tokens of SQL's literals.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::values::Value;
use crate::sql::text::script::tokenize;

/// Nanoseconds, from text such as `1.5s` or `200us`.
pub fn duration(text: &str) -> Option<i64> {
    let units = [
        ("ns", 1),
        ("us", 1_000),
        ("µs", 1_000),
        ("ms", 1_000_000),
        ("s", 1_000_000_000),
        ("min", 60_000_000_000),
    ];
    let (number, unit): (_, i128) = units
        .into_iter()
        .find_map(|(name, unit)| Some((text.strip_suffix(name)?.trim(), unit)))?;
    // Whole digits, since a float cannot hold a clock's seconds to the nanosecond.
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    (digits.checked_mul(unit)? / 10i128.checked_pow(fraction.len() as u32)?)
        .try_into()
        .ok()
}

pub(super) fn integer(text: &str) -> Option<i128> {
    let digits = text.trim().replace('_', "").to_lowercase();
    match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok().map(i128::from),
        None => digits
            .parse::<i64>()
            .map(i128::from)
            .or(digits.parse::<u64>().map(i128::from))
            .ok(),
    }
}

/// Tokens of SQL that we wrote, around numbers that we printed.
pub(super) fn fixed(sql: impl std::fmt::Display) -> Vec<Token> {
    tokenize(&format!("({sql})"))
        .0
        .into_iter()
        .map(|token| token.token)
        .collect()
}

pub(super) fn number(value: impl std::fmt::Display) -> Vec<Token> {
    let digits = value.to_string();
    if digits.starts_with('-') {
        fixed(digits)
    } else {
        vec![Token::Number(digits, false)]
    }
}

pub(super) fn text(value: &str) -> Vec<Token> {
    vec![Token::SingleQuotedString(value.into())]
}

/// A value without a declared type is what it looks like. Single quotes make it text.
fn inferred(value: &str) -> Vec<Token> {
    let has_leading_zero =
        value.starts_with('0') && value[1..].starts_with(|c: char| c.is_ascii_digit());
    let is_numeric = value
        .trim_start_matches('-')
        .starts_with(|c: char| c.is_ascii_digit())
        && !has_leading_zero;
    let whole = || {
        integer(value)
            .or(duration(value).map(i128::from))
            .map(number)
    };
    let fraction = || {
        value
            .parse::<f64>()
            .ok()
            .filter(|parsed| parsed.is_finite() && value.contains('.'))
            .map(|value| number(format_args!("{value:?}")))
    };
    match (
        value
            .strip_prefix('\'')
            .and_then(|rest| rest.strip_suffix('\'')),
        value.to_lowercase().parse::<bool>(),
    ) {
        (Some(quoted), _) => text(quoted),
        (_, Ok(flag)) => fixed(flag),
        _ => is_numeric
            .then(|| whole().or_else(fraction))
            .flatten()
            .unwrap_or_else(|| text(value)),
    }
}

pub(super) fn undeclared(value: &Value) -> Vec<Token> {
    match value {
        Value::Spelled(value) => inferred(value),
        Value::Text(value) => text(value),
        Value::Float(value) => fixed(format_args!("cast('{value:?}' as double)")),
        Value::List(items) => {
            let items = Vec::from_iter(items.iter().map(undeclared)).join(&Token::Comma);
            [vec![Token::LBracket], items, vec![Token::RBracket]].concat()
        }
        Value::Null => fixed("null"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_keeps_every_digit() {
        assert_eq!(duration("9007199.254740993s"), Some(9_007_199_254_740_993));
        assert_eq!(
            [duration("1.5ms"), duration("2min"), duration("5")],
            [Some(1_500_000), Some(120_000_000_000), None]
        );
    }
}
