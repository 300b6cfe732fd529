//! DuckDB's functions and operators, spelled in those that DataFusion has.

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, Function, FunctionArgumentClause, FunctionArguments, Ident,
    ObjectName, Subscript,
};

use super::{
    lambdas,
    syntax::{MAX_NODES, count_parts, function_name, normalized},
};
use crate::sql::{
    dialect::parse::{
        grammar::GLOB,
        nodes::{arguments_of, as_text, call, text, unnamed},
        templates::expression,
    },
    text::diagnose::Fault,
};

const OTHER_NAMES: [(&str, &str); 23] = [
    ("apply", "array_transform"),
    ("array_apply", "array_transform"),
    ("filter", "array_filter"),
    ("len", "length"),
    ("list_any_match", "array_any_match"),
    ("any_match", "array_any_match"),
    ("list_apply", "array_transform"),
    ("list_bool_and", "array_min"),
    ("list_bool_or", "array_max"),
    ("list_filter", "array_filter"),
    ("list_transform", "array_transform"),
    ("list_value", "make_array"),
    ("regexp_matches", "regexp_like"),
    ("split", "string_split"),
    ("str_split", "string_split"),
    ("arbitrary", "first_value"),
    ("first", "first_value"),
    ("group_concat", "string_agg"),
    ("listagg", "string_agg"),
    ("last", "last_value"),
    ("list", "array_agg"),
    ("percentile_disc", "quantile_disc"),
    ("quantile", "quantile_disc"),
];
const GREATEST_BY: [&str; 3] = ["arg_max", "argmax", "max_by"];
const LEAST_BY: [&str; 3] = ["arg_min", "argmin", "min_by"];
const COUNTING: [&str; 2] = ["count_if", "countif"];

/// The functions that exist only here.
pub fn names() -> impl Iterator<Item = &'static str> {
    let renamed = OTHER_NAMES.into_iter().map(|(name, _)| name);
    renamed
        .chain(GREATEST_BY)
        .chain(LEAST_BY)
        .chain(COUNTING)
        .chain(["if"])
}

/// The name of the function that DataFusion will call.
pub fn planned_name(name: &str) -> &str {
    match OTHER_NAMES.iter().find(|(other, _)| *other == name) {
        Some((_, planned)) => planned,
        None if GREATEST_BY.contains(&name) => "max",
        None if LEAST_BY.contains(&name) => "min",
        None if COUNTING.contains(&name) => "sum",
        None => name,
    }
}

pub fn rewrite(expr: &mut Expr) -> Result<(), Fault> {
    match expr {
        Expr::Function(function) => {
            if let Some(new) = rewrite_call(function)? {
                *expr = new;
            }
            check_copies(expr)?;
        }
        Expr::Lambda(lambda) => lambdas::name_members(lambda),
        Expr::BinaryOp { left, op, right } => match op {
            // `/` truncates integers already.
            BinaryOperator::DuckIntegerDivide => *op = BinaryOperator::Divide,
            BinaryOperator::PGOverlap => {
                *expr = expression("array_has_any($1, array_compact($2))", &[left, right])
            }
            BinaryOperator::Custom(name) if name == GLOB => {
                *expr = expression("($1 ~ glob_pattern($2))", &[left, right])
            }
            _ => {}
        },
        // An interval becomes nanoseconds only beside an operator.
        Expr::Between {
            expr: value,
            negated,
            low,
            high,
        } if has_interval(low) || has_interval(high) => {
            let not = if *negated { "not" } else { "" };
            *expr = expression(
                &format!("({not} ($1 >= $2 and $1 <= $3))"),
                &[value, low, high],
            );
            check_copies(expr)?;
        }
        // DataFusion plans the items of `[…]` without the outer tables and the parameters of lambdas.
        Expr::Array(list) if !list.elem.iter().all(|item| matches!(item, Expr::Value(_))) => {
            *expr = call("make_array", std::mem::take(&mut list.elem))
        }
        Expr::CompoundFieldAccess { access_chain, .. } => {
            access_chain.iter_mut().for_each(complete_access)
        }
        _ => {}
    }
    Ok(())
}

/// Some rewrites copy an operand, so nesting them doubles an expression at each level. Long lists of constants are harmless.
fn check_copies(expr: &Expr) -> Result<(), Fault> {
    if count_parts(expr, |part| !matches!(part, Expr::Value(_))) > MAX_NODES {
        return Err(Fault::new(format!(
            "a call has more than the limit of {MAX_NODES} parts once it is spelled out; work out its inner calls in a subquery"
        )));
    }
    Ok(())
}

fn has_interval(bound: &Expr) -> bool {
    match bound {
        Expr::Nested(inner) | Expr::UnaryOp { expr: inner, .. } => has_interval(inner),
        Expr::BinaryOp { left, right, .. } => has_interval(left) || has_interval(right),
        other => matches!(other, Expr::Interval(_)),
    }
}

/// Closes an open slice, and names a member as DataFusion needs it.
fn complete_access(step: &mut AccessExpr) {
    if let AccessExpr::Dot(Expr::Identifier(member)) = step {
        *step = AccessExpr::Dot(text(&normalized(member)));
    }
    if let AccessExpr::Subscript(Subscript::Slice {
        lower_bound,
        upper_bound,
        stride,
    }) = step
    {
        let is_backwards = matches!(stride, Some(Expr::UnaryOp { .. }));
        let (from, to) = if is_backwards {
            ("-1", "1")
        } else {
            ("1", "-1")
        };
        lower_bound.get_or_insert_with(|| expression(from, &[]));
        upper_bound.get_or_insert_with(|| expression(to, &[]));
    }
}

