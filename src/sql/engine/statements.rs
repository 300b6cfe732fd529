//! Running statements over the open recordings, with a user's views and parameters.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use datafusion::{
    arrow::{array::RecordBatch, util::display::array_value_to_string},
    catalog::TableProvider,
    common::TableReference,
    execution::SendableRecordBatchStream,
    logical_expr::{DdlStatement, LogicalPlan, TableType},
    prelude::DataFrame,
};
use perf_recording::{open::context::OpenContext, progress::Progress};
use tokio::sync::Mutex;

use super::{
    explain, materialized,
    planning::{Planned, plan},
    prepared::Prepared,
    rows::Rows,
    views::Views,
};
use crate::{
    error::{Result, fail},
    sql::{
        dialect::{
            names::{scope::Scope, sources::Sources, units::Units},
            walk::relations::NoteQuery,
        },
        functions,
        plan::tuning::local,
        resources::{limits::Limits, memory},
        saved::{
            library::{Library, SavedQuery},
            values::Arguments,
        },
        text::{diagnose::Fault, script::Statement},
    },
    subject::Subject,
    tables::catalog::{member::Member, open_tables::OpenTables},
    units::{Unit, is_clock},
};

#[derive(Clone, Default)]
pub struct EngineSettings {
    pub environment: OpenContext,
    pub limits: Limits,
    /// Folders of a user's own saved queries.
    pub query_folders: Vec<PathBuf>,
    #[cfg(feature = "cluster")]
    pub cluster: Option<crate::sql::cluster::Cluster>,
}

pub struct Outcome {
    pub rows: Rows,
    pub destination: Destination,
}

pub enum Destination {
    /// The statement gives no rows.
    Nowhere,
    Caller,
    /// COPY sends them to a file, in the format of this extension if one was named.
    File {
        path: PathBuf,
        format: Option<String>,
    },
}

pub struct Engine {
    pub scope: Scope,
    pub arguments: Arguments,
    pub settings: EngineSettings,
    paths: Vec<PathBuf>,
    /// Locked while a statement is planned, since planning binds the names of files, and may change views and tables.
    views: Mutex<Views>,
}

impl Engine {
    /// An engine without recordings, in which every table is empty.
    pub fn new(settings: EngineSettings) -> Result<Self> {
        let library = Library::new(settings.query_folders.clone());
        let scope = Scope {
            context: settings.limits.context()?,
            catalog: OpenTables::new(Vec::new()),
            library,
            macros: Default::default(),
        };
        let engine = Self {
            scope,
            arguments: Arguments::new(),
            settings,
            paths: Vec::new(),
            views: Mutex::default(),
        };
        engine.register()?;
        Ok(engine)
    }

    fn register(&self) -> Result<()> {
        functions::register(&self.scope.context, &self.scope.catalog.members);
        self.scope.catalog.register(&self.scope.context)
    }

    /// The paths that the open recordings were found by.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// Puts `catalog`, which was opened from `paths`, in place of the open recordings. Returns notes for the user.
    pub async fn attach(
        &mut self,
        paths: Vec<PathBuf>,
        catalog: OpenTables,
    ) -> Result<Vec<String>> {
        for table in &self.scope.catalog.tables {
            self.scope.bind(&table.reference(), None)?;
        }
        (self.paths, self.scope.catalog) = (paths, catalog);
        self.register()?;
        self.views.get_mut().plan_again(&self.scope).await
    }

    pub async fn execute(&self, statement: &Statement, progress: Arc<Progress>) -> Result<Outcome> {
        let prepared = self.prepare(statement, &Arguments::new()).await?;
        self.start(prepared, progress).await
    }

    /// Plans a statement. One that makes or drops something has then run.
    pub async fn prepare(&self, statement: &Statement, given: &Arguments) -> Result<Prepared> {
        // A copy of a saved query that is run as a file keeps its parameters' types and defaults.
        let header = SavedQuery::parse("", "", &statement.text).unwrap_or_default();
        let prepared = self.prepare_with(statement, &header, given).await;
        prepared.map_err(|fault| fault.explain(statement))
    }

    pub async fn prepare_saved(&self, query: &SavedQuery, given: &Arguments) -> Result<Prepared> {
        query.check(given.keys())?;
        let statement = query.statement()?;
        let prepared = self.prepare_with(&statement, query, given).await;
        prepared.map_err(|fault| fault.explain(&statement))
    }

