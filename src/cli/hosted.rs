//! The command's flags and exports, for a program that stands in for it, as the Python package does.

use std::{ffi::OsString, path::Path, sync::Arc};

use datafusion::arrow::{array::RecordBatch, datatypes::Schema};
use perf_recording::progress::Progress;

use super::options::args::Args;
use crate::{
    api::session::Session,
    error::{Error, Result},
    output::{self, Format, Style, export::Export},
    scratch,
    sql::engine::statements::Engine,
    tables::catalog::open_tables::OpenTables,
};

/// Stops an opening whose future was dropped.
struct Opening(Option<Arc<Progress>>);

impl Drop for Opening {
    fn drop(&mut self) {
        self.0.iter().for_each(|progress| progress.cancel());
    }
}

impl Session {
    /// Opens the recordings that the command would open with these arguments, and takes its flags for symbols, code,
    /// resources and workers. What follows `--` names recordings too. It also returns warnings of damage and of lost samples.
    /// To cancel, drop the future.
    pub async fn with_flags(arguments: Vec<OsString>) -> Result<(Self, Vec<String>)> {
        let mut args =
            Args::read(["perf-sql".into()].into_iter().chain(arguments)).map_err(|error| {
                let text = error.to_string();
                Error::usage(
                    text.lines()
                        .next()
                        .unwrap_or_default()
                        .trim_start_matches("error: "),
                )
            })?;
        args.take_workload_as_recordings();
        let (settings, paths) = (args.settings()?, args.recordings());
        let (environment, named) = (settings.environment.clone(), paths.clone());
        let threads = settings.limits.threads();
        let mut opening = Opening(Some(Arc::clone(&environment.progress)));
        let opened = tokio::task::spawn_blocking(move || {
            scratch::remove_abandoned(&std::env::temp_dir(), scratch::ScratchKind::Spill);
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
            pool.map_err(Error::new)?
                .install(|| OpenTables::open(&named, &environment))
        });
        let catalog = opened.await.map_err(Error::new)??;
        opening.0 = None;
        let faults = catalog.faults(args.strict)?;
        let mut engine = Engine::new(settings)?;
        engine.attach(paths, catalog).await?;
        Ok((Self(engine), faults))
    }

    /// Writes a file as the command's `-o` does: in the format of its extension, and whole or not at all.
    ///
    /// `is_verbatim` is the command's `--verbatim`.
    pub fn export(
        &self,
        path: &Path,
        is_verbatim: bool,
        schema: &Schema,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<()> {
        let format = Format::of_file(path, None)?;
        let mut export = Export::of_result(path, format, false, &self.0.scope.catalog)?;
        let style = Style {
            is_terminal: export.is_terminal(),
            is_verbatim,
            ..Style::default()
        };
        let mut has_failed = false;
        let batches = batches.inspect(|batch| has_failed |= batch.is_err());
        let written = output::write_all(format, schema, style, batches, &mut export.out);
        written
            .and_then(|()| export.commit())
            .map_err(|error| match has_failed {
                true => error,
                false => error.about(format_args!("cannot write {}", path.display())),
            })
    }
}
