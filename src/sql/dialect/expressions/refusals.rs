//! SQL that DataFusion accepts and then gets wrong, or that would write around our exports.

use datafusion::{
    execution::FunctionRegistry,
    sql::sqlparser::ast::{
        Expr, FunctionArguments, GroupByExpr, Select, SelectItem, SetExpr, SetOperator,
        SetQuantifier, Spanned, Statement, TableFactor,
    },
};

use super::syntax::function_name;
use crate::sql::text::diagnose::Fault;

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
        "WITH ORDINALITY is not supported; use row_number() over ()",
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

/// What DataFusion would ignore in the call of a function that is no aggregate.
pub fn check_call(expr: &Expr, functions: &dyn FunctionRegistry) -> Result<(), Fault> {
    let Expr::Function(call) = expr else {
        return Ok(());
    };
    let is_distinct =
        matches!(&call.args, FunctionArguments::List(list) if list.duplicate_treatment.is_some());
    let name = function_name(call);
    if (is_distinct || call.filter.is_some() || call.over.is_some())
        && functions.udf(&name).is_ok()
        && functions.udaf(&name).is_err()
        && functions.udwf(&name).is_err()
    {
        let message = format!(
            "{name} is no aggregate, so it takes no DISTINCT, FILTER or OVER; put those on an aggregate inside it"
        );
        return Err(Fault::at(call.name.span(), message));
    }
    Ok(())
}
