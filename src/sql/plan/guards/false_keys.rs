//! Fault: a GROUP BY key still counts as unique after `unnest` has repeated it. After a join has, it counts as deciding
//! all the keys of the next grouping. A later GROUP BY or ORDER BY then loses its other keys, and DISTINCT is dropped.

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
pub struct ForgetFalseKeys;

impl OptimizerRule for ForgetFalseKeys {
    fn name(&self) -> &str {
        "forget_false_keys"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let search = |node: &LogicalPlan| {
            Ok(
                if matches!(node, LogicalPlan::Unnest(_)) || has_partial_key(node) {
                    TreeNodeRecursion::Stop
                } else {
                    TreeNodeRecursion::Continue
                },
            )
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

/// Whether it is a grouping that takes only some of its keys for unique.
fn has_partial_key(node: &LogicalPlan) -> bool {
    let LogicalPlan::Aggregate(aggregate) = node else {
        return false;
    };
    let keys = aggregate.schema.functional_dependencies();
    keys.iter()
        .any(|key| key.source_indices.len() < aggregate.group_expr.len())
}

pub fn forget_keys(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    rebuild(plan, &|mut node| {
        let is_partial = has_partial_key(&node);
        let schema = match &mut node {
            LogicalPlan::Unnest(unnest) if !unnest.schema.functional_dependencies().is_empty() => {
                &mut unnest.schema
            }
            LogicalPlan::Aggregate(aggregate) if is_partial => &mut aggregate.schema,
            _ => return Ok(Transformed::no(node)),
        };
        *schema = Arc::new(
            (**schema)
                .clone()
                .with_functional_dependencies(FunctionalDependencies::empty())?,
        );
        Ok(Transformed::yes(node))
    })
}