/// Changes the call in place, or gives what takes its place.
fn rewrite_call(function: &mut Function) -> Result<Option<Expr>, Fault> {
    let written = function_name(function);
    let span = function.name.0[0].as_ident().map(|name| name.span);
    let wrong = |usage: &str| {
        let fault = Fault::new(format!("write {written}{usage}"));
        Err(span.into_iter().fold(fault, Fault::or_at))
    };
    let name = planned_name(&written);
    if name != written {
        rename(function, name);
    }
    let given: Vec<Expr> = arguments_of(function).into_iter().cloned().collect();
    match (name, &given[..]) {
        ("if", [condition, then, otherwise]) => {
            let parts = [condition, then, otherwise];
            return Ok(Some(expression("case when $1 then $2 else $3 end", &parts)));
        }
        ("if", _) => return wrong("(condition, then, otherwise)"),
        ("array_filter" | "array_transform" | "array_any_match", [list, Expr::Lambda(lambda)]) => {
            return Ok(lambdas::with_places(name, list, lambda));
        }
        ("array_filter" | "array_transform" | "array_any_match", _) => {
            return wrong("(list, x -> …)");
        }
        ("sum", [condition]) if name != written => {
            let one_or_none =
                expression("case when $1 then 1 when not $1 then 0 end", &[condition]);
            set_arguments(function, vec![one_or_none]);
        }
        ("sum", _) if name != written => return wrong("(condition)"),
        ("max" | "min", [_, _, Expr::UnaryOp { .. }]) if name != written => {
            return wrong("(value, by, count) with a count above 0");
        }
        ("regexp_extract", [value, regex, flags]) if as_text(flags).is_some() => {
            let whole_match = expression("0", &[]);
            set_arguments(
                function,
                vec![value.clone(), regex.clone(), whole_match, flags.clone()],
            );
        }
        ("max" | "min", [value, by, count @ ..]) if name != written && count.len() < 2 => {
            return Ok(Some(extreme(function.clone(), value, by, count.first())));
        }
        ("max" | "min", _) if name != written => return wrong("(value, by)"),
        ("mode", []) if let [order] = &function.within_group[..] => {
            let value = order.expr.clone();
            function.within_group.clear();
            set_arguments(function, vec![value]);
        }
        ("string_agg", [value]) => set_arguments(function, vec![value.clone(), text(",")]),
        ("quantile_disc", _) => name_the_order(function, &given),
        ("quantile_cont" | "percentile_cont", [.., fractions]) if is_list(fractions) => {
            rename(function, "continuous_quantiles");
            name_the_order(function, &given);
        }
        _ => {}
    }
    Ok(None)
}

fn is_list(expr: &Expr) -> bool {
    match expr {
        Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => is_list(inner),
        Expr::Function(call) => {
            ["make_array", "list_transform", "array_transform"].contains(&&*function_name(call))
        }
        other => matches!(other, Expr::Array(_)),
    }
}

fn rename(function: &mut Function, name: &str) {
    function.name = ObjectName::from(vec![Ident::new(name)]);
}

fn set_arguments(function: &mut Function, arguments: Vec<Expr>) {
    if let FunctionArguments::List(list) = &mut function.args {
        list.args = unnamed(arguments);
    }
}

pub fn add_filter(function: &mut Function, condition: Expr) {
    function.filter = Some(Box::new(match function.filter.take() {
        Some(own) => expression("$1 and $2", &[&own, &condition]),
        None => condition,
    }));
}

/// `f(fraction) WITHIN GROUP (ORDER BY value DESC)` becomes `f(value, fraction, true)`.
fn name_the_order(function: &mut Function, given: &[Expr]) {
    let inside = match &mut function.args {
        FunctionArguments::List(list) => list
            .clauses
            .pop_if(|it| matches!(it, FunctionArgumentClause::OrderBy(_))),
        _ => None,
    };
    let order = match inside {
        Some(FunctionArgumentClause::OrderBy(order)) => order,
        _ => std::mem::take(&mut function.within_group),
    };
    // Where the value is given too, an order changes nothing.
    if let ([order], [fraction]) = (&order[..], given) {
        let is_descending = expression(&(order.options.asc == Some(false)).to_string(), &[]);
        set_arguments(
            function,
            vec![order.expr.clone(), fraction.clone(), is_descending],
        );
    }
}

/// The value of the row that is greatest or least `by` another, or a list of the first `count` such values.
fn extreme(mut function: Function, value: &Expr, by: &Expr, count: Option<&Expr>) -> Expr {
    add_filter(
        &mut function,
        expression("$1 is not null and $2 is not null", &[value, by]),
    );
    set_arguments(
        &mut function,
        vec![expression(
            "named_struct('by', $2, 'value', $1)",
            &[value, by],
        )],
    );
    let Some(count) = count else {
        return expression("get_field($1, 'value')", &[&Expr::Function(function)]);
    };
    let direction = if function_name(&function) == "max" {
        "desc"
    } else {
        "asc"
    };
    let mut sorted = expression(
        &format!("array_agg($1 order by $2 {direction})"),
        &[value, by],
    );
    if let Expr::Function(sorted) = &mut sorted {
        (sorted.filter, sorted.over) = (function.filter, function.over);
    }
    call(
        "array_slice",
        vec![sorted, expression("1", &[]), count.clone()],
    )
}
