//! The last step of planning: telling each scan the order or the grain that the plan above it wants.

mod distinct_matches;
mod file_order;
mod grouping;
mod needless_sorts;
mod ordering;
mod stand_ins;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::{
    catalog::Session,
    common::tree_node::{Transformed, TreeNode},
    datasource::{provider_as_source, source_as_provider},
    error::Result,
    execution::context::QueryPlanner,
    logical_expr::{Expr, LogicalPlan, TableScan},
    physical_plan::ExecutionPlan,
    physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner},
};

pub use self::needless_sorts::DropNeedlessSorts;
use super::guards::forget_equalities;
use crate::tables::{Mode, Provider};

#[derive(Debug)]
pub struct Planner;

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let tune = |plan: LogicalPlan| {
            let tuned = match &plan {
                LogicalPlan::Aggregate(aggregate) => grouping::group_in_scan(aggregate)?,
                LogicalPlan::Sort(sort) => ordering::sort_in_scan(sort)?,
                _ => None,
            };
            Ok(tuned.map_or(Transformed::no(plan), Transformed::yes))
        };
        let plan = file_order::keep(plan.clone())?
            .transform_up_with_subqueries(distinct_matches::without_repeats)?
            .data;
        let plan = plan.transform_up_with_subqueries(tune)?.data;
        let plan = plan.transform_up_with_subqueries(forget_equalities)?.data;
        let plan = plan.transform_up_with_subqueries(stand_ins::substitute)?.data;
        let planner = DefaultPhysicalPlanner::default();
        match planner.create_physical_plan(&plan, session).await {
            // DataFusion can push a sort through a join into a union, and then rejects its own plan.
            Err(error) if error.to_string().contains("does not satisfy order requirements") => {
                planner.create_physical_plan(&ordering::pin_sorts(plan)?, session).await
            }
            planned => planned,
        }
    }
}

/// The provider of a scan of one of our tables.
pub fn provider_of(scan: &TableScan) -> Option<Provider> {
    source_as_provider(&scan.source).ok()?.downcast_ref::<Provider>().cloned()
}

fn in_mode(scan: &TableScan, provider: Provider, mode: Mode) -> TableScan {
    TableScan { source: provider_as_source(Arc::new(Provider { mode, ..provider })), ..scan.clone() }
}

/// `exprs`, which read the output of a projection or an alias, in terms of its input.
pub fn through(plan: &LogicalPlan, exprs: Vec<Expr>) -> Option<Vec<Expr>> {
    /// Each step can multiply an expression's size.
    const MAX_NODES: usize = 2000;
    let replace = |expr: Expr| {
        let Expr::Column(column) = &expr else { return Ok(Transformed::no(expr)) };
        let index = plan.schema().index_of_column(column)?;
        let inner = match plan {
            LogicalPlan::Projection(projection) => projection.expr[index].clone().unalias(),
            _ => Expr::from(plan.inputs()[0].schema().qualified_field(index)),
        };
        Ok(Transformed::yes(inner))
    };
    let exprs = exprs
        .into_iter()
        .map(|expr| Some(expr.transform_up(replace).ok()?.data))
        .collect::<Option<Vec<_>>>()?;
    let is_small = |expr: &Expr| {
        let mut nodes = 0..MAX_NODES;
        matches!(expr.exists(|_| Ok(nodes.next().is_none())), Ok(false))
    };
    exprs.iter().all(|expr| is_small(expr) && !expr.is_volatile()).then_some(exprs)
}
