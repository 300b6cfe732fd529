//! The arguments of a saved query after FROM, as the text that `-p` would give.

use std::{collections::BTreeMap, ops::ControlFlow};

use datafusion::{
    arrow::datatypes::DataType,
    logical_expr::{self, LogicalPlan},
    sql::sqlparser::ast::{
        BinaryOperator, Expr, FunctionArg, FunctionArgExpr, Spanned, Value, ValueWithSpan,
    },
};

use super::scope::Scope;
use crate::sql::{
    dialect::parse::visit::{visit_expressions, visit_expressions_mut},
    functions::{times, times::is_interval},
    saved::{library::SavedQuery, literals::duration, parameters::Type},
    text::diagnose::Fault,
};

/// By name, each value, or `None` for NULL.
pub type Given = BTreeMap<String, Option<String>>;

pub fn evaluate(given: &[FunctionArg], query: &SavedQuery, scope: &Scope) -> Result<Given, Fault> {
    let mut arguments = Given::new();
    for argument in given {
        let FunctionArg::Named {
            name,
            arg: FunctionArgExpr::Expr(value),
            ..
        } = argument
        else {
            let example = format!("{}(name => 'value')", query.name);
            return Err(Fault::new(format!(
                "give a saved query its parameters by name, as in {example}"
            )));
        };
        let name = name.value.to_lowercase();
        let kind = query
            .parameters
            .iter()
            .find(|parameter| parameter.name == name)
            .map(|found| &found.kind);
        let text = match value {
            Expr::Value(ValueWithSpan {
                value: Value::SingleQuotedString(text),
                ..
            }) => Some(text.clone()),
            Expr::Identifier(word) if matches!(kind, Some(Type::Name | Type::Choice(_))) => {
                Some(word.value.clone())
            }
            Expr::CompoundIdentifier(_) if kind == Some(&Type::Name) => Some(value.to_string()),
            _ if has_duration(value) && kind.is_none_or(|kind| *kind == Type::Time) => {
                match time_of(value, scope) {
                    Some(Time::Elapsed(nanoseconds)) => Some(format!("{nanoseconds}ns")),
                    Some(Time::OnClock(nanoseconds)) => Some(nanoseconds.to_string()),
                    None => {
                        let advice = "add only durations, as in 1s + 5ms, or put a time of the clock first, as in 6.5447 + 5ms";
                        return Err(Fault::at(
                            value.span(),
                            format!("{name} needs a constant time; {advice}"),
                        ));
                    }
                }
            }
            _ => text_of(value, scope).ok_or_else(|| {
                let advice = "put text in single quotes, or filter the result with WHERE";
                Fault::at(value.span(), format!("{name} needs a constant; {advice}"))
            })?,
        };
        arguments.insert(name, text);
    }
    Ok(arguments)
}

/// `None` if the optimizer cannot work the value out, and `Some(None)` for NULL.
fn text_of(value: &Expr, scope: &Scope) -> Option<Option<String>> {
    let mut plain = value.clone();
    _ = visit_expressions_mut(&mut plain, |part| {
        if let Expr::Value(ValueWithSpan {
            value: Value::Number(_, is_duration),
            ..
        }) = part
        {
            *is_duration = false;
        }
        ControlFlow::<()>::Continue(())
    });
    let plan = scope.plan_at_once(&match plain {
        Expr::Subquery(query) => query.to_string(),
        other => format!("select {other}"),
    })?;
    let LogicalPlan::Projection(projection) = scope.context.state().optimize(&plan).ok()? else {
        return None;
    };
    let has_one_row =
        matches!(&*projection.input, LogicalPlan::EmptyRelation(empty) if empty.produce_one_row);
    let [only] = &projection.expr[..] else {
        return None;
    };
    match only.clone().unalias() {
        logical_expr::Expr::Literal(constant, _) if has_one_row => {
            let kind = constant.data_type();
            let is_plain = kind.is_numeric() || kind.is_string() || kind == DataType::Boolean;
            if constant.is_null() {
                Some(None)
            } else if is_interval(&kind) {
                let nanoseconds = times::integers(&constant.to_array().ok()?).ok()?;
                Some(Some(format!("{}ns", nanoseconds.value(0))))
            } else {
                is_plain.then(|| Some(constant.to_string()))
            }
        }
        _ => None,
    }
}

/// For each number in `value`, whether it was written as a duration.
fn units(value: &Expr) -> Vec<bool> {
    let mut units = Vec::new();
    _ = visit_expressions(value, |part| {
        if let Expr::Value(ValueWithSpan {
            value: Value::Number(_, is_duration),
            ..
        }) = part
        {
            units.push(*is_duration);
        }
        ControlFlow::<()>::Continue(())
    });
    units
}

fn has_duration(value: &Expr) -> bool {
    units(value).contains(&true)
}

enum Time {
    Elapsed(i64),
    OnClock(i64),
}

/// `None` where it is not clear which of the two is meant.
fn time_of(value: &Expr, scope: &Scope) -> Option<Time> {
    use BinaryOperator::*;
    let is_elapsed = |side| matches!(time_of(side, scope), Some(Time::Elapsed(_)));
    let is_duration = match value {
        _ if !has_duration(value) => {
            let text = text_of(value, scope)??;
            return text
                .parse()
                .ok()
                .or_else(|| duration(&format!("{text}s")))
                .map(Time::OnClock);
        }
        Expr::Nested(inner) => return time_of(inner, scope),
        Expr::BinaryOp {
            left,
            op: op @ (Plus | Minus),
            right,
        } => {
            let Time::Elapsed(step) = time_of(right, scope)? else {
                return None;
            };
            let step = if *op == Minus {
                step.checked_neg()?
            } else {
                step
            };
            return Some(match time_of(left, scope)? {
                Time::Elapsed(start) => Time::Elapsed(start.checked_add(step)?),
                Time::OnClock(start) => Time::OnClock(start.checked_add(step)?),
            });
        }
        Expr::BinaryOp {
            left,
            op: Multiply | Divide,
            right,
        } if !has_duration(right) => is_elapsed(left),
        Expr::BinaryOp {
            left,
            op: Multiply,
            right,
        } if !has_duration(left) => is_elapsed(right),
        _ => !units(value).contains(&false),
    };
    duration(&format!("{}ns", text_of(value, scope)??))
        .filter(|_| is_duration)
        .map(Time::Elapsed)
}
