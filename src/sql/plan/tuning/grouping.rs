//! Lets a scan group its rows by their keys before it names them.
//!
//! The scan then gives one row for many, with their count and the sums of some columns. The aggregate
//! stays above it, and above any joins, and is rewritten to weigh each row, so the scan may group as much or as little as pays.

use std::sync::Arc;

use datafusion::{
    arrow::datatypes::{DataType, FieldRef},
    common::{Column, DFSchema, TableReference, tree_node::Transformed},
    error::Result,
    functions_aggregate::{count::count_udaf, sum::sum_udaf},
    logical_expr::{
        Aggregate, Expr, ExprSchemable, LogicalPlan, Projection, expr::AggregateFunction, lit, when,
    },
    optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule},
};

use super::weights::{Weighted, as_summand, weighted};
use crate::sql::functions::stand_ins::{narrow, widen};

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
    let unaliased = |expr: &Expr| expr.clone().unalias_nested().data;
    let groups: Vec<_> = aggregate.group_expr.iter().map(unaliased).collect();
    let as_call = |call: &Expr| match unaliased(call) {
        Expr::AggregateFunction(call) => Some(call),
        _ => None,
    };
    let calls: Option<Vec<_>> = aggregate.aggr_expr.iter().map(as_call).collect();
    let is_unusual = |expr: &Expr| expr.is_volatile() || matches!(expr, Expr::GroupingSet(_));
    let Some(calls) = calls.filter(|calls| {
        groups.len() + calls.len() == aggregate.schema.fields().len()
            && !groups.iter().chain(&aggregate.aggr_expr).any(is_unusual)
    }) else {
        return Ok(None);
    };
    let (calls, counts_of_means) = without_means(calls, aggregate);
    let summands = summands(&groups, &calls, aggregate.input.schema());
    let Some(Weighted {
        plan: input,
        rows,
        is_summed,
    }) = weighted(&aggregate.input, summands)
    else {
        return Ok(None);
    };
    let weigh = |(call, is_summed): (&AggregateFunction, bool)| match is_summed {
        true => Some(call.clone()),
        false => weighed(call.clone(), &rows.clone().into(), input.schema()),
    };
    let weighed: Option<Vec<_>> = calls.iter().zip(is_summed).map(weigh).collect();
    let Some(weighed) = weighed else {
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
    let inner = Aggregate::try_new(Arc::new(input), groups, weighed.collect())?;
    let restore = |(place, (qualifier, field)): (usize, (Option<&TableReference>, &FieldRef))| {
        let mut value = Expr::Column(Column::new_unqualified(name(place)));
        if inner.schema.field(place).data_type().is_decimal()
            && *field.data_type() == DataType::Int64
        {
            value = narrow().call(vec![value, lit(0i64)]);
        }
        if let Some(count) = counts_of_means
            .iter()
            .find(|(mean, _)| group_count + mean == place)
        {
            let count = Expr::Column(Column::new_unqualified(name(group_count + count.1)));
            value = value / count.cast_to(&DataType::Float64, &inner.schema)?;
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

/// Turns each mean of doubles into a sum, and adds a count at the end. Also gives the places of each such pair.
fn without_means(
    mut calls: Vec<AggregateFunction>,
    aggregate: &Aggregate,
) -> (Vec<AggregateFunction>, Vec<(usize, usize)>) {
    let mut pairs = Vec::new();
    let results = &aggregate.schema.fields()[aggregate.group_expr.len()..];
    for (place, result) in results.iter().enumerate() {
        let call = &mut calls[place];
        if call.func.name() == "avg"
            && !call.params.distinct
            && *result.data_type() == DataType::Float64
        {
            let count = AggregateFunction {
                func: count_udaf(),
                ..call.clone()
            };
            call.func = sum_udaf();
            pairs.push((place, calls.len()));
            calls.push(count);
        }
    }
    (calls, pairs)
}

/// For each call, the column that it adds up, if the aggregate does nothing else with that column but count it.
fn summands(groups: &[Expr], calls: &[AggregateFunction], input: &DFSchema) -> Vec<Option<Column>> {
    let added_place = |call: &AggregateFunction| {
        let (_, place) = ADDING
            .into_iter()
            .find(|(name, _)| *name == call.func.name() && !call.params.distinct)?;
        as_summand(call.params.args.get(place)?).map(|_| place)
    };
    let other_arguments = calls.iter().flat_map(|call| {
        let is_count = call.func.name() == "count" && !call.params.distinct;
        let counted = call
            .params
            .args
            .first()
            .and_then(as_summand)
            .filter(|_| is_count);
        let added = added_place(call).or(counted.map(|_| 0));
        let arguments = call.params.args.iter().enumerate();
        arguments
            .filter_map(move |(place, argument)| (Some(place) != added).then_some(argument))
            .chain(call.params.filter.as_deref())
            .chain(call.params.order_by.iter().map(|key| &key.expr))
    });
    let keys: Vec<_> = groups
        .iter()
        .chain(other_arguments)
        .flat_map(Expr::column_refs)
        .map(|key| input.maybe_index_of_column(key))
        .collect();
    let summand = |call: &AggregateFunction| {
        let column = as_summand(&call.params.args[added_place(call)?])?;
        (!keys.contains(&input.maybe_index_of_column(column))).then(|| column.clone())
    };
    calls.iter().map(summand).collect()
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
        ("count", [counted]) => {
            let is_counted = counted.clone().is_not_null();
            params.filter = Some(Box::new(match params.filter.take() {
                // With AND, the value would be worked out, and might fail, for rows that the filter leaves out.
                Some(filter) => when(*filter, is_counted).end().ok()?,
                None => is_counted,
            }));
            rows.clone()
        }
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