    pub async fn start(&self, prepared: Prepared, progress: Arc<Progress>) -> Result<Outcome> {
        let Prepared {
            plan,
            statement,
            sources,
            copy,
            mut notes,
        } = prepared;
        let (stream, destination) = match plan {
            None => (None, Destination::Nowhere),
            Some(plan) => {
                let stream = self.run(plan, &progress, &mut notes).await;
                let destination = copy.map_or(Destination::Caller, |(path, format)| {
                    Destination::File { path, format }
                });
                (
                    Some(stream.map_err(|fault| fault.explain(&statement))?),
                    destination,
                )
            }
        };
        let subject = self.subject(&sources);
        Ok(Outcome {
            rows: Rows::new(stream, statement, (sources, subject), notes, progress),
            destination,
        })
    }

    /// The recordings, and of their events the only one or those that the statement chooses.
    fn subject(&self, sources: &Sources) -> Subject {
        let members = &self.scope.catalog.members;
        let sampled = members
            .iter()
            .flat_map(Member::events)
            .filter(|(_, samples)| *samples > 0);
        let mut events = BTreeSet::from_iter(sampled.map(|(name, _)| name));
        if events.len() > 1 {
            events.retain(|event| sources.chosen_events.contains(event));
        }
        let recordings = members.iter().map(|member| member.name.clone());
        Subject::new(&Vec::from_iter(events), &Vec::from_iter(recordings))
    }

    /// Makes `name` stand for `table`, in place of a user's table or view. Returns notes for the user.
    pub async fn set_table(
        &self,
        name: &str,
        table: Arc<dyn TableProvider>,
    ) -> Result<Vec<String>> {
        let name = TableReference::bare(name);
        self.refuse_recorded(&name)?;
        let mut views = self.views.lock().await;
        views.set(&name, None);
        self.scope.bind(&name, Some(table))?;
        let note = |view| {
            format!("the view {view} keeps the earlier {name}; create it again for the new one")
        };
        Ok(views.reading(&name).into_iter().map(note).collect())
    }

    fn refuse_recorded(&self, name: &TableReference) -> Result<()> {
        if self.scope.is_of_recording(name) {
            fail!("{name} is a table of the recording; choose another name");
        }
        Ok(())
    }

    /// All rows of one of our own statements.
    pub async fn collect(&self, sql: &str) -> Result<Vec<RecordBatch>> {
        self.execute(&sql.into(), Arc::default())
            .await?
            .rows
            .collect()
            .await
    }

    async fn prepare_with(
        &self,
        statement: &Statement,
        header: &SavedQuery,
        given: &Arguments,
    ) -> Result<Prepared, Fault> {
        let mut arguments = self.arguments.clone();
        arguments.extend(given.clone());
        let Planned {
            mut plan,
            mut sources,
            copy,
            mut notes,
            note_queries,
        } = self.plan(statement, header, &arguments).await?;
        for query in note_queries {
            notes.extend(self.notes_of(query).await?);
        }
        if let Some(plan) =
            plan.take_if(|plan| matches!(plan, LogicalPlan::Ddl(_) | LogicalPlan::Statement(_)))
        {
            self.define(plan, &sources.relations, (statement, header, arguments))
                .await?;
        }
        self.settle_periods(&mut sources.units);
        let mut told = foldhash::HashSet::default();
        notes.retain(|note| told.insert(note.clone()));
        Ok(Prepared {
            plan,
            statement: statement.clone(),
            sources,
            copy,
            notes,
        })
    }

    /// Periods are durations if all sampled events are clocks, and have no unit if none is.
    fn settle_periods(&self, units: &mut Units) {
        let events = self.scope.catalog.members.iter().flat_map(Member::events);
        let sampled = events.filter(|(_, samples)| *samples > 0);
        let clocks: Vec<_> = sampled.map(|(name, _)| is_clock(&name)).collect();
        units.retain(|_, unit| *unit != Unit::Period || clocks.contains(&true));
        for unit in units
            .values_mut()
            .filter(|unit| **unit == Unit::Period && !clocks.contains(&false))
        {
            *unit = Unit::Duration;
        }
    }

