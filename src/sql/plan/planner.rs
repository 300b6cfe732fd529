//! The last steps of planning, which each run once, after the optimizer.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::{
    catalog::Session,
    error::Result,
    execution::context::QueryPlanner,
    logical_expr::LogicalPlan,
    physical_plan::ExecutionPlan,
    physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner},
};

use crate::sql::plan::{
    guards::false_equalities::forget_equalities,
    joins::{ranges, sweep_exec::SweepPlanner},
    tuning::{distinct_matches, file_order, grouping::GroupInScan, ordering, stand_ins},
};

#[derive(Debug)]
pub struct Planner;

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = file_order::keep(plan.clone())?;
        let plan = plan
            .transform_up_with_subqueries(distinct_matches::without_repeats)?
            .data;
        // The optimizer has run this rule, but the step before adds groupings.
        let plan = plan.transform_up_with_subqueries(GroupInScan::apply)?.data;
        let plan = plan
            .transform_up_with_subqueries(|node| ranges::prepare_sweep(node, session.config()))?
            .data;
        let plan = plan
            .transform_up_with_subqueries(ordering::sort_in_scan)?
            .data;
        let plan = plan.transform_up_with_subqueries(forget_equalities)?.data;
        let plan = plan
            .transform_up_with_subqueries(stand_ins::substitute)?
            .data;
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(SweepPlanner)]);
        match planner.create_physical_plan(&plan, session).await {
            // DataFusion can push a sort through a join into a union, and then rejects its own plan.
            Err(error)
                if error
                    .to_string()
                    .contains("does not satisfy order requirements") =>
            {
                planner
                    .create_physical_plan(&ordering::pin_sorts(plan)?, session)
                    .await
            }
            planned => planned,
        }
    }
}
