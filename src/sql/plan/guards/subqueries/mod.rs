//! Fault: DataFusion turns subqueries into joins that forget the NULLs of IN, the row that an aggregate gives for no
//! input, and that a window or a limit sees only the rows of one outer row. It refuses many others.
//!
//! This rule makes those joins itself, and leaves only the scalar subqueries that do not refer to the outer row.

mod domain;
mod joiner;
mod repeatable;

use std::sync::Arc;

use datafusion::{
    common::{
        alias::AliasGenerator,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    config::ConfigOptions,
    error::{DataFusionError, Result},
    logical_expr::{
        Expr, Join, JoinType, LogicalPlan, LogicalPlanBuilder,
        utils::{conjunction, split_conjunction_owned},
    },
    optimizer::AnalyzerRule,
};

use self::joiner::Joiner;
use crate::{
    error::Error,
    sql::plan::{expressions::map_parts, guards::coercion::CoerceSparingLists},
};

#[derive(Debug)]
pub struct SubqueriesToJoins;

impl AnalyzerRule for SubqueriesToJoins {
    fn name(&self) -> &str {
        "subqueries_to_joins"
    }

    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        let names = AliasGenerator::new();
        // Inner subqueries come first, so each is a plain tree by the time its own turn comes.
        let plan = plan.transform_up_with_subqueries(|node| replace(node, &names))?;
        if is_correlated(&plan.data) {
            return Err(refusal(
                "refer to a column that the outer select has not grouped by; add it to GROUP BY",
            ));
        }
        if plan.transformed {
            CoerceSparingLists.analyze(plan.data, config)
        } else {
            Ok(plan.data)
        }
    }
}

/// How the name of a joined subquery starts.
const JOINED: &str = "joined subquery";

/// Whether this side of a join was a subquery in an expression.
pub fn was_subquery(side: &LogicalPlan) -> bool {
    match side {
        LogicalPlan::SubqueryAlias(alias) => alias.alias.table().starts_with(JOINED),
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) => was_subquery(side.inputs()[0]),
        _ => false,
    }
}

fn refusal(what: &str) -> DataFusionError {
    Error::new(format!(
        "a subquery that refers to the outer row cannot {what}"
    ))
    .into()
}

fn is_correlated(plan: &LogicalPlan) -> bool {
    plan.exists(|node| Ok(node.contains_outer_reference()))
        .unwrap_or(true)
}

fn needs_join(expr: &Expr) -> bool {
    let is_subquery = |part: &Expr| match part {
        Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_) => Ok(true),
        Expr::InList(test) => Ok(matches!(test.list[..], [Expr::ScalarSubquery(_)])),
        Expr::ScalarSubquery(scalar) => Ok(is_correlated(&scalar.subquery)),
        _ => Ok(false),
    };
    expr.exists(is_subquery).unwrap_or(true)
}

fn is_lateral(relation: &LogicalPlan) -> bool {
    match relation {
        LogicalPlan::SubqueryAlias(alias) => is_lateral(&alias.input),
        other => matches!(other, LogicalPlan::Subquery(_)),
    }
}

fn replace(node: LogicalPlan, names: &AliasGenerator) -> Result<Transformed<LogicalPlan>> {
    let search = |expr: &Expr| {
        Ok(if needs_join(expr) {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    };
    let has_subquery = node.apply_expressions(search)? == TreeNodeRecursion::Stop;
    let columns = node.schema().columns();
    let joined = match node {
        LogicalPlan::Join(join) if has_subquery => in_condition(join, names)?,
        LogicalPlan::Join(join) if is_lateral(&join.right) => {
            Joiner::run(&join.left, names, |joiner| joiner.join_lateral(&join))?.0
        }
        _ if !has_subquery => return Ok(Transformed::no(node)),
        LogicalPlan::Filter(filter) => {
            let conditions = split_conjunction_owned(filter.predicate);
            let (with, without): (Vec<_>, Vec<_>) = conditions.into_iter().partition(needs_join);
            let input = filtered(Arc::unwrap_or_clone(filter.input), without)?;
            let (input, rest) = Joiner::run(&input, names, |joiner| {
                with.iter()
                    .filter_map(|condition| joiner.require(condition.clone()).transpose())
                    .collect()
            })?;
            filtered(input, rest)?
        }
        _ => {
            let [input] = node.inputs()[..] else {
                return Err(refusal("stand here; use a select list"));
            };
            let (input, node) = Joiner::run(input, names, |joiner| {
                map_parts(node.clone(), |part, _| joiner.value_of(part))
            })?;
            node.data
                .map_children(|_| Ok(Transformed::yes(input.clone())))?
                .data
                .recompute_schema()?
        }
    };
    Ok(Transformed::yes(
        match joined.schema().columns() == columns {
            true => joined,
            false => LogicalPlanBuilder::from(joined)
                .project(columns.into_iter().map(Expr::Column))?
                .build()?,
        },
    ))
}

fn filtered(plan: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    match conjunction(conditions) {
        Some(condition) => LogicalPlanBuilder::from(plan).filter(condition)?.build(),
        None => Ok(plan),
    }
}

/// For a join with a subquery after ON.
fn in_condition(mut join: Join, names: &AliasGenerator) -> Result<LogicalPlan> {
    let conditions = join
        .filter
        .take()
        .map(split_conjunction_owned)
        .unwrap_or_default();
    let (with, mut without): (Vec<_>, Vec<_>) = conditions.into_iter().partition(needs_join);
    if join.join_type == JoinType::Inner {
        join.filter = conjunction(without);
        let inner = replace(LogicalPlan::Join(join), names)?.data;
        return Ok(replace(filtered(inner, with)?, names)?.data);
    }
    for condition in with {
        let reads = |side: &LogicalPlan| reads_from(&condition, side);
        let side = match (reads(&join.left), reads(&join.right)) {
            (_, false) => &mut join.left,
            (false, true) => &mut join.right,
            (true, true) => {
                return Err(refusal(
                    "read both sides of an outer join after ON; move it into WHERE or a side",
                ));
            }
        };
        let (plan, value) = Joiner::run(side, names, |joiner| {
            condition.clone().transform_up(|part| joiner.value_of(part))
        })?;
        *side = Arc::new(plan);
        without.push(value.data);
    }
    join.filter = conjunction(without);
    Ok(replace(LogicalPlan::Join(join).recompute_schema()?, names)?.data)
}

/// Whether a subquery in `condition`, or what it is compared with, reads a column of `side`.
fn reads_from(condition: &Expr, side: &LogicalPlan) -> bool {
    let reads = |part: &Expr| {
        let (subquery, compared) = match part {
            Expr::Exists(test) => (&test.subquery, None),
            Expr::InSubquery(test) => (&test.subquery, Some(&test.expr)),
            Expr::SetComparison(test) => (&test.subquery, Some(&test.expr)),
            Expr::ScalarSubquery(scalar) => (scalar, None),
            _ => return Ok(false),
        };
        Ok(!domain::outer_columns(&subquery.subquery, side).is_empty()
            || compared
                .iter()
                .flat_map(|value| value.column_refs())
                .any(|column| side.schema().has_column(column)))
    };
    condition.exists(reads).unwrap_or(true)
}
