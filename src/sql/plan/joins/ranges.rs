//! Finds the joins on `start <= point AND point < end`, for which DataFusion would try all pairs with equal keys.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use datafusion::{
    common::{NullEquality, tree_node::Transformed},
    error::Result,
    logical_expr::{
        Expr, ExprSchemable, Join, LogicalPlan, Operator, Sort,
        utils::{conjunction, split_conjunction},
    },
    prelude::SessionConfig,
};

use super::{
    ordinals::has_ordinals,
    sweep_node::{Bound, Matching, SweepJoin, comparison},
};

/// Whether a sweep of this query had more open ranges than memory. The query's second run then merges by the keys, which can spill.
#[derive(Debug, Default)]
pub struct SweepOverflow(AtomicBool);

impl SweepOverflow {
    pub fn note(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Makes such a join a sweep, and sorts the sides of each sweep, which our scans can often do at no cost.
pub fn prepare_sweep(
    node: LogicalPlan,
    config: &SessionConfig,
) -> Result<Transformed<LogicalPlan>> {
    let has_overflowed = || {
        let overflow = config.get_extension::<SweepOverflow>();
        overflow.is_some_and(|overflow| overflow.0.load(Ordering::Relaxed))
    };
    let (sides, matching) = match &node {
        LogicalPlan::Join(join) if !join.on.is_empty() && has_overflowed() => {
            return Ok(Transformed::no(node));
        }
        LogicalPlan::Join(join) if let Some(matching) = matching(join) => {
            ([&*join.left, &*join.right], matching)
        }
        _ if let Some(join) = SweepJoin::of(&node) => {
            (join.sides.each_ref(), join.matching.clone())
        }
        _ => return Ok(Transformed::no(node)),
    };
    let [left, right] = [0, 1].map(|side| {
        let key = matching.sort_keys()[side]
            .clone()
            .sort(!matching.is_descending, false);
        LogicalPlan::Sort(Sort {
            expr: vec![key],
            input: Arc::new(sides[side].clone()),
            fetch: None,
        })
    });
    Ok(Transformed::yes(
        SweepJoin::new([left, right], matching)?.into_plan(),
    ))
}

/// Whether this step of an optimized plan is run as a sweep.
#[cfg_attr(not(feature = "cluster"), expect(dead_code))]
pub fn is_swept(node: &LogicalPlan) -> bool {
    SweepJoin::of(node).is_some()
        || matches!(node, LogicalPlan::Join(join) if matching(join).is_some())
}

fn matching(join: &Join) -> Option<Matching<Expr>> {
    let filter = join.filter.as_ref().filter(|_| !join.null_aware)?;
    [0, 1]
        .into_iter()
        .find_map(|side| with_points_on(side, join, split_conjunction(filter)))
}

fn with_points_on(
    points_side: usize,
    join: &Join,
    conditions: Vec<&Expr>,
) -> Option<Matching<Expr>> {
    use Operator::*;
    let mut sides = [&*join.left, &*join.right];
    sides.rotate_left(points_side);
    let limits = |operators: [Operator; 2]| {
        conditions.iter().filter_map(move |&condition| {
            let (point, op, limit) =
                comparison(condition, sides).filter(|(_, op, _)| operators.contains(op))?;
            let bound = Bound {
                value: limit.clone(),
                is_included: matches!(op, GtEq | LtEq),
            };
            has_ordinals(&point.get_type(sides[0].schema()).ok()?)
                .then_some((point, bound, condition))
        })
    };
    let ((point, start, first), (_, end, second)) = limits([Gt, GtEq]).find_map(|start| {
        limits([Lt, LtEq])
            .find(|end| end.0 == start.0)
            .map(|end| (start, end))
    })?;
    let nulls_are_equal = join.null_equality == NullEquality::NullEqualsNull;
    let rest = conditions
        .iter()
        .filter(|condition| ![first, second].contains(condition));
    Some(Matching {
        join_type: join.join_type,
        points_side,
        point: point.clone(),
        start,
        end: Some(end),
        is_descending: false,
        keys: join
            .on
            .iter()
            .map(|(left, right)| (left.clone(), right.clone(), nulls_are_equal))
            .collect(),
        rest: conjunction(rest.map(|&condition| condition.clone())),
    })
}
