//! Outer rows that are computed twice must be the same both times, whichever thread is first.

use datafusion::{
    common::tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    error::Result,
    logical_expr::{Expr, LogicalPlan, SortExpr, WindowFrameUnits},
};

use super::refusal;
use crate::sql::plan::expressions::map_parts;

/// Window functions that tell rows apart which tie in their order.
const COUNTING_ROWS: [&str; 4] = ["row_number", "ntile", "lag", "lead"];
const RANKING: [&str; 4] = ["rank", "dense_rank", "percent_rank", "cume_dist"];

/// Breaks the ties of each sort and window by all other columns.
pub fn repeatable(plan: LogicalPlan) -> Result<LogicalPlan> {
    let settle = |node: LogicalPlan| {
        node.apply_expressions(|expr| match expr.is_volatile() {
            true => Err(refusal(
                "do so where that row depends on random(); put the rows in a table first",
            )),
            false => Ok(TreeNodeRecursion::Continue),
        })?;
        let columns = node
            .inputs()
            .first()
            .map(|input| input.schema().columns())
            .unwrap_or_default();
        let complete = |order: &mut Vec<SortExpr>| {
            let rest = columns
                .iter()
                .cloned()
                .map(Expr::Column)
                .filter(|rest| order.iter().all(|key| key.expr != *rest));
            order.extend(rest.map(|rest| rest.sort(true, false)).collect::<Vec<_>>());
        };
        match node {
            LogicalPlan::Sort(mut sort) => {
                complete(&mut sort.expr);
                Ok(Transformed::yes(LogicalPlan::Sort(sort)))
            }
            _ => map_parts(node, |part, _| match part {
                Expr::WindowFunction(mut call)
                    if !call.params.order_by.is_empty()
                        && !RANKING.contains(&call.fun.name())
                        && (call.params.window_frame.units == WindowFrameUnits::Rows
                            || COUNTING_ROWS.contains(&call.fun.name())) =>
                {
                    complete(&mut call.params.order_by);
                    Ok(Transformed::yes(Expr::WindowFunction(call)))
                }
                other => Ok(Transformed::no(other)),
            }),
        }
    };
    Ok(plan.transform_up(settle)?.data)
}
