//! Fault: a lambda's parameter is numbered after the columns of its step. A physical rule that moves the lambda to a wider
//! input renumbers only the columns, and one of those then takes the parameter's number.
//!
//! This runs such a rule only on plans without lambdas.

use std::sync::Arc;

use datafusion::{
    common::tree_node::{TreeNode, TreeNodeRecursion},
    config::ConfigOptions,
    error::Result,
    physical_expr::expressions::LambdaExpr,
    physical_optimizer::PhysicalOptimizerRule,
    physical_plan::ExecutionPlan,
};

pub const MOVING_RULES: [&str; 2] = ["ProjectionPushdown", "FilterPushdown"];

#[derive(Debug)]
pub struct KeepLambdasInPlace(pub Arc<dyn PhysicalOptimizerRule + Send + Sync>);

impl PhysicalOptimizerRule for KeepLambdasInPlace {
    fn name(&self) -> &str {
        "keep_lambdas_in_place"
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let search = plan.apply(|step| {
            step.apply_expressions(&mut |expr| {
                let has_lambda =
                    expr.exists(|part| Ok(part.downcast_ref::<LambdaExpr>().is_some()))?;
                Ok(if has_lambda {
                    TreeNodeRecursion::Stop
                } else {
                    TreeNodeRecursion::Continue
                })
            })
        })?;
        if search == TreeNodeRecursion::Stop {
            Ok(plan)
        } else {
            self.0.optimize(plan, config)
        }
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}
