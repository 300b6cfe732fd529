//! `--report`: the results of a script as one page.

use std::path::Path;

use super::runner::Runner;
use crate::{
    error::{Error, Result},
    output::{Format, export::Export, page::Page},
    subject::Subject,
};

/// What `--show` knows the usual sections by.
pub const NAME: &str = "report";
pub const SCRIPT: &str = include_str!("report.sql");

/// Writes a page with the results of `run`.
pub fn write(
    runner: &mut Runner,
    path: &Path,
    run: impl FnOnce(&mut Runner) -> Result<()>,
) -> Result<()> {
    // A file that cannot be written is refused before the work.
    let mut export = Export::of_result(path, Format::Table, false, &runner.engine.scope.catalog)?;
    runner.page = Some(Page::default());
    let outcome = run(runner);
    let page = runner.page.take().unwrap_or_default();
    outcome?;
    let catalog = &runner.engine.scope.catalog;
    let names = Vec::from_iter(catalog.members.iter().map(|member| member.name.clone()));
    let mut warnings = catalog.faults(false)?;
    if let Some(window) = runner.engine.settings.environment.window {
        warnings.push(format!(
            "Only the last {:?} are shown.",
            std::time::Duration::from_nanos(window)
        ));
    }
    let arguments = Vec::from_iter(
        runner
            .engine
            .arguments
            .iter()
            .map(|(name, value)| format!("{name} = {value}")),
    );
    if !arguments.is_empty() {
        warnings.push(format!(
            "Made with {}. Sections that take no such parameter show the whole recording.",
            arguments.join(", ")
        ));
    }
    let title = Subject::new(&[], &names).recording.unwrap_or_default();
    let written = page
        .write(&title, &warnings, &mut export.out)
        .and_then(|()| export.commit());
    written.map_err(|error: Error| error.about(format_args!("cannot write {}", path.display())))
}