    /// Planning binds names for a moment, so statements are planned one at a time. They run side by side.
    async fn plan(
        &self,
        statement: &Statement,
        header: &SavedQuery,
        arguments: &Arguments,
    ) -> Result<Planned, Fault> {
        let _turn = self.views.lock().await;
        plan(&self.scope, statement, header, arguments).await
    }

    async fn notes_of(&self, (sql, query, arguments): NoteQuery) -> Result<Vec<String>, Fault> {
        let planned = self.plan(&sql.as_str().into(), &query, &arguments).await;
        let Some(plan) = planned.map_err(|fault| fault.inside(&query.file))?.plan else {
            return Ok(Vec::new());
        };
        let mut notes = Vec::new();
        for batch in self
            .scope
            .context
            .execute_logical_plan(plan)
            .await?
            .collect()
            .await?
        {
            let text = |row| array_value_to_string(batch.columns().first()?, row).ok();
            notes.extend((0..batch.num_rows()).filter_map(text));
        }
        Ok(notes)
    }

    /// Runs a statement that makes or drops a view or a table, or changes a setting.
    async fn define(
        &self,
        plan: LogicalPlan,
        reads: &[TableReference],
        made_with: (&Statement, &SavedQuery, Arguments),
    ) -> Result<(), Fault> {
        let (changed, view) = match &plan {
            LogicalPlan::Ddl(DdlStatement::CreateView(view)) => (
                Some(view.name.clone()),
                Some(
                    self.views
                        .lock()
                        .await
                        .describe(&self.scope, &view.name, reads, made_with)
                        .await,
                ),
            ),
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) => {
                (Some(table.name.clone()), None)
            }
            LogicalPlan::Ddl(DdlStatement::DropView(view)) => (Some(view.name.clone()), None),
            LogicalPlan::Ddl(DdlStatement::DropTable(table)) => (Some(table.name.clone()), None),
            _ => (None, None),
        };
        changed
            .iter()
            .try_for_each(|name| self.refuse_recorded(name))?;
        self.scope.context.execute_logical_plan(plan).await?;
        if let Some(name) = changed {
            // IF EXISTS and IF NOT EXISTS may have left a view as it was.
            let now = self.scope.context.table_provider(name.clone()).await;
            if view.is_some() || !now.is_ok_and(|table| table.table_type() == TableType::View) {
                self.views.lock().await.set(&name, view);
            }
        }
        Ok(())
    }

    #[cfg_attr(not(feature = "cluster"), expect(unused_variables, clippy::ptr_arg))]
    async fn run(
        &self,
        plan: LogicalPlan,
        progress: &Arc<Progress>,
        notes: &mut Vec<String>,
    ) -> Result<SendableRecordBatchStream, Fault> {
        let is_explanation = matches!(plan, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_));
        let shown = |rows| {
            if is_explanation {
                explain::by_line(rows)
            } else {
                rows
            }
        };
        let mut state = self.scope.context.state();
        state.config_mut().set_extension(Arc::clone(progress));
        #[cfg(feature = "cluster")]
        if let Some(cluster) = &self.settings.cluster {
            return Ok(shown(
                cluster.execute(DataFrame::new(state, plan), notes).await?,
            ));
        }
        if is_explanation {
            return Ok(shown(
                memory::execute(DataFrame::new(state, plan), local::finish).await?,
            ));
        }
        Ok(materialized::execute(state, plan).await?)
    }

    /// For a result without rows: what to record, if the recording lacks what the statement reads.
    pub async fn explain_emptiness(&self, sources: &Sources) -> Result<Option<String>> {
        for name in &sources.tables {
            let Some((table, recipe)) = self
                .scope
                .catalog
                .table(name)
                .and_then(|table| Some((Arc::clone(table), table.recipe?)))
            else {
                continue;
            };
            let is_empty = match self.scope.catalog.known_rows(&table) {
                Some(count) => count == 0,
                None => self
                    .collect(&format!("select 1 from {name} limit 1"))
                    .await?
                    .iter()
                    .all(|batch| batch.num_rows() == 0),
            };
            if is_empty {
                let doubt = if self.scope.catalog.is_damaged() {
                    ", perhaps because it is damaged"
                } else {
                    ""
                };
                return Ok(Some(format!(
                    "the recording has no {name}{doubt}; record with {recipe}"
                )));
            }
        }
        Ok(sources.missing.clone())
    }
}
