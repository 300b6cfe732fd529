//! Fault: a scalar subquery over a column without NULLs is thought never to be NULL, though it is when it has no row.

use datafusion::{
    common::tree_node::Transformed,
    config::ConfigOptions,
    error::Result,
    logical_expr::{Expr, LogicalPlan},
    optimizer::AnalyzerRule,
};

use crate::sql::{
    functions::stand_ins::maybe_null,
    plan::expressions::{map_parts, rebuild},
};

#[derive(Debug)]
pub struct NullableScalars;

impl AnalyzerRule for NullableScalars {
    fn name(&self) -> &str {
        "nullable_scalars"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let hide = |node| {
            let node = map_parts(node, |expr, _| match expr {
                Expr::ScalarSubquery(mut scalar) => {
                    // Those that refer to an outer row have become joins.
                    scalar.outer_ref_columns.clear();
                    Ok(Transformed::yes(
                        maybe_null().call(vec![Expr::ScalarSubquery(scalar)]),
                    ))
                }
                _ => Ok(Transformed::no(expr)),
            })?;
            if node.transformed {
                node.map_data(LogicalPlan::recompute_schema)
            } else {
                Ok(node)
            }
        };
        Ok(rebuild(plan, &hide)?.data)
    }
}
