//! Makes the largest scan under an aggregate give grouped rows, and carries their weights up to it.
//!
//! A row that stands for several passes through a step if the step would treat each of those alike.

use std::sync::Arc;

use datafusion::{
    arrow::datatypes::DataType,
    common::{
        Column,
        tree_node::{Transformed, TreeNode},
    },
    logical_expr::{Expr, JoinType, LogicalPlan, Projection, TableScan, TableScanBuilder},
};

use super::scans::{in_mode, provider_of};
use crate::tables::{
    catalog::provider::{Provider, ROW_COUNT},
    schema::{job::ScanMode, key::Key, table::RowCount},
};

pub struct Weighted {
    pub plan: LogicalPlan,
    /// How many rows each of its rows stands for.
    pub rows: Column,
    /// For each column that was offered, whether it now holds the sum over those rows.
    pub is_summed: Vec<bool>,
}

/// `summands` are columns of `plan` that are only added up. `None` if no scan can be grouped.
pub fn weighted(plan: &LogicalPlan, summands: Vec<Option<Column>>) -> Option<Weighted> {
    descend(plan, summands, false)
}

/// The column that `expr` is, perhaps as a double. The sum of the one is that of the other.
pub fn as_summand(expr: &Expr) -> Option<&Column> {
    match expr {
        Expr::Cast(cast) if *cast.field.data_type() == DataType::Float64 => cast.expr.try_as_col(),
        other => other.try_as_col(),
    }
}

/// The places of the inputs whose rows pass through `plan`. An outer join invents rows on its other side.
fn passing_inputs(plan: &LogicalPlan) -> &'static [usize] {
    use JoinType::*;
    match plan {
        _ if plan.expressions().iter().any(Expr::is_volatile) => &[],
        LogicalPlan::Projection(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Unnest(_) => &[0],
        LogicalPlan::Join(join) => match join.join_type {
            Inner => &[0, 1],
            Left | LeftSemi | LeftAnti | LeftMark => &[0],
            Right | RightSemi | RightAnti | RightMark => &[1],
            Full => &[],
        },
        _ => &[],
    }
}

/// The rows of the largest scan that passes through `plan`, and the place of the input that leads to it.
fn largest_scan(plan: &LogicalPlan) -> Option<(u64, usize)> {
    if let LogicalPlan::TableScan(scan) = plan {
        let provider = provider_of(scan).filter(|provider| provider.table.is_scanned())?;
        let counts = provider.members.iter().map(|member| {
            let (RowCount::Exact(count) | RowCount::About(count)) =
                member.row_count(&provider.table);
            count
        });
        return Some((counts.sum(), 0));
    }
    let inputs = plan.inputs();
    passing_inputs(plan)
        .iter()
        .filter_map(|&place| Some((largest_scan(inputs[place])?.0, place)))
        .max()
}

fn descend(plan: &LogicalPlan, summands: Vec<Option<Column>>, is_joined: bool) -> Option<Weighted> {
    if let LogicalPlan::TableScan(scan) = plan {
        return grouped(scan, &summands, is_joined);
    }
    let (_, place) = largest_scan(plan)?;
    let input = plan.inputs()[place];
    let is_joined = is_joined || matches!(plan, LogicalPlan::Join(_));
    let inner = descend(input, summands_below(plan, input, summands), is_joined)?;
    let (mut rows, mut places) = (inner.rows, 0..);
    let plan = if let LogicalPlan::Projection(projection) = plan {
        let exprs = [projection.expr.clone(), vec![rows.clone().into()]].concat();
        LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(inner.plan)).ok()?)
    } else {
        if let LogicalPlan::SubqueryAlias(alias) = plan {
            rows = rows.with_relation(alias.alias.clone());
        }
        let replace = |old| {
            let is_wanted = places.next() == Some(place);
            let new = if is_wanted { inner.plan.clone() } else { old };
            Ok(Transformed::yes(new))
        };
        let changed = plan.clone().map_children(replace).ok()?.data;
        changed.recompute_schema().ok()?
    };
    Some(Weighted {
        plan,
        rows,
        is_summed: inner.is_summed,
    })
}

/// Each summand as a column of `input`, unless `plan` also looks at its value.
fn summands_below(
    plan: &LogicalPlan,
    input: &LogicalPlan,
    summands: Vec<Option<Column>>,
) -> Vec<Option<Column>> {
    let place_of = |column: &Column| plan.schema().maybe_index_of_column(column);
    let mut readers = plan.expressions();
    if matches!(plan, LogicalPlan::Projection(_)) {
        for place in summands.iter().flatten().filter_map(place_of) {
            if as_summand(&readers[place].clone().unalias()).is_some() {
                readers[place] = Expr::default();
            }
        }
    }
    let below = |summand: Option<Column>| {
        let summand = summand?;
        let column = match plan {
            LogicalPlan::Projection(projection) => {
                let expr = projection.expr[place_of(&summand)?].clone().unalias();
                as_summand(&expr)?.clone()
            }
            LogicalPlan::SubqueryAlias(_) => {
                Column::from(input.schema().qualified_field(place_of(&summand)?))
            }
            _ => summand,
        };
        let place = input.schema().maybe_index_of_column(&column)?;
        let is_read = readers
            .iter()
            .flat_map(Expr::column_refs)
            .any(|read| input.schema().maybe_index_of_column(read) == Some(place));
        (!is_read).then_some(column)
    };
    summands.into_iter().map(below).collect()
}

fn grouped(scan: &TableScan, summands: &[Option<Column>], is_joined: bool) -> Option<Weighted> {
    let provider = provider_of(scan).filter(|provider| {
        provider.table.is_scanned() && provider.mode == ScanMode::Parallel && scan.fetch.is_none()
    })?;
    let Provider { table, .. } = &provider;
    let summable = |summand: &Option<Column>| {
        let column = table.schema.index_of(&summand.as_ref()?.name).ok()?;
        table.can_sum(column).then_some(column)
    };
    let mut summed: Vec<usize> = summands.iter().filter_map(summable).collect();
    summed.sort_unstable();
    summed.dedup();
    let mut projection = scan.projection.clone()?;
    // A bare count is answered from statistics, except that of frames, which opening does not count.
    let is_bare = projection.is_empty() && scan.filters.is_empty() && table.name != "frames";
    let is_unique = |column: &usize| table.columns[*column].key == Key::Row;
    if is_bare || (is_joined && projection.iter().any(is_unique)) {
        return None;
    }
    projection.push(table.columns.len());
    let is_summed = summands
        .iter()
        .map(|summand| summable(summand).is_some())
        .collect();
    let source = in_mode(scan, provider, ScanMode::Grouped { summed }).source;
    let grouped = TableScanBuilder::new(scan.table_name.clone(), source)
        .with_projection(Some(projection))
        .with_filters(scan.filters.clone())
        .build()
        .ok()?;
    Some(Weighted {
        plan: LogicalPlan::TableScan(grouped),
        rows: Column::new(Some(scan.table_name.clone()), ROW_COUNT),
        is_summed,
    })
}
