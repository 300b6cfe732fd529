//! perf-sql's own SQL, for a program that embeds it.

use std::{path::PathBuf, sync::Arc};

use datafusion::{
    arrow::{array::RecordBatch, datatypes::Schema},
    logical_expr::LogicalPlan,
    prelude::SessionContext,
};

use super::catalog::Catalog;
use crate::{
    error::{Error, Result},
    sql::{
        engine::{
            prepared::Prepared,
            rows::Rows,
            statements::{Engine, EngineSettings},
        },
        files::frames,
        resources::limits::Limits,
        saved::{
            unread::refuse_unread,
            values::{Arguments, Value},
        },
        text::script,
    },
};

/// How a [`Session`] runs its queries.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Settings {
    /// Threads for each query. By default all cores.
    pub threads: Option<usize>,
    /// Bytes for all queries together, beyond which they spill to `TMPDIR`. By default half of the machine's.
    pub memory_limit: Option<usize>,
    /// Folders of your own saved queries.
    pub query_folders: Vec<PathBuf>,
}

/// Runs statements with perf-sql's dialect, functions and saved queries. It needs a Tokio runtime.
///
/// A shared session runs several statements at once, and each can be cancelled by itself.
///
/// ```
/// use perf_sql::{Catalog, Environment, ErrorKind, Session, Settings};
///
/// # #[tokio::main]
/// # async fn main() -> perf_sql::Result<()> {
/// let paths = vec!["examples/demo.data".into()];
/// let catalog = Catalog::open(&paths, &Environment::default())?;
/// let mut session = Session::new(Settings::default())?;
/// session.attach(paths, catalog).await?;
///
/// let mut endless = session.query("select sum(value) from range(1_000_000_000_000)").await?;
/// let hotspots = session.saved_query("hotspots", &[("comm", "demo")]).await?;
/// endless.canceller().cancel();
/// assert_eq!(endless.next().await.unwrap_err().kind(), ErrorKind::Cancelled);
/// assert_eq!(hotspots.collect().await?.iter().map(|batch| batch.num_rows()).sum::<usize>(), 5);
/// # Ok(())
/// # }
/// ```
pub struct Session(pub(crate) Engine);

impl Session {
    /// A session without recordings, in which every table is empty.
    pub fn new(settings: Settings) -> Result<Self> {
        let Settings {
            threads,
            memory_limit,
            query_folders,
        } = settings;
        let limits = Limits {
            threads,
            memory_limit,
        };
        Engine::new(EngineSettings {
            limits,
            query_folders,
            ..EngineSettings::default()
        })
        .map(Self)
    }

    /// Puts `catalog`, which was opened from `paths`, in place of the open recordings.
    ///
    /// Views then answer for the new ones. It returns a note for each view that no longer can.
    pub async fn attach(&mut self, paths: Vec<PathBuf>, catalog: Catalog) -> Result<Vec<String>> {
        self.0.attach(paths, catalog.0).await
    }

    /// Plans the last statement of `script`, after running those before it. One that changes something has run too.
    ///
    /// `values` are for `$name`s, and for the saved queries that it selects from. To cancel, drop the future.
    pub async fn prepare(&self, script: &str, values: &[(String, Value)]) -> Result<Prepared> {
        let (statements, given) = (script::split(script, None).0, arguments(values));
        let texts = statements.iter().map(|statement| statement.text.clone());
        refuse_unread(&given, texts.collect(), &self.0.scope.library)?;
        let mut prepared = Prepared::default();
        for statement in statements {
            self.finish(prepared).await?;
            if statement.is_command {
                return Err(Error::usage("only the command perf-sql runs dot commands"));
            }
            prepared = self.0.prepare(&statement, &given).await?;
            if prepared.copy.is_some() {
                return Err(Error::usage(
                    "only the command runs COPY; run the select, and write its rows",
                ));
            }
            if matches!(prepared.plan, Some(LogicalPlan::Dml(_))) {
                self.finish(std::mem::take(&mut prepared)).await?;
            }
        }
        Ok(prepared)
    }

    /// Plans the saved query `name`, with these values for its parameters.
    pub async fn prepare_saved(&self, name: &str, values: &[(String, Value)]) -> Result<Prepared> {
        let query = self.0.scope.library.get(name)?;
        self.0.prepare_saved(&query, &arguments(values)).await
    }

    /// Starts a prepared statement. One that gives no rows has no columns.
    pub async fn start(&self, prepared: Prepared) -> Result<Rows> {
        Ok(self.0.start(prepared, Arc::default()).await?.rows)
    }

    async fn finish(&self, prepared: Prepared) -> Result<()> {
        let mut rows = self.start(prepared).await?;
        while rows.next().await?.is_some() {}
        Ok(())
    }

    /// Prepares and starts a script that has no parameters.
    pub async fn query(&self, script: &str) -> Result<Rows> {
        self.start(self.prepare(script, &[]).await?).await
    }

    /// Prepares and starts a saved query, with values that are spelled as after the command's `-p`.
    pub async fn saved_query(&self, name: &str, values: &[(&str, &str)]) -> Result<Rows> {
        let spelled = values
            .iter()
            .map(|&(name, value)| (name.into(), Value::Spelled(value.into())));
        self.start(self.prepare_saved(name, &Vec::from_iter(spelled)).await?)
            .await
    }

    /// What a user should hear once `rows` have been read: what was found wrong, and for an empty result what to record.
    pub async fn closing_notes(&self, rows: Rows, is_empty: bool) -> Result<Vec<String>> {
        let mut notes = self.0.scope.catalog.take_warnings();
        if is_empty && !rows.schema().fields().is_empty() {
            notes.extend(self.0.explain_emptiness(&rows.sources).await?);
        }
        Ok(notes)
    }

    /// Makes the batches the table `name`, in place of a table or a view of your own. It returns notes for the user.
    ///
    /// Its name and those of its columns are put in lower case, so that they need no quotes. As in the recordings' tables,
    /// a duration becomes a number of nanoseconds, and a timestamp counts those.
    pub async fn register(
        &self,
        name: &str,
        schema: &Schema,
        batches: &[RecordBatch],
    ) -> Result<Vec<String>> {
        self.0
            .set_table(
                &name.to_lowercase(),
                Arc::new(frames::table(schema, batches)?),
            )
            .await
    }

    /// All rows of one statement.
    pub async fn collect(&self, sql: &str) -> Result<Vec<RecordBatch>> {
        self.query(sql).await?.collect().await
    }

    /// The context underneath, in which to register tables and functions of your own.
    pub fn context(&self) -> &SessionContext {
        &self.0.scope.context
    }
}

fn arguments(values: &[(String, Value)]) -> Arguments {
    let named = values
        .iter()
        .map(|(name, value)| (name.to_lowercase(), value.clone()));
    named.collect()
}
