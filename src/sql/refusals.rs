//! SQL that DataFusion accepts and then gets wrong, or that would write around our exports.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, SetExpr, SetOperator, SetQuantifier, Statement, TableFactor, UnaryOperator,
    visit_expressions,
};

use super::diagnose::Fault;

fn refuse_if(is_refused: bool, message: &str) -> Result<(), Fault> {
    if is_refused { Err(Fault::new(message)) } else { Ok(()) }
}

pub fn check_statement(statement: &Statement) -> Result<(), Fault> {
    use Statement::*;
    refuse_if(
        matches!(statement, Delete(_) | Update(_) | Merge(_)),
        "tables do not change in place; use CREATE OR REPLACE TABLE … AS SELECT",
    )?;
    refuse_if(
        matches!(statement, Prepare { .. } | Execute { .. }),
        "there are no prepared statements; use $name with -p or .set",
    )
}

pub fn check_set_operations(body: &SetExpr) -> Result<(), Fault> {
    let SetExpr::SetOperation { op, set_quantifier, left, right } = body else { return Ok(()) };
    let counts_repeats = *op != SetOperator::Union && *set_quantifier == SetQuantifier::All;
    refuse_if(
        counts_repeats,
        "EXCEPT ALL and INTERSECT ALL are not supported; leave out ALL, or compare counts",
    )?;
    check_set_operations(left).and_then(|()| check_set_operations(right))
}

pub fn check_relation(relation: &TableFactor) -> Result<(), Fault> {
    let is_sampled = matches!(
        relation,
        TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. }
    );
    refuse_if(is_sampled, "TABLESAMPLE is not supported; use WHERE random() < 0.1")
}

/// Under OR, DataFusion overlooks the NULLs of a NOT IN.
pub fn check_disjunction(expr: &Expr) -> Result<(), Fault> {
    let Expr::BinaryOp { op: BinaryOperator::Or, .. } = expr else { return Ok(()) };
    let is_in = |expr: &Expr| matches!(expr, Expr::InSubquery { .. });
    let found = visit_expressions(expr, |inner| match inner {
        Expr::InSubquery { negated: true, .. } => ControlFlow::Break(()),
        Expr::UnaryOp { op: UnaryOperator::Not, expr }
            if is_in(expr) || matches!(&**expr, Expr::Nested(expr) if is_in(expr)) =>
        {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    refuse_if(found.is_break(), "NOT IN (SELECT …) is not supported under OR; use NOT EXISTS")
}
