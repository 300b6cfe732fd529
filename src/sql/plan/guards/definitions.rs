//! Faults: DataFusion coerces a view's types without our guards, and refuses a new table's rows if its two stages of
//! planning disagree on whether a column can be NULL.

use datafusion::{
    common::{
        Column,
        tree_node::{Transformed, TreeNode},
    },
    config::ConfigOptions,
    error::Result,
    logical_expr::{DdlStatement, LogicalPlan, LogicalPlanBuilder},
};

use super::relations::settle_schema;
use crate::sql::functions::stand_ins::maybe_null;

pub fn guard_definition(plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    let is_table = match &plan {
        LogicalPlan::Ddl(DdlStatement::CreateView(_)) => false,
        LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table))
            if !matches!(*table.input, LogicalPlan::EmptyRelation(_)) =>
        {
            true
        }
        _ => return Ok(plan),
    };
    let guard = |query| {
        let query = settle_schema(query, config)?;
        let nullable = |column: Column| {
            maybe_null()
                .call(vec![column.clone().into()])
                .alias_qualified(column.relation, column.name)
        };
        let columns = query.schema().columns().into_iter().map(nullable);
        Ok(Transformed::yes(if is_table {
            LogicalPlanBuilder::from(query).project(columns)?.build()?
        } else {
            query
        }))
    };
    Ok(plan.map_children(guard)?.data)
}
