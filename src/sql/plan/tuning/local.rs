//! The last changes to a physical plan that runs in this process. Workers could not decode them.

use std::sync::Arc;

use datafusion::{
    common::tree_node::{Transformed, TreeNode},
    error::Result,
    physical_plan::{
        ExecutionPlan,
        coop::CooperativeExec,
        joins::{CrossJoinExec, NestedLoopJoinExec},
    },
};

use super::{balance, equal_scans, join_keys, per_stack};

pub fn finish(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let plan = per_stack::evaluate_once(with_yielding_joins(plan)?)?;
    balance::share_out(equal_scans::share(join_keys::tell_scans(plan)?)?)
}

/// A query can be cancelled only where it yields. DataFusion yields as it reads its inputs, but these joins make any
/// number of batches from one.
fn with_yielding_joins(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let wrap = |step: Arc<dyn ExecutionPlan>| {
        let pairs_all_rows = step.is::<CrossJoinExec>() || step.is::<NestedLoopJoinExec>();
        Ok(match pairs_all_rows {
            true => Transformed::yes(Arc::new(CooperativeExec::new(step)) as _),
            false => Transformed::no(step),
        })
    };
    Ok(plan.transform_up(wrap)?.data)
}
