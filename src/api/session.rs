//! perf-sql's own SQL, for a program that embeds it.

use std::{path::PathBuf, sync::Arc};

use datafusion::{arrow::array::RecordBatch, prelude::SessionContext};

use super::catalog::Catalog;
use crate::{
    error::{Error, Result},
    sql::{
        engine::{
            rows::Rows,
            statements::{Destination, Engine, EngineSettings, Outcome},
        },
        resources::limits::Limits,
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
pub struct Session(Engine);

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

    /// Gives `$name` a value, spelled as after the command's `-p`, or takes it away. It is never read as SQL.
    pub fn set_parameter(&mut self, name: &str, value: Option<&str>) {
        match value {
            Some(value) => self.0.arguments.insert(name.to_lowercase(), value.into()),
            None => self.0.arguments.remove(&name.to_lowercase()),
        };
    }

    /// Starts one statement. One that makes a view or a table has run when this returns, and has no columns.
    /// To cancel that one, drop the future.
    pub async fn query(&self, sql: &str) -> Result<Rows> {
        rows_of(self.0.execute(&sql.into(), Arc::default()).await?)
    }

    /// Starts the saved query `name`, with these values for its parameters.
    pub async fn saved_query(&self, name: &str, arguments: &[(&str, &str)]) -> Result<Rows> {
        let arguments = arguments
            .iter()
            .map(|&(name, value)| (name.to_lowercase(), value.into()))
            .collect();
        let query = self.0.scope.library.get(name)?;
        rows_of(
            self.0
                .execute_saved(&query, &arguments, Arc::default())
                .await?,
        )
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

fn rows_of(outcome: Outcome) -> Result<Rows> {
    match outcome.destination {
        Destination::File { .. } => Err(Error::usage(
            "only the command runs COPY; run the select, and write its rows",
        )),
        Destination::Caller | Destination::Nowhere => Ok(outcome.rows),
    }
}
