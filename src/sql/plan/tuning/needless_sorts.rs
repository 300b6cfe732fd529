//! Drops a subquery's ORDER BY where nothing can see it.
//!
//! A saved query keeps its order when it is selected from. Under a grouping that order would cost a sort for nothing.

use std::sync::Arc;

use datafusion::{
    common::tree_node::{Transformed, TreeNode},
    config::ConfigOptions,
    error::Result,
    logical_expr::{Expr, LogicalPlan},
    optimizer::AnalyzerRule,
};

/// Aggregates that people run over a sorted subquery in order to see its order.
pub const SEEING_ORDER: [&str; 5] = [
    "array_agg",
    "string_agg",
    "first_value",
    "last_value",
    "nth_value",
];

#[derive(Debug)]
pub struct DropNeedlessSorts;

impl AnalyzerRule for DropNeedlessSorts {
    fn name(&self) -> &str {
        "drop_needless_sorts"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let simplify = |node: LogicalPlan| match &node {
            LogicalPlan::Aggregate(aggregate) if !aggregate.aggr_expr.iter().any(sees_order) => {
                node.map_children(unsorted)
            }
            LogicalPlan::Subquery(_) => node.map_children(unsorted),
            _ => Ok(Transformed::no(node)),
        };
        Ok(plan.transform_down_with_subqueries(simplify)?.data)
    }
}

pub fn sees_order(call: &Expr) -> bool {
    let sees = |expr: &Expr| {
        Ok(matches!(expr, Expr::AggregateFunction(call)
            if SEEING_ORDER.contains(&call.func.name()) && !call.params.distinct && call.params.order_by.is_empty()))
    };
    call.exists(sees).unwrap_or(true)
}

fn unsorted(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    use LogicalPlan::*;
    match plan {
        Sort(sort) if sort.fetch.is_none() => Ok(Transformed::yes(
            unsorted(Arc::unwrap_or_clone(sort.input))?.data,
        )),
        Projection(_)
        | Filter(_)
        | SubqueryAlias(_)
        | Join(_)
        | Union(_)
        | Distinct(datafusion::logical_expr::Distinct::All(_)) => plan.map_children(unsorted),
        other => Ok(Transformed::no(other)),
    }
}
