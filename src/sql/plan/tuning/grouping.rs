//! Lets a scan group its rows by their keys before it names them.
//!
//! The scan then gives one row for many, with their count and the sums of some columns. The aggregate
//! stays above it and is rewritten to weigh each row, so the scan may group as much or as little as pays.

use std::{collections::BTreeSet, sync::Arc};

use datafusion::{
    arrow::datatypes::{DataType, FieldRef},
    common::{Column, DFSchema, TableReference, tree_node::Transformed},
    error::Result,
    functions_aggregate::sum::sum_udaf,
    logical_expr::{
        Aggregate, Expr, ExprSchemable, LogicalPlan, Projection, TableScan, TableScanBuilder,
        expr::AggregateFunction, lit, when,
    },
    optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule},
};

use super::scans::{in_mode, provider_of};
use crate::{
    sql::{
        functions::stand_ins::{narrow, widen},
        plan::expressions::through,
    },
    tables::{
        catalog::provider::{Provider, ROW_COUNT},
        schema::job::ScanMode,
    },
};

/// Aggregates whose answer a repeated row does not change.
const BLIND_TO_REPEATS: [&str; 9] = [
    "min",
    "max",
    "any_value",
    "bool_and",
    "bool_or",
    "bit_and",
    "bit_or",
    "approx_distinct",
    "sharing",
];

/// Aggregates that only add up one of their arguments, and its place.
const ADDING: [(&str, usize); 2] = [("sum", 0), ("call_nodes", 1)];

/// The optimizer rule `group_in_scan`, which makes a grouping over one of our tables many times faster.
///
/// The scan then counts and sums rows by small keys, and looks up the names of only one row of each group.
/// [`Catalog::register`](crate::Catalog::register) adds this rule. It belongs after DataFusion's own.
///
/// ```text
/// Aggregate: groupBy=[symbol], aggr=[count(*)]      Aggregate: groupBy=[symbol], aggr=[sum(__rows)]
///   TableScan: samples [symbol]                       TableScan: samples [symbol, __rows]
/// ```
#[derive(Debug)]
pub struct GroupInScan;

impl GroupInScan {
    pub(crate) fn apply(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(aggregate) = &node else {
            return Ok(Transformed::no(node));
        };
        Ok(group_in_scan(aggregate)?.map_or(Transformed::no(node), Transformed::yes))
    }
}

impl OptimizerRule for GroupInScan {
    fn name(&self) -> &str {
        "group_in_scan"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        node: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        Self::apply(node)
    }
}

