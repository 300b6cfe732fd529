//! Fault: DataFusion plans a select on what its subqueries claim before analysis. A CASE or a UNION then has the type
//! of its first branch, and a key still seems unique after `unnest`.
//!
//! Each relation after FROM is therefore analyzed as soon as it is planned.

use std::cell::Cell;

use datafusion::{
    config::ConfigOptions,
    error::Result,
    logical_expr::{
        LogicalPlan,
        planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning},
    },
    optimizer::{AnalyzerRule, analyzer::resolve_grouping_function::ResolveGroupingFunction},
    sql::sqlparser::ast::TableFactor,
};

use super::{coercion::CoerceSparingLists, false_keys::forget_keys};

thread_local! {
    /// The only way to DataFusion's own planning leads through this planner once more.
    static IS_PASSING_ON: Cell<bool> = const { Cell::new(false) };
}

#[derive(Debug)]
pub struct TrueSchemas;

impl RelationPlanner for TrueSchemas {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        if IS_PASSING_ON.take() {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        }
        IS_PASSING_ON.set(true);
        let plan = context.plan(relation)?;
        let plan = settle_schema(plan, context.context_provider().options())?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(
            plan, None,
        ))))
    }
}

pub fn settle_schema(plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    let plan = CoerceSparingLists.analyze(
        ResolveGroupingFunction::new().analyze(plan, config)?,
        config,
    )?;
    Ok(forget_keys(plan)?.data)
}
