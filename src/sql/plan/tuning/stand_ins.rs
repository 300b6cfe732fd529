//! Gives an aggregate a stand-in for a value that DataFusion would handle badly, and converts the result back.
//!
//! Its sum of integers wraps, so it gets wider ones. For each list or struct that it keeps, it holds or
//! copies the whole batch and soon runs out of memory, so it gets each as a string of bytes.

use std::sync::Arc;

use datafusion::{
    arrow::datatypes::DataType,
    common::{
        DFSchema, ScalarValue,
        tree_node::{Transformed, TreeNode},
    },
    error::Result,
    logical_expr::{
        Aggregate, Expr, ExprSchemable, LogicalPlan, Projection, Window, WindowFunctionDefinition,
        lit,
    },
    optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule},
};

use super::scans::provider_of;
use crate::{
    sql::functions::{
        integer_sets,
        stand_ins::{narrow, pack, unpack, widen},
    },
    tables::catalog::provider::ROW_COUNT,
};

/// Aggregates that only compare their values, and return one or all of them.
const VALUE_RETURNING: [&str; 7] = [
    "min",
    "max",
    "any_value",
    "first_value",
    "last_value",
    "nth_value",
    "array_agg",
];

/// How the result of a changed call gets its type again.
enum ResultConversion {
    Direct,
    Narrow,
    Unpack,
}

/// Runs [`substitute`] as an optimizer rule in an embedder's context. It changes only aggregates over our tables.
#[derive(Debug)]
pub struct ExactSums;

impl OptimizerRule for ExactSums {
    fn name(&self) -> &str {
        "exact_sums"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        node: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let is_ours = |step: &LogicalPlan| {
            Ok(matches!(step, LogicalPlan::TableScan(scan) if provider_of(scan).is_some()))
        };
        let aggregates = matches!(node, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_));
        if aggregates && node.exists(is_ours)? {
            substitute(node)
        } else {
            Ok(Transformed::no(node))
        }
    }
}

pub fn substitute(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let (calls, input) = match &plan {
        LogicalPlan::Aggregate(Aggregate {
            aggr_expr: calls,
            input,
            ..
        })
        | LogicalPlan::Window(Window {
            window_expr: calls,
            input,
            ..
        }) => (calls, input),
        _ => return Ok(Transformed::no(plan)),
    };
    let schema = plan.schema();
    let (mut calls, mut outputs) = (
        calls.clone(),
        schema.iter().map(Expr::from).collect::<Vec<_>>(),
    );
    let mut is_changed = false;
    // The calls are the last columns.
    for (call, place) in calls.iter_mut().rev().zip((0..outputs.len()).rev()) {
        let (mut changed, field) = (call.clone().unalias_nested().data, schema.field(place));
        let Some(way_back) =
            as_integer_set(&mut changed, &plan).or_else(|| change(&mut changed, input.schema()))
        else {
            continue;
        };
        let result = std::mem::take(&mut outputs[place]);
        let like = lit(ScalarValue::try_from(field.data_type())?);
        let result = match way_back {
            ResultConversion::Direct => result,
            ResultConversion::Narrow => narrow().call(vec![result, like]),
            ResultConversion::Unpack => unpack().call(vec![result, like]),
        };
        (*call, outputs[place], is_changed) = (
            changed.alias(field.name()),
            result.alias(field.name()),
            true,
        );
    }
    let inner = match &plan {
        _ if !is_changed => return Ok(Transformed::no(plan)),
        LogicalPlan::Aggregate(aggregate) => LogicalPlan::Aggregate(Aggregate::try_new(
            Arc::clone(input),
            aggregate.group_expr.clone(),
            calls,
        )?),
        _ => LogicalPlan::Window(Window::try_new(calls, Arc::clone(input))?),
    };
    Ok(Transformed::yes(LogicalPlan::Projection(
        Projection::try_new(outputs, Arc::new(inner))?,
    )))
}

fn as_integer_set(call: &mut Expr, plan: &LogicalPlan) -> Option<ResultConversion> {
    let (Expr::AggregateFunction(call), LogicalPlan::Aggregate(aggregate)) = (call, plan) else {
        return None;
    };
    let params = &mut call.params;
    let is_plain = params.distinct && params.order_by.is_empty() && params.null_treatment.is_none();
    let is_of_integers = params
        .args
        .first()?
        .get_type(aggregate.input.schema())
        .ok()?
        == DataType::Int64;
    let has_keys = !matches!(aggregate.group_expr[..], [] | [Expr::GroupingSet(_)]);
    if call.func.name() != "array_agg" || !is_plain || !is_of_integers || !has_keys {
        return None;
    }
    (call.func, params.distinct) = (Arc::new(integer_sets::function()), false);
    Some(ResultConversion::Direct)
}

/// `None` if the call needs no change.
fn change(call: &mut Expr, input: &DFSchema) -> Option<ResultConversion> {
    let (function, arguments, order, is_distinct) = match call {
        Expr::AggregateFunction(call) => (
            &call.func,
            &mut call.params.args,
            &mut call.params.order_by[..],
            call.params.distinct,
        ),
        Expr::WindowFunction(call) => match &call.fun {
            // Distinct values in a window are summed only as 64-bit integers.
            WindowFunctionDefinition::AggregateUDF(function)
                if function.name() != "sum" || !call.params.distinct =>
            {
                (
                    function,
                    &mut call.params.args,
                    &mut [][..],
                    call.params.distinct,
                )
            }
            _ => return None,
        },
        _ => return None,
    };
    let (name, value) = (function.name(), arguments.first_mut()?);
    let is_count = value
        .try_as_col()
        .is_some_and(|column| column.name == ROW_COUNT);
    if name == "sum"
        && !is_count
        && matches!(
            value.get_type(input).ok()?,
            DataType::Int64 | DataType::UInt64
        )
    {
        *value = widen().call(vec![std::mem::take(value)]);
        return Some(ResultConversion::Narrow);
    }
    let pack_if_nested = |value: &mut Expr| {
        let is_nested = matches!(
            value.get_type(input),
            Ok(DataType::List(_) | DataType::Struct(_))
        );
        if is_nested {
            *value = pack().call(vec![std::mem::take(value)]);
        }
        is_nested
    };
    let has_packed_order = order
        .iter_mut()
        .fold(false, |any, key| pack_if_nested(&mut key.expr) | any);
    match name {
        "count" if is_distinct && pack_if_nested(value) => Some(ResultConversion::Direct),
        // It keeps whole batches anyway, in which equal names share their bytes.
        "array_agg" if !is_distinct && order.is_empty() => None,
        _ if VALUE_RETURNING.contains(&name) && pack_if_nested(value) => {
            Some(ResultConversion::Unpack)
        }
        _ => has_packed_order.then_some(ResultConversion::Direct),
    }
}
