//! SQL that DataFusion accepts and then gets wrong, or that would write around our exports.

use datafusion::{
    execution::FunctionRegistry,
    sql::sqlparser::ast::{
        Expr, Function, FunctionArguments, GroupByExpr, Select, SelectItem, SetExpr, SetOperator,
        SetQuantifier, Spanned, Statement, TableFactor,
    },
};

use super::{
    habits,
    syntax::{function_name, normalized},
};
use crate::{
    names::suggestion,
    sql::{functions::is_internal, text::diagnose::Fault},
};

fn refuse_if(is_refused: bool, message: &str) -> Result<(), Fault> {
    if is_refused {
        Err(Fault::new(message))
    } else {
        Ok(())
    }
}

pub fn check_statement(statement: &Statement) -> Result<(), Fault> {
    use Statement::*;
    refuse_if(
        matches!(statement, Delete(_) | Update(_) | Merge(_)),
        "tables do not change in place; use CREATE OR REPLACE TABLE … AS SELECT",
    )?;
    refuse_if(
        matches!(statement, Prepare { .. } | Execute { .. }),
        "there are no prepared statements; use $name with -p or .set",
    )
}

pub fn check_set_operations(body: &SetExpr) -> Result<(), Fault> {
    let SetExpr::SetOperation {
        op,
        set_quantifier,
        left,
        right,
    } = body
    else {
        return Ok(());
    };
    let counts_repeats = *op != SetOperator::Union && *set_quantifier == SetQuantifier::All;
    refuse_if(
        counts_repeats,
        "EXCEPT ALL and INTERSECT ALL are not supported; leave out ALL, or compare counts",
    )?;
    check_set_operations(left).and_then(|()| check_set_operations(right))
}

pub fn check_relation(relation: &TableFactor) -> Result<(), Fault> {
    let alias = match relation {
        TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. } => alias.as_ref(),
        _ => None,
    };
    // The parser takes the word for an alias, and the join would pair all rows.
    refuse_if(
        alias.is_some_and(|alias| !alias.explicit && normalized(&alias.name) == "positional"),
        "POSITIONAL JOIN is not supported; join on row_number() over ()",
    )?;
    let is_sampled = matches!(
        relation,
        TableFactor::Table {
            sample: Some(_),
            ..
        } | TableFactor::Derived {
            sample: Some(_),
            ..
        }
    );
    refuse_if(
        is_sampled,
        "TABLESAMPLE is not supported; use WHERE random() < 0.1",
    )?;
    refuse_if(
        matches!(
            relation,
            TableFactor::Table {
                with_ordinality: true,
                ..
            } | TableFactor::Function {
                with_ordinality: true,
                ..
            }
        ),
        "WITH ORDINALITY is only for unnest; use row_number() over ()",
    )?;
    refuse_if(
        matches!(relation, TableFactor::Table { partitions, .. } if !partitions.is_empty()),
        "tables have no partitions; use WHERE",
    )
}

/// The clauses that DataFusion would ignore.
pub fn check_select(select: &Select) -> Result<(), Fault> {
    if select.projection.is_empty() {
        return Err(Fault::at(
            select.select_token.0.span,
            "a select needs a column; name one, or write *",
        ));
    }
    refuse_if(
        select.prewhere.is_some(),
        "PREWHERE is not supported; use WHERE",
    )?;
    refuse_if(
        !select.connect_by.is_empty(),
        "CONNECT BY is not supported; use WITH RECURSIVE",
    )?;
    refuse_if(select.exclude.is_some(), "EXCLUDE goes right after *")?;
    let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = &select.group_by;
    refuse_if(
        !modifiers.is_empty(),
        "this form of GROUP BY is not supported; use ROLLUP (…), CUBE (…) or GROUPING SETS (…)",
    )?;
    let has_pattern = |item: &SelectItem| matches!(item, SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) if options.opt_ilike.is_some());
    refuse_if(
        select.projection.iter().any(has_pattern),
        "* ILIKE is not supported; name the columns, or use * EXCLUDE",
    )
}

/// The names of all functions.
pub fn function_names(functions: &dyn FunctionRegistry) -> impl Iterator<Item = String> {
    let registered = [
        functions.udfs(),
        functions.udafs(),
        functions.udwfs(),
        functions.higher_order_function_names(),
    ];
    let others = habits::names()
        .chain(BUILT_INTO_THE_PLANNER)
        .map(Into::into);
    registered
        .into_iter()
        .flatten()
        .filter(|name| !is_internal(name))
        .chain(others)
}

const BUILT_INTO_THE_PLANNER: [&str; 3] = ["unnest", "unnest_outer", "make_map"];

pub fn is_aggregate(name: &str, functions: &dyn FunctionRegistry) -> bool {
    functions.udaf(habits::planned_name(name)).is_ok()
}

/// A function that does not exist, and what DataFusion would ignore in the call of one that is no aggregate.
pub fn check_call(
    expr: &Expr,
    functions: &dyn FunctionRegistry,
    macros: &[String],
) -> Result<(), Fault> {
    let Expr::Function(
        call @ Function {
            args: FunctionArguments::List(list),
            ..
        },
    ) = expr
    else {
        return Ok(());
    };
    let written = function_name(call);
    let name = habits::planned_name(&written);
    let is_scalar = name == "if"
        || functions.udf(name).is_ok()
        || functions.higher_order_function(name).is_ok();
    let has_clause =
        list.duplicate_treatment.is_some() || call.filter.is_some() || call.over.is_some();
    let message = if (is_scalar && !has_clause)
        || functions.udaf(name).is_ok()
        || functions.udwf(name).is_ok()
        || BUILT_INTO_THE_PLANNER.contains(&name)
    {
        return Ok(());
    } else if is_scalar {
        format!(
            "{written} is no aggregate, so it takes no DISTINCT, FILTER or OVER; put those on an aggregate inside it"
        )
    } else {
        let mut known: Vec<_> = function_names(functions)
            .chain(macros.iter().cloned())
            .collect();
        known.sort();
        format!(
            "there is no function {written} (.functions lists them){}",
            suggestion(&written, known)
        )
    };
    Err(Fault::at(call.name.span(), message))
}
