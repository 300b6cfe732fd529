//! `unnest` after FROM: each row of the relations before it, once for each item of its list.

use datafusion::{
    arrow::datatypes::DataType,
    common::{Column, NullHandling, TableReference, UnnestOptions},
    error::Result,
    functions::core::expr_fn::greatest,
    functions_nested::{expr_fn::array_length, range::gen_series_udf},
    logical_expr::{
        Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, cast, lit,
        planner::RelationPlannerContext,
    },
    sql::sqlparser::ast::TableFactor,
};

use crate::{error::fail, sql::plan::guards::coercion::coerced_type};

/// With `keeps_empty`, a row whose lists are empty or NULL comes once.
pub fn plan(
    input: LogicalPlan,
    relation: TableFactor,
    keeps_empty: bool,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let TableFactor::UNNEST {
        alias: Some(alias),
        array_exprs,
        with_ordinality,
        with_offset: false,
        ..
    } = relation
    else {
        fail!("WITH OFFSET is not supported; use WITH ORDINALITY");
    };
    let mut lists = Vec::new();
    for written in array_exprs {
        let list = context.sql_to_expr(written.clone(), input.schema())?;
        let kind = coerced_type(&list, input.schema())?;
        if !kind.is_list() {
            fail!("unnest after FROM takes a list, and {written} is none");
        }
        // Until the plan is analyzed, the list may claim another type.
        lists.push(if list.get_type(input.schema())? == kind {
            list
        } else {
            cast(list, kind)
        });
    }
    if with_ordinality {
        let lengths = lists
            .iter()
            .map(|list| cast(array_length(list.clone()), DataType::Int64));
        lists.push(gen_series_udf().call(vec![lit(1i64), greatest(lengths.collect())]));
    }
    if alias.columns.len() != lists.len() {
        fail!(
            "{} names {} columns, but its unnest gives {}",
            alias.name,
            alias.columns.len(),
            lists.len()
        );
    }
    let table = context.normalize_ident(alias.name);
    let items: Vec<_> = (0..lists.len())
        .map(|place| Column::from_name(format!("item {place} of {table}")))
        .collect();
    let earlier: Vec<_> = input
        .schema()
        .columns()
        .into_iter()
        .map(Expr::Column)
        .collect();
    let lists = lists
        .into_iter()
        .zip(&items)
        .map(|(list, item)| list.alias(&item.name));
    let named = items.iter().zip(alias.columns).map(|(item, column)| {
        let name = context.normalize_ident(column.name);
        Expr::Column(item.clone()).alias_qualified(Some(TableReference::bare(&*table)), name)
    });
    let handling = if keeps_empty {
        NullHandling::PreserveAndExpandEmpty
    } else {
        NullHandling::Drop
    };
    LogicalPlanBuilder::from(input)
        .project(earlier.iter().cloned().chain(lists))?
        .unnest_columns_with_options(
            items.clone(),
            UnnestOptions::new().with_null_handling(handling),
        )?
        .project(earlier.into_iter().chain(named))?
        .build()
}
