//! The arguments of a saved query after FROM, as the text that `-p` would give.

use std::ops::ControlFlow;

use datafusion::{
    common::ScalarValue,
    logical_expr::{self, LogicalPlan},
    sql::sqlparser::ast::{
        BinaryOperator, Expr, FunctionArg, FunctionArgExpr, Spanned, Value, ValueWithSpan, visit_expressions,
        visit_expressions_mut,
    },
};

use super::{
    diagnose::Fault,
    parameters::{Arguments, Type},
    saved::SavedQuery,
    session::Session,
};

/// An argument that is NULL is left out.
pub fn evaluate(given: &[FunctionArg], query: &SavedQuery, session: &Session) -> Result<Arguments, Fault> {
    let mut arguments = Arguments::new();
    for argument in given {
        let FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } = argument else {
            let example = format!("{}(name => 'value')", query.name);
            return Err(Fault::new(format!("give a saved query its parameters by name, as in {example}")));
        };
        let name = name.value.to_lowercase();
        let kind = query.parameters.iter().find(|parameter| parameter.name == name).map(|found| &found.kind);
        let text = match value {
            Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(text), .. }) => Some(text.clone()),
            Expr::Identifier(word) if matches!(kind, Some(Type::Name | Type::Choice(_))) => {
                Some(word.value.clone())
            }
            Expr::CompoundIdentifier(_) if kind == Some(&Type::Name) => Some(value.to_string()),
            _ => text_of(value, session).ok_or_else(|| {
                let advice = "put text in single quotes, or filter the result with WHERE";
                Fault::at(value.span(), format!("{name} needs a constant; {advice}"))
            })?,
        };
        arguments.extend(text.map(|text| (name, text)));
    }
    Ok(arguments)
}

/// `None` if the optimizer cannot work the value out, and `Some(None)` for NULL.
fn text_of(value: &Expr, session: &Session) -> Option<Option<String>> {
    let mut plain = value.clone();
    _ = visit_expressions_mut(&mut plain, |part| {
        if let Expr::Value(ValueWithSpan { value: Value::Number(_, is_duration), .. }) = part {
            *is_duration = false;
        }
        ControlFlow::<()>::Continue(())
    });
    let plan = session.plan_at_once(&match plain {
        Expr::Subquery(query) => query.to_string(),
        other => format!("select {other}"),
    })?;
    let LogicalPlan::Projection(projection) = session.context.state().optimize(&plan).ok()? else {
        return None;
    };
    let has_one_row =
        matches!(&*projection.input, LogicalPlan::EmptyRelation(empty) if empty.produce_one_row);
    let [only] = &projection.expr[..] else { return None };
    match only.clone().unalias() {
        logical_expr::Expr::Literal(constant, _) if has_one_row && !constant.data_type().is_nested() => {
            let unit = if is_duration(value) && constant.data_type().is_numeric() { "ns" } else { "" };
            Some(
                Some(&constant)
                    .filter(|constant| !ScalarValue::is_null(constant))
                    .map(|constant| format!("{constant}{unit}")),
            )
        }
        _ => None,
    }
}

/// A time that is a duration counts from the start, and any other is on the recording's clock, as is `$clock + 5ms`.
fn is_duration(value: &Expr) -> bool {
    use BinaryOperator::*;
    match value {
        Expr::Nested(inner) | Expr::UnaryOp { expr: inner, .. } | Expr::Cast { expr: inner, .. } => {
            is_duration(inner)
        }
        Expr::BinaryOp { left, op: Plus | Minus, right } => is_duration(left) && is_duration(right),
        Expr::BinaryOp { left, op: Multiply, right } => is_duration(left) || is_duration(right),
        Expr::BinaryOp { left, op: Divide, right } => is_duration(left) && !is_duration(right),
        Expr::Case { conditions, .. } => conditions.iter().any(|when| is_duration(&when.result)),
        _ => visit_expressions(value, |part| match part {
            Expr::Value(ValueWithSpan { value: Value::Number(_, true), .. }) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        })
        .is_break(),
    }
}
