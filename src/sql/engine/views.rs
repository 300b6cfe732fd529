//! A user's views. A planned view holds the recordings that were open, so each is planned again when those change.

use std::{collections::BTreeMap, sync::Arc};

use datafusion::{
    catalog::TableProvider,
    common::TableReference,
    datasource::ViewTable,
    logical_expr::{DdlStatement::CreateView, LogicalPlan},
};

use super::planning::plan;
use crate::{
    error::Result,
    sql::{
        dialect::names::{macros::Macros, scope::Scope},
        saved::{library::SavedQuery, values::Arguments},
        text::{diagnose::Fault, script::Statement},
    },
};

/// All that a view was made with, whatever has been replaced or dropped since.
pub struct View {
    /// Higher than that of each view that it reads.
    serial: usize,
    name: TableReference,
    statement: Statement,
    header: SavedQuery,
    arguments: Arguments,
    macros: Arc<Macros>,
    views: Vec<Arc<View>>,
    tables: Vec<(TableReference, Arc<dyn TableProvider>)>,
}

#[derive(Default)]
pub struct Views {
    current: Vec<Arc<View>>,
    made: usize,
}

impl Views {
    /// The name in full, so that `v` equals `public.v`.
    fn full_name(name: &TableReference) -> TableReference {
        TableReference::partial(name.schema().unwrap_or("public"), name.table())
    }

    /// Describes the view that `statement` is about to make, which reads the relations named `reads`.
    pub(crate) async fn describe(
        &mut self,
        scope: &Scope,
        name: &TableReference,
        reads: &[TableReference],
        (statement, header, arguments): (&Statement, &SavedQuery, Arguments),
    ) -> View {
        let (mut views, mut tables) = (Vec::new(), Vec::new());
        for read in reads
            .iter()
            .filter(|read| !scope.is_of_recording(read))
            .map(Self::full_name)
        {
            match self.current.iter().find(|view| view.name == read) {
                Some(view) => views.push(Arc::clone(view)),
                None if read.schema() == Some("information_schema") => {}
                None => tables.extend(
                    scope
                        .context
                        .table_provider(read.clone())
                        .await
                        .ok()
                        .map(|table| (read, table)),
                ),
            }
        }
        self.made += 1;
        let (name, statement, header) = (Self::full_name(name), statement.clone(), header.clone());
        View {
            serial: self.made,
            name,
            statement,
            header,
            arguments,
            macros: scope.macros().clone(),
            views,
            tables,
        }
    }

    /// The names of the views that were made over the table or the view `name`.
    pub(crate) fn reading(&self, name: &TableReference) -> Vec<String> {
        let name = Self::full_name(name);
        let reads = |view: &&Arc<View>| {
            let views = view.views.iter().map(|inner| &inner.name);
            views
                .chain(view.tables.iter().map(|(table, _)| table))
                .any(|read| *read == name)
        };
        self.current
            .iter()
            .filter(reads)
            .map(|view| view.name.table().into())
            .collect()
    }

    /// Notes that `name` now stands for `view`, or for no view.
    pub(crate) fn set(&mut self, name: &TableReference, view: Option<View>) {
        self.current
            .retain(|view| view.name != Self::full_name(name));
        self.current.extend(view.map(Arc::new));
    }

    /// Returns notes on the views that can no longer be planned.
    pub(crate) async fn plan_again(&mut self, scope: &Scope) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        let (mut needed, mut waiting) = (BTreeMap::new(), self.current.clone());
        while let Some(view) = waiting.pop() {
            if needed.insert(view.serial, Arc::clone(&view)).is_none() {
                waiting.extend(view.views.iter().cloned());
            }
        }
        let current = std::mem::take(&mut self.current);
        current
            .iter()
            .try_for_each(|view| scope.bind(&view.name, None).map(drop))?;
        // A table that came later may have the name of a saved query that a view reads.
        let tables = scope.own_tables().into_iter().map(TableReference::bare);
        let tables = tables
            .map(|name| Ok((scope.bind(&name, None)?, name)))
            .collect::<Result<Vec<_>>>()?;
        let mut planned = BTreeMap::new();
        for (serial, view) in needed {
            let inner = view
                .views
                .iter()
                .map(|inner| (&inner.name, planned.get(&inner.serial).cloned()));
            let mut hidden = Vec::new();
            for (name, table) in inner.chain(
                view.tables
                    .iter()
                    .map(|(name, table)| (name, Some(Arc::clone(table)))),
            ) {
                hidden.push((name, scope.bind(name, table)?));
            }
            match Self::plan_view(scope, &view).await {
                Ok(table) => _ = planned.insert(serial, table),
                Err(_) if current.iter().all(|known| known.serial != serial) => {}
                Err(fault) => {
                    let cause = fault.explain(&Statement::default());
                    notes.push(format!("the view {} is gone: {cause}", view.name.table()));
                }
            }
            hidden
                .into_iter()
                .rev()
                .try_for_each(|(name, table)| scope.bind(name, table).map(drop))?;
        }
        tables
            .into_iter()
            .try_for_each(|(table, name)| scope.bind(&name, table).map(drop))?;
        for view in current {
            if let Some(table) = planned.remove(&view.serial) {
                scope.bind(&view.name, Some(table))?;
                self.current.push(view);
            }
        }
        Ok(notes)
    }

    async fn plan_view(scope: &Scope, view: &View) -> Result<Arc<dyn TableProvider>, Fault> {
        let current = std::mem::replace(&mut *scope.macros(), Arc::clone(&view.macros));
        let planned = plan(scope, &view.statement, &view.header, &view.arguments).await;
        *scope.macros() = current;
        match planned?.plan {
            Some(LogicalPlan::Ddl(CreateView(made))) => Ok(Arc::new(ViewTable::new(
                Arc::unwrap_or_clone(made.input),
                made.definition,
            ))),
            _ => Err(Fault::new("its statement makes no view")),
        }
    }
}
