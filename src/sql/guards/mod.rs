//! Rules that keep DataFusion from giving wrong rows. Each works on the logical plan, where spelling no longer matters.
//!
//! `tests/integration/guards.rs` runs each fault on stock DataFusion too, and fails once a rule is no longer needed.

mod coercion;
mod definitions;
mod false_equalities;
mod filters;
mod in_lists;
mod nullable_scalars;
mod relations;
mod similar_to;
mod subqueries;
mod unnest_keys;
mod whole_sums;

use std::sync::Arc;

use datafusion::{
    common::tree_node::{Transformed, TreeNode},
    error::Result,
    execution::SessionStateBuilder,
    logical_expr::{Expr, ExprSchemable, LogicalPlan, expr_rewriter::NamePreserver, utils::merge_schema},
    optimizer::{Optimizer, OptimizerRule, analyzer::resolve_grouping_function::ResolveGroupingFunction},
    physical_optimizer::optimizer::PhysicalOptimizer,
};

pub use self::{
    coercion::coerced_type, definitions::guard_definition, false_equalities::forget_equalities,
    subqueries::was_subquery,
};
use super::planner::DropNeedlessSorts;

pub fn install(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let mut optimizer = Vec::<Arc<dyn OptimizerRule + Send + Sync>>::new();
    // A guard stands right before the rule that needs it, since the rules between may undo its work.
    for rule in Optimizer::new().rules {
        if rule.name() == in_lists::MISLED_RULE {
            optimizer.push(Arc::new(in_lists::KeepInListsApart));
        } else if unnest_keys::MISLED_RULES.contains(&rule.name()) {
            optimizer.push(Arc::new(unnest_keys::ForgetKeysAtUnnest));
        }
        optimizer.push(if rule.name() == "push_down_filter" {
            Arc::new(filters::PushDownSafeFilters)
        } else {
            rule
        });
    }
    let mut physical = PhysicalOptimizer::new().rules;
    for rule in physical.iter_mut().filter(|rule| rule.name().starts_with("FilterPushdown")) {
        *rule = Arc::new(filters::PushDownByUniqueNames(Arc::clone(rule)));
    }
    builder.relation_planners().get_or_insert_default().push(Arc::new(relations::TrueSchemas));
    builder.with_physical_optimizer_rules(physical).with_optimizer_rules(optimizer).with_analyzer_rules(vec![
        Arc::new(ResolveGroupingFunction::new()),
        Arc::new(DropNeedlessSorts),
        Arc::new(coercion::CoerceSparingLists),
        Arc::new(subqueries::SubqueriesToJoins),
        Arc::new(nullable_scalars::NullableScalars),
        Arc::new(similar_to::StandardSimilarTo),
        Arc::new(whole_sums::KeepSumsWhole),
    ])
}

/// Changes each part of each expression of `node`, innermost first. Its columns keep their names.
fn map_parts(
    node: LogicalPlan,
    mut change: impl FnMut(Expr, &Typer) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let (names, schema) = (NamePreserver::new(&node), merge_schema(&node.inputs()));
    node.map_expressions(|expr| {
        let name = names.save(&expr);
        let changed = expr.transform_up(|part| change(part, &|part| part.get_type(&schema).ok()))?;
        Ok(if changed.transformed { changed.update_data(|expr| name.restore(expr)) } else { changed })
    })
}

/// Tells an expression's type.
type Typer<'a> = dyn Fn(&Expr) -> Option<datafusion::arrow::datatypes::DataType> + 'a;

/// Changes nodes from the leaves up, and works out the schemas above a changed one again.
fn rebuild(
    plan: LogicalPlan,
    change: &impl Fn(LogicalPlan) -> Result<Transformed<LogicalPlan>>,
) -> Result<Transformed<LogicalPlan>> {
    let mut node = plan.map_subqueries(|inner| rebuild(inner, change))?;
    node = node.transform_data(|node| node.map_children(|input| rebuild(input, change)))?;
    if node.transformed {
        node = node.map_data(LogicalPlan::recompute_schema)?;
    }
    node.transform_data(change)
}
