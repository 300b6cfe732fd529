//! Fault: where a function wants text, DataFusion casts a list to it, so `length(stack)` counts characters.
//!
//! This rule takes the place of its type coercion. `length` counts a list's items, and any other such cast is refused.

use std::sync::Arc;

use datafusion::{
    arrow::datatypes::DataType,
    common::{
        DFSchema,
        tree_node::{Transformed, TreeNode},
    },
    config::ConfigOptions,
    error::Result,
    functions_nested::expr_fn::{array_element, array_length},
    logical_expr::{
        Cast, Expr, ExprSchemable, LogicalPlan, TryCast, cast, lit,
        type_coercion::other::get_coerce_type_for_case_expression,
    },
    optimizer::{
        AnalyzerRule,
        analyzer::type_coercion::{TypeCoercion, TypeCoercionRewriter},
    },
};

use super::relations::settle_schema;
use crate::sql::{
    functions::{
        list_as_text,
        stand_ins::{as_is, is_as_is},
    },
    plan::{
        expressions::{Typer, map_parts},
        mixed_types::range_in_nanoseconds,
    },
};

#[derive(Debug)]
pub struct CoerceSparingLists;

impl AnalyzerRule for CoerceSparingLists {
    fn name(&self) -> &str {
        "coerce_sparing_lists"
    }

    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        let each = |plan: LogicalPlan, change: fn(Expr, &Typer) -> Result<Transformed<Expr>>| {
            plan.transform_up_with_subqueries(|node| map_parts(node, change))
                .map(|plan| plan.data)
        };
        let prepared = plan.transform_up_with_subqueries(|node| map_parts(node, prepare))?;
        let plan = match prepared.transformed {
            true => prepared.data.resolve_lambda_variables()?.data,
            false => prepared.data,
        };
        let plan = TypeCoercion::new().analyze(plan, config)?;
        each(each(plan, count_items)?, refuse_cast)
    }
}

/// The type that `expr` will have. Before coercion, a CASE claims that of its first branch.
pub fn coerced_type(expr: &Expr, schema: &DFSchema) -> Result<DataType> {
    // The rewriter looks only at the top of a subquery, and refuses `unnest`.
    let typed = expr.clone().transform_up(|part| match part {
        Expr::ScalarSubquery(mut scalar) => {
            scalar.subquery = Arc::new(settle_schema(
                Arc::unwrap_or_clone(scalar.subquery),
                &ConfigOptions::default(),
            )?);
            Ok(Transformed::yes(Expr::ScalarSubquery(scalar)))
        }
        Expr::Unnest(unnest) => Ok(Transformed::yes(array_element(*unnest.expr, lit(1)))),
        other => Ok(Transformed::no(other)),
    })?;
    typed
        .data
        .rewrite(&mut TypeCoercionRewriter::new(schema))?
        .data
        .get_type(schema)
}

/// The list that `expr` casts to text, unless the user wrote that cast.
fn list_in<'a>(expr: &'a Expr, type_of: &Typer) -> Option<&'a Expr> {
    let (Expr::Cast(Cast { expr: list, field }) | Expr::TryCast(TryCast { expr: list, field })) =
        expr
    else {
        return None;
    };
    (field.data_type().is_string() && !is_as_is(list) && type_of(list)?.is_list()).then_some(list)
}

/// What must be done before coercion. It is one pass, since this rule runs for every relation.
fn prepare(expr: Expr, type_of: &Typer) -> Result<Transformed<Expr>> {
    if matches!(expr, Expr::HigherOrderFunction(_)) {
        return expr.transform_up(|part| Ok(widen_first_branch(part, type_of)));
    }
    mark_written_cast(expr, type_of)?.transform_data(|expr| range_in_nanoseconds(expr, type_of))
}

/// A lambda's parameter keeps the type that its list claims before coercion, so a CASE in that list must claim the right one.
fn widen_first_branch(expr: Expr, type_of: &Typer) -> Transformed<Expr> {
    let Expr::Case(mut case) = expr else {
        return Transformed::no(expr);
    };
    let branches = case.when_then_expr.iter().map(|(_, then)| then);
    let types: Option<Vec<_>> = branches
        .chain(&case.else_expr)
        .map(|it| type_of(it))
        .collect();
    let wider = types.and_then(|types| {
        get_coerce_type_for_case_expression(&types, None).filter(|common| *common != types[0])
    });
    let Some(wider) = wider else {
        return Transformed::no(Expr::Case(case));
    };
    let first = &mut *case.when_then_expr[0].1;
    *first = cast(std::mem::take(first), wider);
    Transformed::yes(Expr::Case(case))
}

fn mark_written_cast(expr: Expr, type_of: &Typer) -> Result<Transformed<Expr>> {
    match list_in(&expr, type_of) {
        Some(_) => expr.map_children(|list| Ok(Transformed::yes(as_is(0, list)))),
        None => Ok(Transformed::no(expr)),
    }
}

fn count_items(expr: Expr, type_of: &Typer) -> Result<Transformed<Expr>> {
    if let Expr::ScalarFunction(call) = &expr
        && call.name() == "character_length"
        && let Some((list, result)) = list_in(&call.args[0], type_of).zip(type_of(&expr))
    {
        return Ok(Transformed::yes(cast(array_length(list.clone()), result)));
    }
    Ok(Transformed::no(expr))
}

fn refuse_cast(expr: Expr, type_of: &Typer) -> Result<Transformed<Expr>> {
    match list_in(&expr, type_of) {
        Some(_) => Err(list_as_text().into()),
        None => Ok(Transformed::no(expr)),
    }
}
