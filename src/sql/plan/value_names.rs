//! A tracepoint's enum or flags, compared with text, are compared by their names: `prev_state = 'D'`.
//!
//! The names are in the field's metadata, which follows a column through subqueries and ends where its values change.

use datafusion::{
    common::{DFSchema, config::ConfigOptions, tree_node::Transformed},
    error::Result,
    logical_expr::{
        BinaryExpr, Case, Expr, ExprSchemable, LogicalPlan, Operator,
        planner::{ExprPlanner, PlannerResult, RawBinaryExpr},
        utils::merge_schema,
    },
    optimizer::AnalyzerRule,
    sql::sqlparser::ast::BinaryOperator,
};

use super::expressions::map_parts;
use crate::{
    error::Error,
    sql::functions::value_names::value_name,
    tables::schema::tracepoint::{NAME_SUFFIX, VALUE_NAMES_KEY, ValueNames},
};

/// How many of a field's names an error lists.
const LISTED: usize = 12;

#[derive(Debug)]
pub struct CompareByName;

/// A regular expression's operands are checked before any rule runs.
impl ExprPlanner for CompareByName {
    fn plan_binary_op(
        &self,
        mut expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::*;
        if matches!(
            expr.op,
            PGRegexMatch | PGRegexIMatch | PGRegexNotMatch | PGRegexNotIMatch
        ) {
            spell(&mut expr.left, &[], schema)?;
        }
        Ok(PlannerResult::Original(expr))
    }
}

impl AnalyzerRule for CompareByName {
    fn name(&self) -> &str {
        "compare_by_name"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let change = |node: LogicalPlan| {
            let inputs = node.inputs();
            let mut fields = inputs.iter().flat_map(|input| input.schema().fields());
            if !fields.any(|field| field.metadata().contains_key(VALUE_NAMES_KEY)) {
                return Ok(Transformed::no(node));
            }
            let schema = merge_schema(&inputs);
            map_parts(node, |mut part, _| {
                let is_changed = compare(&mut part, &schema)?;
                Ok(Transformed::new_transformed(part, is_changed))
            })
        };
        Ok(plan.transform_up_with_subqueries(change)?.data)
    }
}

fn compare(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    use Operator::*;
    let beside = |field: &mut Expr, others: Vec<&Expr>| {
        let texts: Option<Vec<_>> = others.into_iter().map(as_name).collect();
        texts.map_or(Ok(false), |texts| spell(field, &texts, schema))
    };
    match expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom,
            right,
        }) => Ok(beside(left, vec![right])? || beside(right, vec![left])?),
        Expr::InList(test) => beside(&mut test.expr, test.list.iter().collect()),
        Expr::Case(Case {
            expr: Some(field),
            when_then_expr,
            ..
        }) => beside(
            field,
            when_then_expr.iter().map(|(when, _)| &**when).collect(),
        ),
        Expr::Like(test) | Expr::SimilarTo(test) if as_name(&test.pattern).is_some() => {
            spell(&mut test.expr, &[], schema)
        }
        Expr::ScalarFunction(call) if call.name() == "regexp_like" && !call.args.is_empty() => {
            spell(&mut call.args[0], &[], schema)
        }
        _ => Ok(false),
    }
}

/// The text of a constant, unless that is a number.
fn as_name(expr: &Expr) -> Option<&str> {
    let text = expr.as_literal()?.try_as_str()??;
    text.trim().parse::<i128>().is_err().then_some(text)
}

/// Makes `value` its name, if it has names. Each of `wanted` must be made of those.
fn spell(value: &mut Expr, wanted: &[&str], schema: &DFSchema) -> Result<bool> {
    let field = value.to_field(schema).ok().map(|(_, field)| field);
    let Some((field, json)) = field.as_ref().and_then(|field| {
        Some((
            field,
            field
                .metadata()
                .get(VALUE_NAMES_KEY)
                .filter(|_| field.data_type().is_numeric())?,
        ))
    }) else {
        return Ok(false);
    };
    let column = field.name();
    let Ok(ValueNames(names)) = serde_json::from_str(json) else {
        return Err(Error::new(format!(
            "the open recordings do not name the values of {column} alike; compare {column}{NAME_SUFFIX}, which is NULL in an archive of the first release"
        )).into());
    };
    let known = names.all_names();
    let is_name = |part: &str| known.contains(&part) || part.starts_with("0x");
    let is_known = |text: &str| match names.separator.as_deref() {
        Some("") if !names.is_task_state => known.iter().any(|name| text.contains(name)),
        Some(separator) if !names.is_task_state => text.split(separator).all(is_name),
        _ => known.contains(&text),
    };
    if let Some(text) = wanted.iter().find(|text| !is_known(text)) {
        let more = if known.len() > LISTED { ", …" } else { "" };
        let listed = known[..known.len().min(LISTED)].join(", ");
        return Err(Error::new(format!(
            "{column} has no value '{text}'; it has {listed}{more}"
        ))
        .into());
    }
    *value = value_name(std::mem::take(value), json);
    Ok(true)
}
