//! What a statement reads, as far as that helps to show its result or to explain an empty one.

use datafusion::{
    common::TableReference,
    sql::sqlparser::ast::{
        BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Select,
        SelectItem,
    },
};

use crate::sql::{dialect::expressions::syntax::normalized, saved::library::SavedQuery};

#[derive(Default)]
pub struct Sources {
    pub tables: Vec<String>,
    /// The tables and views that it names.
    pub relations: Vec<TableReference>,
    /// The names that the user compares `event` with.
    pub events: Vec<String>,
    /// What a saved query may have lacked if it gives no rows, and how to record that.
    pub missing: Option<String>,
    /// The columns that are lengths of time.
    pub durations: Vec<String>,
}

impl Sources {
    /// `duration / 1e6 as duration` is in nanoseconds no longer, and `max(delay) as worst` is.
    pub fn follow_aliases(&mut self, select: &Select) {
        let verdict = |item: &SelectItem| match item {
            SelectItem::ExprWithAlias { expr, alias } => {
                Some((normalized(alias), is_duration(expr, &self.durations)))
            }
            _ => None,
        };
        for (name, keeps_unit) in select
            .projection
            .iter()
            .filter_map(verdict)
            .collect::<Vec<_>>()
        {
            self.durations.retain(|known| *known != name);
            self.durations.extend(keeps_unit.then_some(name));
        }
    }

    pub fn lack(&mut self, what: &str, query: &SavedQuery) {
        self.missing = Some(format!(
            "the recording has no {what}; record with {}",
            query.record.as_deref().unwrap_or("perf record -e")
        ));
    }
}

/// Whether `expr` is still in the unit of the columns `durations`.
fn is_duration(expr: &Expr, durations: &[String]) -> bool {
    use BinaryOperator::*;
    let keeps_unit = |expr| is_duration(expr, durations);
    match expr {
        Expr::Identifier(name) => durations.contains(&normalized(name)),
        Expr::CompoundIdentifier(parts) => parts
            .last()
            .is_some_and(|name| durations.contains(&normalized(name))),
        Expr::Nested(inner) => keeps_unit(inner),
        Expr::BinaryOp {
            left,
            op: Plus | Minus,
            right,
        } => keeps_unit(left) && keeps_unit(right),
        // The start of a bucket: `elapsed / 1ms * 1ms`.
        Expr::BinaryOp {
            left,
            op: Multiply,
            right,
        } => {
            matches!(&**left, Expr::BinaryOp { left, op: Divide, right: width } if width == right && keeps_unit(left))
        }
        Expr::Function(Function {
            name,
            args: FunctionArguments::List(list),
            ..
        }) => {
            let keeps = [
                "sum",
                "avg",
                "min",
                "max",
                "median",
                "percentile_cont",
                "power_of_two",
            ]
            .contains(&&*name.to_string().to_lowercase());
            keeps
                && matches!(list.args.first(), Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(first))) if keeps_unit(first))
        }
        _ => false,
    }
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
