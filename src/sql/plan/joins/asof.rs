//! ASOF JOIN: each row of the left side with the nearest row of the right side before it, or after it.

use std::sync::Arc;

use datafusion::{
    common::{JoinType, tree_node::Transformed},
    error::Result,
    logical_expr::{
        Expr, Filter, LogicalPlan, Operator,
        expr_rewriter::normalize_col_with_schemas_and_ambiguity_check,
        utils::{conjunction, split_conjunction},
        when,
    },
    optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule},
};

use super::sweep_node::{Bound, Matching, SweepJoin, comparison, reads_only};
use crate::error::fail;

pub fn plan(
    [left, right]: [LogicalPlan; 2],
    condition: Option<Expr>,
    keeps_left: bool,
) -> Result<LogicalPlan> {
    use Operator::*;
    let qualify = |it| {
        normalize_col_with_schemas_and_ambiguity_check(it, &[&[left.schema(), right.schema()]], &[])
    };
    let condition = condition.map(qualify).transpose()?;
    let (mut keys, mut times, mut of_left, mut of_right) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for part in condition.iter().flat_map(split_conjunction) {
        match comparison(part, [&left, &right]) {
            Some((own, op @ (Eq | IsNotDistinctFrom), other)) => {
                keys.push((own.clone(), other.clone(), op != Eq))
            }
            Some(time @ (_, Gt | GtEq | Lt | LtEq, _)) => times.push(time),
            _ if reads_only(part, &right) => of_right.push(part.clone()),
            _ if reads_only(part, &left) || !part.any_column_refs() => of_left.push(part.clone()),
            _ => fail!(
                "ASOF JOIN compares its sides only by = and by one of >=, >, <= and <; put other conditions after WHERE"
            ),
        }
    }
    let [(point, op, start)] = times[..] else {
        fail!(
            "ASOF JOIN needs exactly one inequality between its sides, as in ON a.tid = b.tid AND a.time >= b.time"
        );
    };
    let matching = Matching {
        join_type: if keeps_left {
            JoinType::Left
        } else {
            JoinType::Inner
        },
        points_side: 0,
        // A row without a time matches none.
        point: conjunction(of_left)
            .map_or(Ok(point.clone()), |holds| when(holds, point.clone()).end())?,
        start: Bound {
            value: start.clone(),
            is_included: matches!(op, GtEq | LtEq),
        },
        end: None,
        is_descending: matches!(op, Lt | LtEq),
        keys,
        rest: None,
    };
    let right = filtered(right, of_right)?;
    Ok(SweepJoin::new([left, right], matching)?.into_plan())
}

fn filtered(plan: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    match conjunction(conditions) {
        Some(condition) => Filter::try_new(condition, Arc::new(plan)).map(LogicalPlan::Filter),
        None => Ok(plan),
    }
}

/// Moves the conditions on an ASOF join's left side below it. One on the right side would change which row is nearest.
#[derive(Debug)]
pub struct FilterBeforeAsOf;

impl OptimizerRule for FilterBeforeAsOf {
    fn name(&self) -> &str {
        "filter_before_asof"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        node: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Filter(filter) = &node else {
            return Ok(Transformed::no(node));
        };
        let Some(join) = SweepJoin::of(&filter.input) else {
            return Ok(Transformed::no(node));
        };
        let conditions = split_conjunction(&filter.predicate).into_iter().cloned();
        let (moving, staying): (Vec<_>, Vec<_>) =
            conditions.partition(|it| reads_only(it, &join.sides[0]));
        if moving.is_empty() {
            return Ok(Transformed::no(node));
        }
        let [left, right] = join.sides.clone();
        let join = SweepJoin::new([filtered(left, moving)?, right], join.matching.clone())?;
        filtered(join.into_plan(), staying).map(Transformed::yes)
    }
}