fn group_in_scan(aggregate: &Aggregate) -> Result<Option<LogicalPlan>> {
    let Some((scan, provider, mut groups)) = over_scan(aggregate) else {
        return Ok(None);
    };
    let calls = groups.split_off(aggregate.group_expr.len());
    let as_call = |call: Expr| {
        if let Expr::AggregateFunction(call) = call.unalias() {
            Some(call)
        } else {
            None
        }
    };
    let Some(calls) = calls.into_iter().map(as_call).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };

    let index = |column: &Column| provider.table.schema.index_of(&column.name).ok();
    // The place of the argument that the call only adds up, and its column.
    let summand = |call: &AggregateFunction| {
        let (_, place) = ADDING
            .into_iter()
            .find(|(name, _)| *name == call.func.name() && !call.params.distinct)?;
        let column = index(call.params.args.get(place)?.try_as_col()?)?;
        provider.table.can_sum(column).then_some((place, column))
    };
    let inputs = calls.iter().flat_map(|call| {
        let added = summand(call).map(|(place, _)| place);
        let others = call
            .params
            .args
            .iter()
            .enumerate()
            .filter(move |(place, _)| Some(*place) != added);
        others
            .map(|(_, argument)| argument)
            .chain(call.params.filter.as_deref())
    });
    let keys: BTreeSet<usize> = groups
        .iter()
        .chain(inputs)
        .flat_map(Expr::column_refs)
        .filter_map(index)
        .collect();
    let summed: BTreeSet<usize> = calls
        .iter()
        .filter_map(summand)
        .map(|(_, column)| column)
        .filter(|column| !keys.contains(column))
        .collect();
    // A bare count is answered from statistics, except that of frames, which opening does not count.
    if keys.is_empty()
        && summed.is_empty()
        && scan.filters.is_empty()
        && provider.table.name != "frames"
    {
        return Ok(None);
    }

    let projection = keys
        .union(&summed)
        .copied()
        .chain([provider.table.columns.len()])
        .collect();
    let source = in_mode(
        scan,
        provider.clone(),
        ScanMode::Grouped {
            summed: summed.iter().copied().collect(),
        },
    )
    .source;
    let grouped = TableScanBuilder::new(scan.table_name.clone(), source)
        .with_projection(Some(projection))
        .with_filters(scan.filters.clone())
        .build()?;
    let rows = Expr::Column(Column::new(Some(scan.table_name.clone()), ROW_COUNT));
    let weigh = |call: &AggregateFunction| match summand(call)
        .is_some_and(|(_, column)| summed.contains(&column))
    {
        true => Some(call.clone()),
        false => weighed(call.clone(), &rows, &grouped.projected_schema),
    };
    let Some(weighed) = calls.iter().map(weigh).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };

    let name = |place: usize| format!("#{place}");
    let group_count = groups.len();
    let groups = groups
        .into_iter()
        .enumerate()
        .map(|(place, group)| group.alias(name(place)))
        .collect();
    let weighed = weighed
        .into_iter()
        .enumerate()
        .map(|(place, call)| Expr::AggregateFunction(call).alias(name(group_count + place)));
    let inner = Aggregate::try_new(
        Arc::new(LogicalPlan::TableScan(grouped)),
        groups,
        weighed.collect(),
    )?;
    let restore = |(place, (qualifier, field)): (usize, (Option<&TableReference>, &FieldRef))| {
        let mut value = Expr::Column(Column::new_unqualified(name(place)));
        if inner.schema.field(place).data_type().is_decimal()
            && *field.data_type() == DataType::Int64
        {
            value = narrow().call(vec![value, lit(0i64)]);
        }
        // A sum of no rows is NULL, where a count is 0.
        if place
            .checked_sub(group_count)
            .is_some_and(|call| calls[call].func.name() == "count")
        {
            value = when(value.clone().is_not_null(), value).otherwise(lit(0i64))?;
        }
        Ok(value.alias_qualified(qualifier.cloned(), field.name()))
    };
    let restored = aggregate
        .schema
        .iter()
        .enumerate()
        .map(restore)
        .collect::<Result<_>>()?;
    Ok(Some(LogicalPlan::Projection(Projection::try_new(
        restored,
        Arc::new(LogicalPlan::Aggregate(inner)),
    )?)))
}

/// The scan right under the aggregate, and the groups and aggregates in terms of its columns.
fn over_scan(aggregate: &Aggregate) -> Option<(&TableScan, Provider, Vec<Expr>)> {
    let mut exprs: Vec<Expr> = aggregate
        .group_expr
        .iter()
        .chain(&aggregate.aggr_expr)
        .map(|expr| expr.clone().unalias_nested().data)
        .collect();
    if exprs
        .iter()
        .any(|expr| expr.is_volatile() || matches!(expr, Expr::GroupingSet(_)))
        || exprs.len() != aggregate.schema.fields().len()
    {
        return None;
    }
    let mut node = &*aggregate.input;
    while matches!(
        node,
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_)
    ) {
        (exprs, node) = (through(node, exprs)?, node.inputs()[0]);
    }
    let LogicalPlan::TableScan(scan) = node else {
        return None;
    };
    let provider = provider_of(scan).filter(|provider| {
        provider.table.is_scanned() && provider.mode == ScanMode::Parallel && scan.fetch.is_none()
    })?;
    Some((scan, provider, exprs))
}

/// The call that gives the same answer when each row stands for `rows` of them.
fn weighed(
    mut call: AggregateFunction,
    rows: &Expr,
    schema: &DFSchema,
) -> Option<AggregateFunction> {
    let params = &mut call.params;
    let argument = match (call.func.name(), &params.args[..]) {
        _ if !params.order_by.is_empty() => return None,
        (name, _) if params.distinct || BLIND_TO_REPEATS.contains(&name) => return Some(call),
        ("count", [Expr::Literal(value, _)]) if !value.is_null() => rows.clone(),
        ("count", [counted]) => when(counted.clone().is_not_null(), rows.clone())
            .end()
            .ok()?,
        ("sum", [summed]) => match summed.get_type(schema).ok()? {
            DataType::Int64 => {
                widen().call(vec![summed.clone()]) * widen().call(vec![rows.clone()])
            }
            DataType::Float64 => {
                summed.clone() * rows.clone().cast_to(&DataType::Float64, schema).ok()?
            }
            _ => return None,
        },
        _ => return None,
    };
    params.args = vec![argument];
    Some(AggregateFunction {
        func: sum_udaf(),
        ..call
    })
}
