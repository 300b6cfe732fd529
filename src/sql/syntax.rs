//! Rewrites of expressions after parsing, where DataFusion's own reading would surprise.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CastKind, DataType, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident,
    JoinConstraint, JoinOperator, Query, Select, SelectItem, TableFactor, UnaryOperator, Value, VisitMut,
    VisitorMut,
};
use foldhash::{HashMap, HashSet};

/// DataFusion makes these unsigned, but only addresses and bit fields are.
const COUNTING_FUNCTIONS: [&str; 10] = [
    "row_number",
    "rank",
    "dense_rank",
    "ntile",
    "cardinality",
    "array_length",
    "list_length",
    "array_position",
    "list_position",
    "approx_distinct",
];
const CHOOSING_FUNCTIONS: [&str; 6] = ["coalesce", "nvl", "ifnull", "nullif", "greatest", "least"];

pub fn normalized(identifier: &Ident) -> String {
    if identifier.quote_style.is_some() { identifier.value.clone() } else { identifier.value.to_lowercase() }
}

/// Names each computed column by its SQL, and tells repeated names apart.
pub fn name_columns(select: &mut Select) {
    let mut taken = HashSet::default();
    for item in &mut select.projection {
        let (expr, is_column) = match &*item {
            SelectItem::UnnamedExpr(expr) => {
                (expr, matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_)))
            }
            _ => continue,
        };
        let text = expr.to_string();
        let mut names = std::iter::once(text.clone()).chain((2..).map(|number| format!("{text}_{number}")));
        let name = names.find(|name| taken.insert(name.clone())).unwrap_or_default();
        if !is_column || name != text {
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('"', name) };
        }
    }
}

/// DataFusion calls a USING column ambiguous in WHERE, so it gets the name of a side whose rows are all kept.
pub fn qualify_using_columns(select: &mut Select) {
    let name_of = |relation: &TableFactor| match relation {
        TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => {
            Some(alias.name.clone())
        }
        TableFactor::Table { name, .. } => name.0.last()?.as_ident().cloned(),
        _ => None,
    };
    let mut qualifier = Qualifier::default();
    for from in &select.from {
        for (place, join) in from.joins.iter().enumerate() {
            let (side, constraint) = match &join.join_operator {
                JoinOperator::Left(constraint) | JoinOperator::LeftOuter(constraint) if place == 0 => {
                    (&from.relation, constraint)
                }
                JoinOperator::Join(constraint) | JoinOperator::Inner(constraint) => {
                    (&join.relation, constraint)
                }
                _ => continue,
            };
            let (JoinConstraint::Using(columns), Some(side)) = (constraint, name_of(side)) else { continue };
            let columns = columns.iter().filter_map(|column| column.0.last()?.as_ident());
            qualifier.sides.extend(columns.map(|column| (normalized(column), side.clone())));
        }
    }
    _ = select.selection.visit(&mut qualifier);
}

#[derive(Default)]
struct Qualifier {
    sides: HashMap<String, Ident>,
    /// A subquery has columns of its own.
    subqueries: usize,
}

impl VisitorMut for Qualifier {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.subqueries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.subqueries -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let (Expr::Identifier(column), 0) = (&*expr, self.subqueries)
            && let Some(side) = self.sides.get(&normalized(column))
        {
            *expr = Expr::CompoundIdentifier(vec![side.clone(), column.clone()]);
        }
        ControlFlow::Continue(())
    }
}

fn cast(expr: &mut Expr, data_type: DataType) {
    let inner = Box::new(std::mem::replace(expr, Expr::value(Value::Null)));
    *expr = Expr::Cast { kind: CastKind::Cast, expr: inner, data_type, array: false, format: None };
}

/// With a plain 0 beside an address, the common type would be a decimal. A small unsigned one fits any number.
fn narrow_literals<'a>(choices: impl Iterator<Item = &'a mut Expr>) {
    let (literals, others): (Vec<_>, Vec<_>) = choices.partition(|choice| matches!(choice, Expr::Value(_)));
    for literal in literals.into_iter().filter(|_| !others.is_empty()) {
        if matches!(literal, Expr::Value(value) if matches!(&value.value, Value::Number(digits, _) if digits.parse::<u32>().is_ok()))
        {
            cast(literal, DataType::IntUnsigned(None));
        }
    }
}

pub fn rewrite(expr: &mut Expr) {
    match expr {
        Expr::UnaryOp { op: UnaryOperator::BitwiseNot, expr: operand } => {
            let all_ones = Box::new(Expr::value(Value::Number("-1".into(), false)));
            *expr = Expr::Nested(Box::new(Expr::BinaryOp {
                left: operand.clone(),
                op: BinaryOperator::BitwiseXor,
                right: all_ones,
            }));
        }
        Expr::Case { conditions, else_result, .. } => {
            narrow_literals(
                conditions.iter_mut().map(|when| &mut when.result).chain(else_result.as_deref_mut()),
            );
        }
        Expr::Function(function) => {
            let name = function.name.to_string().to_lowercase();
            if let (FunctionArguments::List(list), true) =
                (&mut function.args, CHOOSING_FUNCTIONS.contains(&&*name))
            {
                narrow_literals(list.args.iter_mut().filter_map(|argument| match argument {
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
                    _ => None,
                }));
            } else if COUNTING_FUNCTIONS.contains(&&*name) {
                cast(expr, DataType::BigInt(None));
            }
        }
        _ => {}
    }
}
