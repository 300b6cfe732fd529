//! A session: the open recordings, a user's views and parameters, and running statements over them.

use std::{path::PathBuf, sync::Arc};

use datafusion::{
    arrow::{array::RecordBatch, datatypes::SchemaRef, util::display::array_value_to_string},
    common::TableReference,
    execution::SendableRecordBatchStream,
    logical_expr::{DdlStatement, LogicalPlan, TableType},
    prelude::SessionContext,
};
use futures::StreamExt;

use super::{
    diagnose::Fault,
    explain, functions, memory,
    parameters::Arguments,
    planning::Planned,
    saved::{Library, SavedQuery},
    script::Statement,
    sources::Sources,
    views::Views,
};
use crate::{error::Result, recording::Environment, tables::Catalog};

#[derive(Clone, Default)]
pub struct Settings {
    pub environment: Environment,
    /// All cores by default.
    pub threads: Option<usize>,
    /// Bytes. By default half of what the machine or the cgroup has.
    pub memory_limit: Option<usize>,
    /// Folders of a user's own saved queries.
    pub query_folders: Vec<PathBuf>,
    #[cfg(feature = "cluster")]
    pub cluster: Option<super::cluster::Cluster>,
}

impl Settings {
    pub fn threads(&self) -> usize {
        self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }

    /// A context with our defaults, within the memory limit.
    pub(super) fn context(&self) -> Result<SessionContext> {
        let limit = self.memory_limit.unwrap_or_else(memory::default_limit);
        // Each partition of a sort needs some memory to itself, so a small limit allows few of them.
        let mut builder =
            super::engine(self.threads().min(limit >> 24).max(1)).with_runtime_env(memory::runtime(limit)?);
        if let Some(config) = builder.config() {
            let is_tight = limit / config.target_partitions() < 256 << 20;
            *config = config
                .clone()
                .with_sort_spill_reservation_bytes(1 << 20)
                .with_batch_size(if is_tight { 2048 } else { 8192 });
        }
        Ok(SessionContext::new_with_state(builder.build()))
    }
}

/// The rows of a statement, as they are computed.
pub struct Rows {
    stream: SendableRecordBatchStream,
    statement: Statement,
    sources: Sources,
    has_failed: bool,
}

impl Rows {
    pub fn schema(&self) -> SchemaRef {
        self.stream.schema()
    }

    /// The names of columns that hold nanoseconds.
    pub fn durations(&self) -> &[String] {
        &self.sources.durations
    }

    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let batch = self.stream.next().await.transpose();
        self.has_failed |= batch.is_err();
        batch.map_err(|error| Fault::from(error).explain(&self.statement))
    }

    /// Whether an error came from the statement, as opposed to from whatever took its rows.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }
}

pub enum Outcome {
    Done,
    Rows(Rows),
    /// Rows that COPY sends to a file, in the format of this extension if one was named.
    Copy {
        rows: Rows,
        path: PathBuf,
        format: Option<String>,
    },
}

pub struct Session {
    pub catalog: Catalog,
    pub library: Library,
    pub arguments: Arguments,
    pub context: SessionContext,
    pub settings: Settings,
    paths: Vec<PathBuf>,
    pub(super) views: Views,
    pub(super) notes: Vec<String>,
}

impl Session {
    /// A session without recordings, in which every table is empty.
    pub fn new(settings: Settings) -> Result<Self> {
        let session = Self {
            catalog: Catalog::new(Vec::new()),
            library: Library::new(settings.query_folders.clone()),
            arguments: Arguments::new(),
            context: settings.context()?,
            settings,
            paths: Vec::new(),
            views: Views::default(),
            notes: Vec::new(),
        };
        session.register()?;
        Ok(session)
    }

    fn register(&self) -> Result<()> {
        functions::register(&self.context, &self.catalog.members);
        self.catalog.register(&self.context)
    }

    /// The paths that the open recordings were found by.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// Puts `catalog`, which was opened from `paths`, in place of the open recordings.
    pub async fn attach(&mut self, paths: Vec<PathBuf>, catalog: Catalog) -> Result<()> {
        for table in &self.catalog.tables {
            self.context.deregister_table(table.reference())?;
        }
        (self.paths, self.catalog) = (paths, catalog);
        self.register()?;
        self.plan_views_again().await
    }

    /// What the user should know about the statements so far.
    pub fn take_notes(&mut self) -> Vec<String> {
        let mut told = foldhash::HashSet::default();
        self.notes.drain(..).filter(|note| told.insert(note.clone())).collect()
    }

    pub(super) fn has_relation(&self, name: &TableReference, has_arguments: bool) -> bool {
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
        let schema = self.context.catalog("datafusion").and_then(|catalog| catalog.schema("public"));
        let mut names = schema.map(|schema| schema.table_names()).unwrap_or_default();
        names.retain(|name| self.catalog.table(name).is_none());
        names.sort();
        names
    }

    /// Everything that can follow FROM.
    pub fn relation_names(&self) -> Vec<String> {
        let tables = self.catalog.tables.iter().map(|table| table.name.clone());
        tables.chain(self.own_tables()).chain(self.library.names().into_iter().map(Into::into)).collect()
    }

