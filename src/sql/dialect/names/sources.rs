//! What a statement reads, as far as that helps to show its result or to explain an empty one.

use datafusion::{
    common::TableReference,
    sql::sqlparser::ast::{BinaryOperator, Expr},
};

use super::units::Units;
use crate::sql::{dialect::expressions::syntax::normalized, saved::library::SavedQuery};

#[derive(Clone, Default)]
pub struct Sources {
    pub tables: Vec<String>,
    /// The tables and views that it names.
    pub relations: Vec<TableReference>,
    /// The names that the user compares `event` with.
    pub events: Vec<String>,
    /// Those that it, or a saved query in it, asks `event` to be.
    pub chosen_events: Vec<String>,
    /// What a saved query may have lacked if it gives no rows, and how to record that.
    pub missing: Option<String>,
    pub units: Units,
}

impl Sources {
    pub fn lack(&mut self, what: &str, query: &SavedQuery) {
        self.missing = Some(format!(
            "the recording has no {what}; record with {}",
            query.record.as_deref().unwrap_or("perf record -e")
        ));
    }

    /// The same where the statement's own conditions may as well be the cause.
    pub fn may_lack(&mut self, what: &str, query: &SavedQuery) {
        self.lack(what, query);
        self.missing = self
            .missing
            .take()
            .map(|lack| format!("nothing matches, or {lack}"));
    }
}

/// Whether `expr` holds for the values that it names, and for no others.
pub fn is_choice(expr: &Expr) -> bool {
    matches!(
        expr,
        Expr::BinaryOp {
            op: BinaryOperator::Eq,
            ..
        } | Expr::InList { negated: false, .. }
    )
}

/// The names that `expr` compares a column `event` with.
pub fn compared_events(expr: &Expr) -> Vec<String> {
    use BinaryOperator::*;
    let operands: Vec<&Expr> = match expr {
        Expr::BinaryOp {
            left,
            op: Eq | NotEq,
            right,
        }
        | Expr::IsDistinctFrom(left, right)
        | Expr::IsNotDistinctFrom(left, right) => vec![left, right],
        Expr::InList { expr, list, .. } => list.iter().chain([&**expr]).collect(),
        Expr::Case {
            operand: Some(operand),
            conditions,
            ..
        } => conditions
            .iter()
            .map(|when| &when.condition)
            .chain([&**operand])
            .collect(),
        _ => return Vec::new(),
    };
    let (mut is_event, mut names) = (false, Vec::new());
    for mut operand in operands {
        while let Expr::Nested(inner) = operand {
            operand = inner;
        }
        match operand {
            Expr::Identifier(name) => is_event |= normalized(name) == "event",
            Expr::CompoundIdentifier(parts) => {
                is_event |= parts.last().is_some_and(|name| normalized(name) == "event")
            }
            Expr::Value(literal) => names.extend(literal.value.clone().into_string()),
            _ => {}
        }
    }
    if is_event { names } else { Vec::new() }
}
