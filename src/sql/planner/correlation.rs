//! Refuses the tests on a correlated subquery that DataFusion would answer wrongly.
//!
//! It turns them into joins. That loses the row that an aggregate gives for no input, and any OFFSET.

use datafusion::{
    common::{
        ScalarValue,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    config::ConfigOptions,
    error::Result,
    logical_expr::{Aggregate, Expr, LogicalPlan, SkipType, lit, simplify::SimplifyContext},
    optimizer::{AnalyzerRule, simplify_expressions::ExprSimplifier},
};

use crate::error::Error;

#[derive(Debug)]
pub struct CheckCorrelation;

impl AnalyzerRule for CheckCorrelation {
    fn name(&self) -> &str {
        "check_correlation"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let check_test = |expr: &Expr| match expr {
            Expr::Exists(test) => test.subquery.subquery.apply(check),
            Expr::InSubquery(test) => test.subquery.subquery.apply(check),
            Expr::SetComparison(test) => test.subquery.subquery.apply(check),
            _ => Ok(TreeNodeRecursion::Continue),
        };
        plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(check_test)))?;
        Ok(plan)
    }
}

fn check(node: &LogicalPlan) -> Result<TreeNodeRecursion> {
    let is_misjudged = match node {
        LogicalPlan::Filter(having)
            if let LogicalPlan::Aggregate(aggregate) = &*having.input
                && rejects_empty_group(&having.predicate, aggregate) =>
        {
            return aggregate.input.apply(check).map(|_| TreeNodeRecursion::Jump);
        }
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        LogicalPlan::Limit(limit) => !matches!(limit.get_skip_type()?, SkipType::Literal(0)),
        _ => false,
    };
    if is_misjudged && !node.all_out_ref_exprs().is_empty() {
        let message = "under EXISTS or IN, a subquery that refers to the outer row cannot have OFFSET, or an aggregate \
            without GROUP BY; compare its value instead, as in (SELECT count(*) …) > 1";
        return Err(Error::new(message).into());
    }
    Ok(TreeNodeRecursion::Continue)
}

/// Whether HAVING drops the row that the aggregate gives for no input, as `count(*) > 1` does.
fn rejects_empty_group(having: &Expr, aggregate: &Aggregate) -> bool {
    let for_no_input = |expr: Expr| {
        let Expr::Column(column) = &expr else { return Ok(Transformed::no(expr)) };
        let index = aggregate.schema.index_of_column(column)?;
        let Some(Expr::AggregateFunction(call)) =
            aggregate.aggr_expr.get(index).map(|call| call.clone().unalias())
        else {
            return Ok(Transformed::no(expr));
        };
        Ok(Transformed::yes(lit(call.func.default_value(aggregate.schema.field(index).data_type())?)))
    };
    let simplify =
        |having: Transformed<Expr>| ExprSimplifier::new(SimplifyContext::default()).simplify(having.data);
    aggregate.group_expr.is_empty()
        && matches!(
            having.clone().transform_up(for_no_input).and_then(simplify),
            Ok(Expr::Literal(ScalarValue::Boolean(None | Some(false)), _))
        )
}
