//! Two faults in moving filters towards the scans.

use std::sync::Arc;

use datafusion::{
    common::tree_node::{Transformed, TreeNode},
    config::ConfigOptions,
    error::Result,
    logical_expr::{
        Expr, Filter, LogicalPlan,
        utils::{conjunction, split_conjunction},
    },
    optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule, push_down_filter::PushDownFilter},
    physical_optimizer::PhysicalOptimizerRule,
    physical_plan::ExecutionPlan,
};
use foldhash::HashSet;

/// Fault: a condition that reads no column, or is random, is moved below steps that make or count rows. A total then
/// survives the filter that should drop it. This takes the place of DataFusion's rule.
#[derive(Debug)]
pub struct PushDownSafeFilters;

impl OptimizerRule for PushDownSafeFilters {
    fn name(&self) -> &str {
        "push_down_safe_filters"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        node: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let (mut below, mut conditions) = (&node, Vec::new());
        while let LogicalPlan::Filter(filter) = below {
            conditions.splice(..0, split_conjunction(&filter.predicate));
            below = &filter.input;
        }
        let stays = |condition: &&Expr| condition.is_volatile() || !condition.any_column_refs();
        let counts_rows = matches!(
            below,
            LogicalPlan::Aggregate(_)
                | LogicalPlan::Window(_)
                | LogicalPlan::Unnest(_)
                | LogicalPlan::Extension(_)
        );
        if !counts_rows || !conditions.iter().any(stays) {
            return PushDownFilter::new().rewrite(node, config);
        }
        // The lower filter is the next node to be visited.
        let (staying, moving): (Vec<_>, Vec<_>) = conditions.into_iter().partition(stays);
        let mut parts = [moving, staying]
            .into_iter()
            .filter_map(|part| conjunction(part.into_iter().cloned()));
        let split = parts.try_fold(below.clone(), |input, part| {
            Filter::try_new(part, Arc::new(input)).map(LogicalPlan::Filter)
        })?;
        let is_new = split != node;
        Ok(Transformed::new_transformed(split, is_new))
    }
}

/// Fault: in the physical plan a filter finds its columns by name, so it takes one side's `pid` for the other's.
/// This runs DataFusion's rule only on plans in which no step has two columns of one name.
#[derive(Debug)]
pub struct PushDownByUniqueNames(pub Arc<dyn PhysicalOptimizerRule + Send + Sync>);

impl PhysicalOptimizerRule for PushDownByUniqueNames {
    fn name(&self) -> &str {
        "push_down_by_unique_names"
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let is_ambiguous = plan.exists(|step| {
            // The inputs of a union have the same names by design, and its own schema shows that they are merged.
            let inputs = if step.name() == "UnionExec" {
                vec![step]
            } else {
                step.children()
            };
            let mut names = HashSet::default();
            Ok(inputs.iter().any(|input| {
                input
                    .schema()
                    .fields()
                    .iter()
                    .any(|field| !names.insert(field.name().clone()))
            }))
        })?;
        if is_ambiguous {
            Ok(plan)
        } else {
            self.0.optimize(plan, config)
        }
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}
