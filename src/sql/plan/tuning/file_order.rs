//! Rows come as they were written, whatever the number of threads, wherever their order shows and no ORDER BY gives one.

use std::sync::Arc;

use datafusion::{
    common::{
        Column,
        tree_node::{Transformed, TreeNode},
    },
    error::Result,
    functions_window::expr_fn::row_number,
    logical_expr::{Aggregate, Expr, LogicalPlan, LogicalPlanBuilder, expr::WindowFunction},
};

use super::{
    needless_sorts::{SEEING_ORDER, sees_order},
    scans::{in_mode, provider_of},
};
use crate::{sql::plan::guards::subqueries::was_subquery, tables::schema::job::ScanMode};

const COUNTING_ROWS: [&str; 4] = ["row_number", "ntile", "lag", "lead"];
const PLACE: &str = "place in the file";

pub fn keep(plan: LogicalPlan) -> Result<LogicalPlan> {
    let where_it_shows = |node: LogicalPlan| match &node {
        LogicalPlan::Limit(_) | LogicalPlan::Subquery(_) => {
            node.map_children(|input| in_order(input, false))
        }
        LogicalPlan::Aggregate(aggregate) if aggregate.aggr_expr.iter().any(sees_order) => {
            match aggregate.aggr_expr.iter().any(has_own_order) {
                true => order_by_place(aggregate).map(Transformed::yes),
                false => node.map_children(ordered),
            }
        }
        LogicalPlan::Window(_) => in_file_order(node),
        _ => Ok(Transformed::no(node)),
    };
    Ok(in_order(plan, false)?
        .data
        .transform_down_with_subqueries(where_it_shows)?
        .data)
}

fn has_own_order(call: &Expr) -> bool {
    let is_ordered = |part: &Expr| {
        Ok(matches!(part, Expr::AggregateFunction(call) if !call.params.order_by.is_empty()))
    };
    call.exists(is_ordered).unwrap_or(true)
}

/// DataFusion sorts the rows for one call's ORDER BY, so the calls beside it that have none are ordered by the rows' places.
fn order_by_place(aggregate: &Aggregate) -> Result<LogicalPlan> {
    let by_place = |expr: &Expr| match expr.clone().unalias_nested().data {
        Expr::AggregateFunction(mut call) if sees_order(expr) => {
            call.params.order_by.push(place().sort(true, false));
            Expr::AggregateFunction(call).alias(expr.schema_name().to_string())
        }
        _ => expr.clone(),
    };
    let input = LogicalPlanBuilder::from(ordered((*aggregate.input).clone())?.data)
        .window([row_number().alias(PLACE)])?
        .build()?;
    let calls = aggregate.aggr_expr.iter().map(by_place).collect();
    Aggregate::try_new(Arc::new(input), aggregate.group_expr.clone(), calls)
        .map(LogicalPlan::Aggregate)
}

fn ordered(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    in_order(plan, true)
}

/// Makes `plan` give its rows in the order of its scan or its sort, if it has one. The result is marked as changed if so.
///
/// DataFusion drops a sort whose order no step above it declares a need for, unless `pins_sort` puts a limit on top.
fn in_order(plan: LogicalPlan, pins_sort: bool) -> Result<Transformed<LogicalPlan>> {
    use LogicalPlan::*;
    match &plan {
        Projection(_) | Filter(_) | SubqueryAlias(_) | Unnest(_) | Explain(_) => {
            plan.map_children(|input| in_order(input, pins_sort))
        }
        Limit(_) => plan.map_children(|input| in_order(input, false)),
        Window(window) if window.window_expr.iter().all(is_over_all) => plan.map_children(ordered),
        Sort(_) if pins_sort => Ok(Transformed::yes(
            LogicalPlanBuilder::from(plan).limit(0, None)?.build()?,
        )),
        Sort(_) => Ok(Transformed::yes(plan)),
        Join(join) if was_subquery(&join.right) => {
            let left = ordered((*join.left).clone())?;
            if !left.transformed {
                return Ok(Transformed::no(plan));
            }
            let left = Arc::new(
                LogicalPlanBuilder::from(left.data)
                    .window([row_number().alias(PLACE)])?
                    .build()?,
            );
            let joined = Join(datafusion::logical_expr::Join {
                left,
                ..join.clone()
            })
            .recompute_schema()?;
            let sorted = LogicalPlanBuilder::from(joined)
                .sort([place().sort(true, false)])?
                .build()?;
            let columns = join.schema.columns().into_iter().map(Expr::Column);
            Ok(Transformed::yes(
                LogicalPlanBuilder::from(in_order(sorted, pins_sort)?.data)
                    .project(columns)?
                    .build()?,
            ))
        }
        TableScan(scan) if let Some(provider) = provider_of(scan) => Ok(Transformed::yes(
            TableScan(in_mode(scan, provider, ScanMode::FileOrder)),
        )),
        _ => Ok(Transformed::no(plan)),
    }
}

