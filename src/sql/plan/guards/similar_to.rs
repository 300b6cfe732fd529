//! Fault: DataFusion takes the pattern of SIMILAR TO for a regular expression that may match anywhere.

use datafusion::{
    arrow::datatypes::DataType,
    common::tree_node::Transformed,
    config::ConfigOptions,
    error::Result,
    logical_expr::{Expr, LogicalPlan, Operator, binary_expr, cast, lit},
    optimizer::AnalyzerRule,
};

use crate::sql::{
    functions::stand_ins::similar_pattern,
    plan::expressions::{Typer, map_parts},
};

#[derive(Debug)]
pub struct StandardSimilarTo;

impl AnalyzerRule for StandardSimilarTo {
    fn name(&self) -> &str {
        "standard_similar_to"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(plan
            .transform_up_with_subqueries(|node| map_parts(node, as_regex_match))?
            .data)
    }
}

fn as_regex_match(expr: Expr, type_of: &Typer) -> Result<Transformed<Expr>> {
    let Expr::SimilarTo(test) = expr else {
        return Ok(Transformed::no(expr));
    };
    let text_type = type_of(&test.expr)
        .filter(DataType::is_string)
        .unwrap_or(DataType::Utf8);
    let regex = similar_pattern().call(vec![
        *test.pattern,
        lit(test.escape_char.unwrap_or('\\').to_string()),
    ]);
    let operator = if test.negated {
        Operator::RegexNotMatch
    } else {
        Operator::RegexMatch
    };
    Ok(Transformed::yes(binary_expr(
        cast(*test.expr, text_type.clone()),
        operator,
        cast(regex, text_type),
    )))
}
