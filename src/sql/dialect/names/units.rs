//! Follows the units of columns through a select: `max(delay)` is a duration, and `delay / 1e6` is none.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, SelectItem, SetExpr, UnaryOperator,
};
use foldhash::HashMap;

use super::columns::name_of;
use crate::{
    sql::dialect::{
        expressions::{
            habits::planned_name,
            syntax::{function_name, normalized},
        },
        parse::nodes::arguments_of,
    },
    units::Unit,
};

/// By the name of a column.
pub type Units = HashMap<String, Unit>;

/// Their result is in the unit of their first argument, or of what they are ordered by.
const KEEPING: [&str; 31] = [
    "abs",
    "any_value",
    "approx_median",
    "approx_percentile_cont",
    "array_agg",
    "array_max",
    "array_min",
    "avg",
    "ceil",
    "first_value",
    "floor",
    "lag",
    "last_value",
    "lead",
    "max",
    "mean",
    "median",
    "min",
    "mode",
    "nth_value",
    "nullif",
    "percentile_cont",
    "percentiles",
    "power_of_two",
    "quantile_cont",
    "quantile_disc",
    "round",
    "stddev",
    "stddev_pop",
    "sum",
    "unnest",
];
const CHOOSING: [&str; 4] = ["coalesce", "greatest", "ifnull", "least"];

/// Gives the select's aliases the units of their expressions, as those were written.
pub fn follow(items: &[SelectItem], units: &mut Units) {
    let mut own = Units::default();
    let mut lost = Vec::new();
    for item in items {
        if let SelectItem::ExprWithAlias { expr, alias } = item {
            match (Known {
                input: units,
                aliases: &own,
            })
            .unit(expr)
            {
                Some(unit) => _ = own.insert(normalized(alias), unit),
                None => lost.push(normalized(alias)),
            }
        }
    }
    units.retain(|name, _| !lost.contains(name));
    units.extend(own);
}

/// A column of a UNION loses its unit unless every branch has it.
pub fn keep_agreed(body: &SetExpr, units: &mut Units) {
    let branches = branches(body);
    let [first, others @ ..] = &branches[..] else {
        return;
    };
    for (place, name) in first.iter().map(name_of).enumerate() {
        let Some(name) = name else { return };
        let known = Known {
            input: units,
            aliases: units,
        };
        let differs = |items: &&[SelectItem]| match items.get(place) {
            Some(SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) => {
                !is_constant(expr) && known.unit(expr) != units.get(&name).copied()
            }
            _ => false,
        };
        if !others.is_empty() && branches.iter().any(differs) {
            units.remove(&name);
        }
    }
}

fn branches(body: &SetExpr) -> Vec<&[SelectItem]> {
    match body {
        SetExpr::Select(select) => vec![&select.projection],
        SetExpr::Query(query) => branches(&query.body),
        SetExpr::SetOperation { left, right, .. } => [branches(left), branches(right)].concat(),
        _ => Vec::new(),
    }
}

struct Known<'a> {
    input: &'a Units,
    aliases: &'a Units,
}

fn is_constant(expr: &Expr) -> bool {
    matches!(expr, Expr::Value(_) | Expr::Interval(_))
}

fn is_count(expr: &Expr) -> bool {
    matches!(expr, Expr::Function(call) if function_name(call) == "count")
}

impl Known<'_> {
    fn unit(&self, expr: &Expr) -> Option<Unit> {
        let of_column = |name| {
            let name = normalized(name);
            self.input.get(&name).or(self.aliases.get(&name)).copied()
        };
        match expr {
            Expr::Identifier(name) => of_column(name),
            Expr::CompoundIdentifier(parts) => of_column(parts.last()?),
            Expr::Nested(inner)
            | Expr::Cast { expr: inner, .. }
            | Expr::Ceil { expr: inner, .. }
            | Expr::Floor { expr: inner, .. }
            | Expr::CompoundFieldAccess { root: inner, .. }
            | Expr::UnaryOp {
                op: UnaryOperator::Minus,
                expr: inner,
            } => self.unit(inner),
            Expr::BinaryOp { left, op, right } => self.of_arithmetic(left, op, right),
            Expr::Case {
                conditions,
                else_result,
                ..
            } => self.common(
                conditions
                    .iter()
                    .map(|when| &when.result)
                    .chain(else_result.as_deref()),
            ),
            Expr::Function(call) => self.of_call(call),
            _ => None,
        }
    }

    /// The unit that all have, apart from constants.
    fn common<'a>(&self, choices: impl IntoIterator<Item = &'a Expr>) -> Option<Unit> {
        let mut units = choices
            .into_iter()
            .filter(|choice| !is_constant(choice))
            .map(|choice| self.unit(choice));
        let first = units.next()??;
        units.all(|unit| unit == Some(first)).then_some(first)
    }

    fn of_arithmetic(&self, left: &Expr, op: &BinaryOperator, right: &Expr) -> Option<Unit> {
        use BinaryOperator::*;
        match op {
            Plus | Minus => match (self.unit(left), op, self.unit(right)) {
                (Some(Unit::Time), Minus, Some(Unit::Time)) => Some(Unit::Duration),
                (Some(Unit::Time), _, Some(Unit::Duration)) => Some(Unit::Time),
                (first, _, second) if first == second || is_constant(right) => first,
                _ => None,
            },
            Divide | DuckIntegerDivide if is_count(right) => self.unit(left),
            // The start of a bucket: `elapsed / 1ms * 1ms`.
            Multiply => match left {
                Expr::BinaryOp {
                    left,
                    op: Divide | DuckIntegerDivide,
                    right: width,
                } if **width == *right => self.unit(left),
                _ => None,
            },
            _ => None,
        }
    }

    fn of_call(&self, call: &Function) -> Option<Unit> {
        let (written, arguments) = (function_name(call), arguments_of(call));
        let ordered = call.within_group.first().map(|order| &order.expr);
        match &*written {
            "nanoseconds" => Some(Unit::Duration),
            "start_time" => Some(Unit::Time),
            "time_bucket" => self.unit(arguments.get(1)?),
            "if" => self.common(arguments.into_iter().skip(1)),
            name if CHOOSING.contains(&name) => self.common(arguments),
            name if KEEPING.contains(&planned_name(name)) => {
                self.unit(ordered.or(arguments.first().copied())?)
            }
            _ => None,
        }
    }
}