fn place() -> Expr {
    Expr::Column(Column::new_unqualified(PLACE))
}

fn is_over_all(call: &Expr) -> bool {
    window_call(call)
        .is_some_and(|call| call.params.partition_by.is_empty() && call.params.order_by.is_empty())
}

fn window_call(expr: &Expr) -> Option<&WindowFunction> {
    match expr {
        Expr::Alias(alias) => window_call(&alias.expr),
        Expr::WindowFunction(call) => Some(call),
        _ => None,
    }
}

/// The call, if its result depends on the order of rows and it names none.
fn unordered(expr: &Expr) -> Option<&WindowFunction> {
    window_call(expr).filter(|call| {
        let (name, frame) = (call.fun.name(), &call.params.window_frame);
        let sees_all = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
        call.params.order_by.is_empty()
            && (COUNTING_ROWS.contains(&name) || SEEING_ORDER.contains(&name) || !sees_all)
    })
}

/// The windows of one select, with the projections between them, from the top down.
fn stacked(top: &LogicalPlan) -> impl Iterator<Item = &LogicalPlan> {
    std::iter::successors(Some(top), |node| node.inputs().first().copied())
        .take_while(|node| is_stacked(node))
}

fn is_stacked(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::Projection(projection) => is_stacked(&projection.input),
        other => matches!(other, LogicalPlan::Window(_)),
    }
}

fn in_file_order(top: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let calls = || {
        stacked(&top).flat_map(|node| match node {
            LogicalPlan::Window(window) => &window.window_expr[..],
            _ => &[],
        })
    };
    let is_numbered = calls().any(|call| matches!(call, Expr::Alias(alias) if alias.name == PLACE));
    if is_numbered || !calls().any(|call| unordered(call).is_some()) {
        return Ok(Transformed::no(top));
    }
    if calls().all(is_over_all) {
        return ordered(top);
    }
    let columns = top.schema().columns().into_iter().map(Expr::Column);
    Ok(Transformed::yes(
        LogicalPlanBuilder::from(numbered(top)?)
            .project(columns)?
            .build()?,
    ))
}

/// Sorting rows for a window loses their order, so they are numbered before any window does that.
fn numbered(node: LogicalPlan) -> Result<LogicalPlan> {
    let below = |input| numbered(Arc::unwrap_or_clone(input)).map(LogicalPlanBuilder::from);
    match node {
        LogicalPlan::Window(window) => {
            let (mut changed, mut kept) = (Vec::new(), Vec::new());
            for expr in window.window_expr {
                match unordered(&expr).cloned() {
                    Some(mut call) => {
                        call.params.order_by.push(place().sort(true, false));
                        changed.push(Expr::from(call).alias(expr.schema_name().to_string()));
                    }
                    None => kept.push(expr),
                }
            }
            let mut groups = [kept, changed]
                .into_iter()
                .filter(|calls| !calls.is_empty());
            groups
                .try_fold(below(window.input)?, LogicalPlanBuilder::window)?
                .build()
        }
        LogicalPlan::Projection(projection) if is_stacked(&projection.input) => {
            below(projection.input)?
                .project(projection.expr.into_iter().chain([place()]))?
                .build()
        }
        _ => LogicalPlanBuilder::from(ordered(node)?.data)
            .window([row_number().alias(PLACE)])?
            .build(),
    }
}