    pub async fn execute(&mut self, statement: &Statement) -> Result<Outcome> {
        // A copy of a saved query that is run as a file keeps its parameters' types and defaults.
        let header = SavedQuery::parse("", "", &statement.text).unwrap_or_default();
        self.start(statement, &header, self.arguments.clone()).await.map_err(|fault| fault.explain(statement))
    }

    pub async fn execute_saved(&mut self, query: &SavedQuery, given: &Arguments) -> Result<Outcome> {
        query.check(given.keys())?;
        let (statement, mut arguments) = (query.statement()?, self.arguments.clone());
        arguments.extend(given.clone());
        self.start(&statement, query, arguments).await.map_err(|fault| fault.explain(&statement))
    }

    /// All rows of one of our own statements.
    pub async fn collect(&mut self, sql: &str) -> Result<Vec<RecordBatch>> {
        let Outcome::Rows(mut rows) = self.execute(&sql.into()).await? else { return Ok(Vec::new()) };
        let mut batches = vec![RecordBatch::new_empty(rows.schema())];
        while let Some(batch) = rows.next().await? {
            batches.push(batch);
        }
        Ok(batches)
    }

    async fn start(
        &mut self,
        statement: &Statement,
        header: &SavedQuery,
        arguments: Arguments,
    ) -> Result<Outcome, Fault> {
        let Planned { plan, sources, copy, notes } = self.plan(statement, header, &arguments).await?;
        for (sql, query, arguments) in notes {
            let plan = self
                .plan(&sql.as_str().into(), &query, &arguments)
                .await
                .map_err(|fault| fault.inside(&query.file))?
                .plan;
            for batch in self.context.execute_logical_plan(plan).await?.collect().await? {
                let texts = (0..batch.num_rows())
                    .filter_map(|row| array_value_to_string(batch.columns().first()?, row).ok());
                self.notes.extend(texts);
            }
        }
        let (changed, view) = match &plan {
            LogicalPlan::Ddl(DdlStatement::CreateView(view)) => {
                let made_with = (statement, header, arguments);
                (
                    Some(view.name.clone()),
                    Some(self.describe_view(&view.name, &sources.relations, made_with).await),
                )
            }
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) => (Some(table.name.clone()), None),
            LogicalPlan::Ddl(DdlStatement::DropView(view)) => (Some(view.name.clone()), None),
            LogicalPlan::Ddl(DdlStatement::DropTable(table)) => (Some(table.name.clone()), None),
            _ => (None, None),
        };
        if let Some(name) = changed.as_ref().filter(|name| self.is_of_recording(name)) {
            return Err(Fault::new(format!("{name} is a table of the recording; choose another name")));
        }
        let stream = self.run(plan).await?;
        if let Some(name) = changed {
            // IF EXISTS and IF NOT EXISTS may have left a view as it was.
            let is_view = self
                .context
                .table_provider(name.clone())
                .await
                .is_ok_and(|table| table.table_type() == TableType::View);
            if view.is_some() || !is_view {
                self.set_view(&name, view);
            }
        }
        let Some(stream) = stream else { return Ok(Outcome::Done) };
        let rows = Rows { stream, statement: statement.clone(), sources, has_failed: false };
        Ok(match copy {
            Some((path, format)) => Outcome::Copy { rows, path, format },
            None => Outcome::Rows(rows),
        })
    }

    pub(super) fn is_of_recording(&self, name: &TableReference) -> bool {
        let schema = name.schema().filter(|&schema| schema != "public");
        self.catalog.table(&schema.into_iter().chain([name.table()]).collect::<Vec<_>>().join(".")).is_some()
    }

    async fn run(&mut self, plan: LogicalPlan) -> Result<Option<SendableRecordBatchStream>, Fault> {
        let has_rows = !matches!(plan, LogicalPlan::Ddl(_) | LogicalPlan::Statement(_));
        let is_explanation = matches!(plan, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_));
        let frame = self.context.execute_logical_plan(plan).await?;
        if !has_rows {
            return Ok(None);
        }
        #[cfg(feature = "cluster")]
        if let Some(cluster) = &self.settings.cluster {
            let rows = cluster.execute(frame, &mut self.notes).await?;
            return Ok(Some(if is_explanation { explain::by_line(rows) } else { rows }));
        }
        let rows = memory::execute(frame, |_| ()).await?;
        Ok(Some(if is_explanation { explain::by_line(rows) } else { rows }))
    }

    /// For a result without rows: what to record, if the recording lacks what the statement reads.
    pub async fn explain_emptiness(&mut self, rows: &Rows) -> Result<Option<String>> {
        for name in &rows.sources.tables {
            let Some((table, recipe)) =
                self.catalog.table(name).and_then(|table| Some((Arc::clone(table), table.recipe?)))
            else {
                continue;
            };
            let is_empty = match self.catalog.known_rows(&table) {
                Some(count) => count == 0,
                None => self
                    .collect(&format!("select 1 from {name} limit 1"))
                    .await?
                    .iter()
                    .all(|batch| batch.num_rows() == 0),
            };
            if is_empty {
                let doubt = if self.catalog.is_damaged() { ", perhaps because it is damaged" } else { "" };
                return Ok(Some(format!("the recording has no {name}{doubt}; record with {recipe}")));
            }
        }
        Ok(rows.sources.missing.clone())
    }
}
