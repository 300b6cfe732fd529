//! Fault: DataFusion turns `sum(x + c)` into `sum(x) + c * count(x)`, which wraps where the sum itself would not fit.

use datafusion::{
    common::tree_node::{Transformed, TreeNode},
    config::ConfigOptions,
    error::Result,
    logical_expr::{Expr, LogicalPlan, Operator},
    optimizer::AnalyzerRule,
};

use crate::sql::{functions::stand_ins::as_is, plan::expressions::map_parts};

#[derive(Debug)]
pub struct KeepSumsWhole;

impl AnalyzerRule for KeepSumsWhole {
    fn name(&self) -> &str {
        "keep_sums_whole"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let adds =
            |expr: &Expr| Ok(matches!(expr, Expr::BinaryExpr(sum) if sum.op == Operator::Plus));
        let hide = |node| {
            map_parts(node, |expr, _| match expr {
                Expr::AggregateFunction(mut call)
                    if call.func.name() == "sum" && call.params.args[0].exists(adds)? =>
                {
                    call.params.args[0] = as_is(0, std::mem::take(&mut call.params.args[0]));
                    Ok(Transformed::yes(Expr::AggregateFunction(call)))
                }
                other => Ok(Transformed::no(other)),
            })
        };
        Ok(plan.transform_up_with_subqueries(hide)?.data)
    }
}
