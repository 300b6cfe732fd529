//! Opening recordings, and their tables in any DataFusion context.

use std::{path::PathBuf, sync::Arc};

use datafusion::{
    optimizer::{AnalyzerRule, OptimizerRule},
    prelude::SessionContext,
};
use perf_recording::{
    open::context::OpenContext,
    symbols::{
        binaries::store::SymbolStore,
        code::instruction::Syntax,
        search::{debuginfod::Debuginfod, finder::SymbolOptions, sources::SourceOptions},
    },
};

use crate::{
    error::Result,
    sql::plan::{
        guards::whole_sums::KeepSumsWhole,
        tuning::{grouping::GroupInScan, stand_ins::ExactSums},
    },
    tables::catalog::open_tables::OpenTables,
};

/// Where to look for the binaries that a recording names. The default is where perf looks.
///
/// ```
/// let mut environment = perf_sql::Environment::default();
/// environment.symfs = Some("/mnt/target".into());
/// ```
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Environment {
    /// A folder that stands for the root of the recorded machine.
    pub symfs: Option<PathBuf>,
    /// perf's cache of binaries by build id, in place of `~/.debug`.
    pub build_id_dir: Option<PathBuf>,
    /// A copy of the recorded kernel's `/proc/kallsyms`.
    pub kallsyms: Option<PathBuf>,
    /// The recorded kernel's image.
    pub vmlinux: Option<PathBuf>,
    /// Whether to fetch what is missing from the servers in `DEBUGINFOD_URLS`.
    pub debuginfod: bool,
    /// Folders that sources were compiled in, each with the one that stands for it here.
    pub source_map: Vec<(PathBuf, PathBuf)>,
    /// Whether a source file is shown even if it is newer than its binary.
    pub trust_sources: bool,
    /// Whether x86 instructions are spelled in Intel's syntax, and not in AT&T's.
    pub intel_syntax: bool,
}

/// Open recordings, as tables. A clone shares them.
///
/// The files are mapped. To survive one being cut short, the first [`open`](Self::open) installs a handler for SIGBUS,
/// which passes other faults on to the handler that was there. The query that meets the cut fails with
/// [`ErrorKind::Changed`](crate::ErrorKind::Changed).
#[derive(Clone)]
pub struct Catalog(pub(crate) OpenTables);

impl Catalog {
    /// Opens recordings, archives, folders of them and patterns. One that cannot be read fails them all.
    ///
    /// ```
    /// use perf_sql::{Catalog, Environment, ErrorKind};
    ///
    /// let missing = Catalog::open(&["absent.data".into()], &Environment::default());
    /// assert_eq!(missing.err().map(|error| error.kind()), Some(ErrorKind::Recording));
    /// ```
    pub fn open(paths: &[PathBuf], environment: &Environment) -> Result<Self> {
        let Environment {
            symfs,
            build_id_dir,
            kallsyms,
            vmlinux,
            debuginfod,
            source_map,
            trust_sources,
            intel_syntax,
        } = environment.clone();
        let debuginfod = debuginfod
            .then(Debuginfod::from_environment)
            .transpose()?
            .map(Arc::new);
        let symbols = Arc::new(SymbolStore::new(SymbolOptions {
            symfs,
            build_id_dir,
            kallsyms,
            vmlinux,
            debuginfod,
            sources: SourceOptions {
                prefixes: source_map,
                trusts_newer: trust_sources,
                is_forbidden: false,
            },
            syntax: if intel_syntax {
                Syntax::Intel
            } else {
                Syntax::Att
            },
        }));
        OpenTables::open(
            paths,
            &OpenContext {
                symbols,
                ..OpenContext::default()
            },
        )
        .map(Self)
    }

    /// Adds every table to `context`, in place of any of the same name. Each tracepoint system is a schema.
    ///
    /// It also adds the rules that make groupings over these tables fast, and that keep their sums from wrapping.
    ///
    /// ```
    /// use perf_sql::{Catalog, Environment, datafusion::prelude::SessionContext};
    ///
    /// # #[tokio::main]
    /// # async fn main() -> perf_sql::Result<()> {
    /// let context = SessionContext::new();
    /// Catalog::open(&["examples/demo.data".into()], &Environment::default())?.register(&context)?;
    /// assert_eq!(context.sql("select * from samples").await?.count().await?, 228);
    /// # Ok(())
    /// # }
    /// ```
    pub fn register(&self, context: &SessionContext) -> Result<()> {
        if context
            .state()
            .analyzer()
            .rules
            .iter()
            .all(|rule| rule.name() != KeepSumsWhole.name())
        {
            context.add_analyzer_rule(Arc::new(KeepSumsWhole));
        }
        for rule in [
            Arc::new(GroupInScan) as Arc<dyn OptimizerRule + Send + Sync>,
            Arc::new(ExactSums),
        ] {
            context.remove_optimizer_rule(rule.name());
            context.add_optimizer_rule(rule);
        }
        self.0.register(context)
    }

    /// What queries have found wrong with the recordings since the last call. The table `recordings` tells of damage.
    pub fn take_warnings(&self) -> Vec<String> {
        self.0.take_warnings()
    }
}
