//! Helpers for rules that change expressions.

use datafusion::{
    common::tree_node::{Transformed, TreeNode},
    error::Result,
    logical_expr::{
        Expr, ExprSchemable, LogicalPlan, expr_rewriter::NamePreserver, utils::merge_schema,
    },
};

/// Changes each part of each expression of `node`, innermost first. Its columns keep their names.
pub fn map_parts(
    node: LogicalPlan,
    mut change: impl FnMut(Expr, &Typer) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let (names, schema) = (NamePreserver::new(&node), merge_schema(&node.inputs()));
    node.map_expressions(|expr| {
        let name = names.save(&expr);
        let changed =
            expr.transform_up(|part| change(part, &|part| part.get_type(&schema).ok()))?;
        Ok(if changed.transformed {
            changed.update_data(|expr| name.restore(expr))
        } else {
            changed
        })
    })
}

/// Tells an expression's type.
pub type Typer<'a> = dyn Fn(&Expr) -> Option<datafusion::arrow::datatypes::DataType> + 'a;

/// Changes nodes from the leaves up, and works out the schemas above a changed one again.
pub fn rebuild(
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

/// `exprs`, which read the output of a projection or an alias, in terms of its input.
pub fn through(plan: &LogicalPlan, exprs: Vec<Expr>) -> Option<Vec<Expr>> {
    /// Each step can multiply an expression's size.
    const MAX_NODES: usize = 2000;
    let replace = |expr: Expr| {
        let Expr::Column(column) = &expr else {
            return Ok(Transformed::no(expr));
        };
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
    exprs
        .iter()
        .all(|expr| is_small(expr) && !expr.is_volatile())
        .then_some(exprs)
}
