//! Scans that give their rows in order, so that no sort is needed.

use datafusion::{
    common::tree_node::{Transformed, TreeNode},
    error::Result,
    logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Sort, TableScan},
};

use super::scans::{in_mode, provider_of};
use crate::{
    sql::plan::expressions::through,
    tables::{catalog::provider::Provider, schema::job::ScanMode},
};

/// Each recording of a merge has a thread and buffers of its own.
const MAX_MERGED: usize = 64;

fn replace_scan(plan: LogicalPlan, scan: &TableScan) -> Result<LogicalPlan> {
    let replace = |node| {
        Ok(if matches!(node, LogicalPlan::TableScan(_)) {
            Transformed::yes(LogicalPlan::TableScan(scan.clone()))
        } else {
            Transformed::no(node)
        })
    };
    Ok(plan.transform_down(replace)?.data)
}

/// Makes the scan under a sort by time merge its chunks. The optimizer then drops the sort.
pub fn sort_in_scan(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match &node {
        LogicalPlan::Sort(sort) if let Some(scan) = time_ordered_scan(sort) => {
            replace_scan(node, &scan).map(Transformed::yes)
        }
        _ => Ok(Transformed::no(node)),
    }
}

fn time_ordered_scan(sort: &Sort) -> Option<TableScan> {
    let rising = sort
        .expr
        .iter()
        .take_while(|key| key.asc && !key.nulls_first);
    let (mut keys, mut node, mut keeps_rows) = (
        rising.map(|key| key.expr.clone()).collect(),
        &*sort.input,
        true,
    );
    let scan = loop {
        match node {
            LogicalPlan::TableScan(scan) => break scan,
            LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {
                keys = through(node, keys)?
            }
            LogicalPlan::Filter(_) => keeps_rows = false,
            _ => return None,
        }
        node = node.inputs()[0];
    };
    let provider = provider_of(scan)
        .filter(|provider| provider.members.len() <= MAX_MERGED && scan.fetch.is_none())?;
    let is_among = |key: &Expr, names: &[&str]| {
        key.try_as_col().is_some_and(|column| {
            names.contains(&&*column.name) && provider.table.is_ordered_by(&column.name)
        })
    };
    let (_, ties) = keys
        .split_first()
        .filter(|(first, _)| is_among(first, &Provider::TIME_COLUMNS))?;
    let is_sorted = keys.len() == sort.expr.len()
        && ties
            .iter()
            .all(|tie| is_among(tie, &["sample_id", "sequence"]));
    let fetch = sort.fetch.filter(|_| keeps_rows && is_sorted);
    Some(TableScan {
        fetch,
        ..in_mode(scan, provider, ScanMode::TimeOrder)
    })
}

/// Puts a limit that no result reaches under each sort, since no sort is pushed through a limit.
pub fn pin_sorts(plan: LogicalPlan) -> Result<LogicalPlan> {
    let limit = |input| {
        LogicalPlanBuilder::from(input)
            .limit(0, Some(usize::MAX >> 2))?
            .build()
            .map(Transformed::yes)
    };
    let pin = |node| {
        if matches!(node, LogicalPlan::Sort(_)) {
            node.map_children(limit)
        } else {
            Ok(Transformed::no(node))
        }
    };
    Ok(plan.transform_up_with_subqueries(pin)?.data)
}
