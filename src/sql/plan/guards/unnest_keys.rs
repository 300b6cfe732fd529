//! Fault: a GROUP BY key still counts as unique after `unnest` has repeated it. A later GROUP BY or ORDER BY then loses
//! its other keys, and DISTINCT is dropped.

use std::sync::Arc;

use datafusion::{
    common::{
        FunctionalDependencies,
        tree_node::{Transformed, TreeNodeRecursion},
    },
    error::Result,
    logical_expr::{Aggregate, Distinct, Expr, LogicalPlan},
    optimizer::{OptimizerConfig, OptimizerRule},
};

use crate::sql::plan::expressions::rebuild;

pub const MISLED_RULES: [&str; 4] = [
    "replace_distinct_aggregate",
    "eliminate_join",
    "eliminate_duplicated_expr",
    "optimize_projections",
];

#[derive(Debug)]
pub struct ForgetKeysAtUnnest;

impl OptimizerRule for ForgetKeysAtUnnest {
    fn name(&self) -> &str {
        "forget_keys_at_unnest"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let search = |node: &LogicalPlan| {
            Ok(if matches!(node, LogicalPlan::Unnest(_)) {
                TreeNodeRecursion::Stop
            } else {
                TreeNodeRecursion::Continue
            })
        };
        if plan.apply_with_subqueries(search)? != TreeNodeRecursion::Stop {
            return Ok(Transformed::no(plan));
        }
        // DataFusion's own rule for this would bring the keys back before it looks at the next DISTINCT.
        let grouped = plan.transform_up_with_subqueries(|node| match node {
            LogicalPlan::Distinct(Distinct::All(input)) if !input.schema().fields().is_empty() => {
                let keys = input
                    .schema()
                    .columns()
                    .into_iter()
                    .map(Expr::Column)
                    .collect();
                Ok(Transformed::yes(LogicalPlan::Aggregate(
                    Aggregate::try_new(input, keys, Vec::new())?,
                )))
            }
            other => Ok(Transformed::no(other)),
        })?;
        grouped.transform_data(forget_keys)
    }
}

pub fn forget_keys(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    rebuild(plan, &|node| match node {
        LogicalPlan::Unnest(mut unnest) if !unnest.schema.functional_dependencies().is_empty() => {
            let schema = Arc::unwrap_or_clone(unnest.schema);
            unnest.schema =
                Arc::new(schema.with_functional_dependencies(FunctionalDependencies::empty())?);
            Ok(Transformed::yes(LogicalPlan::Unnest(unnest)))
        }
        other => Ok(Transformed::no(other)),
    })
}
