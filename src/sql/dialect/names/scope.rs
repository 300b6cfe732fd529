//! What the names in a statement can stand for: the recordings' tables, a user's own, and saved queries.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::{
    catalog::TableProvider, common::TableReference, logical_expr::LogicalPlan,
    prelude::SessionContext,
};
use futures::FutureExt;

use super::macros::Macros;
use crate::{
    error::Result, sql::saved::library::Library, tables::catalog::open_tables::OpenTables,
};

pub struct Scope {
    pub context: SessionContext,
    pub catalog: OpenTables,
    pub library: Library,
    pub macros: Mutex<Arc<Macros>>,
}

impl Scope {
    pub(crate) fn macros(&self) -> MutexGuard<'_, Arc<Macros>> {
        self.macros.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn has_relation(&self, name: &TableReference, has_arguments: bool) -> bool {
        let is_function = || self.context.table_function(name.table()).is_ok();
        name.schema() == Some("information_schema")
            || if has_arguments {
                is_function()
            } else {
                self.context.table_exist(name.clone()).unwrap_or(false)
            }
    }

    /// The tables and views that the user made.
    pub fn own_tables(&self) -> Vec<String> {
        let schema = self
            .context
            .catalog("datafusion")
            .and_then(|catalog| catalog.schema("public"));
        let mut names = schema
            .map(|schema| schema.table_names())
            .unwrap_or_default();
        names.retain(|name| self.catalog.table(name).is_none());
        names.sort();
        names
    }

    /// Everything that can follow FROM.
    pub fn relation_names(&self) -> Vec<String> {
        let tables = self.catalog.tables.iter().map(|table| table.name.clone());
        tables
            .chain(self.own_tables())
            .chain(self.library.names().into_iter().map(Into::into))
            .collect()
    }

    pub(crate) fn is_of_recording(&self, name: &TableReference) -> bool {
        let schema = name.schema().filter(|&schema| schema != "public");
        self.catalog
            .table(
                &schema
                    .into_iter()
                    .chain([name.table()])
                    .collect::<Vec<_>>()
                    .join("."),
            )
            .is_some()
    }

    /// The plan of a select that reads no file. Planning waits only to open a file, so one poll is enough.
    pub(crate) fn plan_at_once(&self, sql: &str) -> Option<LogicalPlan> {
        self.context
            .state()
            .create_logical_plan(sql)
            .now_or_never()?
            .ok()
    }

    pub(crate) fn columns_of_table(&self, name: &[String]) -> Option<Vec<String>> {
        let name = match name {
            [table] => TableReference::bare(&**table),
            [schema, table] => TableReference::partial(&**schema, &**table),
            _ => return None,
        };
        let schema = self
            .context
            .table_provider(name)
            .now_or_never()?
            .ok()?
            .schema();
        Some(
            schema
                .fields()
                .iter()
                .map(|field| field.name().clone())
                .collect(),
        )
    }

    /// Returns what the name stood for.
    pub(crate) fn bind(
        &self,
        name: &TableReference,
        table: Option<Arc<dyn TableProvider>>,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        let before = self.context.deregister_table(name.clone())?;
        if let Some(table) = table {
            self.context.register_table(name.clone(), table)?;
        }
        Ok(before)
    }
}
