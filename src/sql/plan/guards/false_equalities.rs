//! Fault: what a filter says of a column, that it is constant or equals another, is still believed above ROLLUP, CUBE
//! and GROUPING SETS, which add NULLs to it. Sorts and partitions by that column are then left out.
//!
//! On a cluster, a window goes wrong too if it is partitioned by a column that is known to be constant.
//!
//! A window over rows in the opposite order is run backwards, which reverses the list or the text that it gathers.
//!
//! This runs after the optimizer, and hides where such columns come from.

use std::sync::Arc;

use datafusion::{
    common::{
        Column,
        tree_node::{Transformed, TreeNode},
    },
    error::Result,
    logical_expr::{Expr, LogicalPlan, Projection},
};
use foldhash::HashSet;

use crate::sql::functions::stand_ins::{as_is, as_unknown};

pub fn forget_equalities(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let keys: Vec<&Expr> = match &node {
        LogicalPlan::Aggregate(aggregate) => aggregate
            .group_expr
            .iter()
            .filter(|key| matches!(key, Expr::GroupingSet(_)))
            .collect(),
        LogicalPlan::Window(window) => window.window_expr.iter().flat_map(window_keys).collect(),
        _ => Vec::new(),
    };
    let columns: HashSet<_> = keys
        .into_iter()
        .flat_map(Expr::column_refs)
        .cloned()
        .collect();
    if columns.is_empty() {
        return Ok(Transformed::no(node));
    }
    node.map_children(|input| {
        let hide = |(place, column): (usize, Column)| match columns.contains(&column) {
            true => as_is(place, as_unknown(column.clone().into()))
                .alias_qualified(column.relation, column.name),
            false => column.into(),
        };
        let exprs = input
            .schema()
            .columns()
            .into_iter()
            .enumerate()
            .map(hide)
            .collect();
        Ok(Transformed::yes(LogicalPlan::Projection(
            Projection::try_new(exprs, Arc::new(input))?,
        )))
    })
}

fn window_keys(call: &Expr) -> Vec<&Expr> {
    match call {
        Expr::Alias(alias) => window_keys(&alias.expr),
        Expr::WindowFunction(call) => {
            let gathers = ["array_agg", "string_agg"].contains(&call.fun.name());
            let order = call
                .params
                .order_by
                .iter()
                .filter(|_| gathers)
                .map(|key| &key.expr);
            call.params.partition_by.iter().chain(order).collect()
        }
        _ => Vec::new(),
    }
}
