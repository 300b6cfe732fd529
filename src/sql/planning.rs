//! From a statement's text to its logical plan.

use std::path::{Path, PathBuf};

use datafusion::{
    common::TableReference,
    logical_expr::LogicalPlan,
    sql::{
        parser::{CopyToSource, Statement as Parsed},
        sqlparser::ast,
    },
};
use futures::FutureExt;

use super::{
    diagnose::Fault,
    event_names, files, guards,
    parameters::{Arguments, Bindings},
    relations::{NoteQuery, Rewriter},
    saved::SavedQuery,
    script::Statement,
    session::Session,
    sources::Sources,
    tokens,
};
use crate::error::Error;

pub struct Planned {
    pub plan: LogicalPlan,
    pub sources: Sources,
    pub copy: Option<CopyTarget>,
    pub notes: Vec<NoteQuery>,
}

fn name_of(file: &Path) -> TableReference {
    TableReference::bare(file.to_string_lossy())
}

impl Session {
    pub(super) async fn plan(
        &mut self,
        statement: &Statement,
        header: &SavedQuery,
        arguments: &Arguments,
    ) -> Result<Planned, Fault> {
        // Files are read afresh for each statement, so that a changed one is seen.
        let mut opened = Vec::new();
        let planned = self.plan_opening(&mut opened, statement, header, arguments).await;
        opened.iter().for_each(|file| _ = self.bind(&name_of(file), None));
        planned
    }

    async fn plan_opening(
        &mut self,
        opened: &mut Vec<PathBuf>,
        statement: &Statement,
        header: &SavedQuery,
        arguments: &Arguments,
    ) -> Result<Planned, Fault> {
        let bindings = Bindings::new(&header.parameters, arguments, &self.catalog)?;
        let (written, copy) = without_copy(tokens::parse(&statement.text, &bindings, true)?)?;
        loop {
            let (mut parsed, mut rewriter) =
                (written.clone(), Rewriter::new(self, arguments.clone(), header));
            let outcome = rewrite(&mut parsed, &mut rewriter);
            let Rewriter { files, notes, note_queries, mut sources, .. } = rewriter;
            if files.is_empty() {
                outcome?;
                self.notes.extend(bindings.notes.into_iter().chain(notes));
                // In `trace_records`, `event` may be a record's type.
                let has_recorded_events = |name: &String| {
                    name != "trace_records"
                        && self.catalog.table(name).is_none_or(|table| table.schema.index_of("event").is_ok())
                };
                let is_file = |name: &&String| opened.iter().any(|file| name_of(file).table() == *name);
                if sources.tables.iter().filter(|name| !is_file(name)).any(has_recorded_events) {
                    self.notes.extend(
                        sources.events.iter().filter_map(|name| event_names::doubt(name, &self.catalog)),
                    );
                }
                sources.relations.retain(|read| opened.iter().all(|file| name_of(file) != *read));
                let plan = self.context.state().statement_to_plan(parsed).await?;
                let plan = guards::guard_definition(plan, self.context.copied_config().options())?;
                return Ok(Planned { plan, sources, copy, notes: note_queries });
            }
            // Rewriting needs the columns of the files that it has met.
            for file in files {
                self.bind(&name_of(&file), Some(files::open(&self.context, &file).await?))?;
                opened.push(file);
            }
        }
    }

    /// The plan of a select that reads no file. Nothing else keeps planning waiting.
    pub(super) fn plan_at_once(&self, sql: &str) -> Option<LogicalPlan> {
        self.context.state().create_logical_plan(sql).now_or_never()?.ok()
    }

    pub(super) fn columns_of_table(&self, name: &[String]) -> Option<Vec<String>> {
        let name = match name {
            [table] => TableReference::bare(&**table),
            [schema, table] => TableReference::partial(&**schema, &**table),
            _ => return None,
        };
        let schema = self.context.table_provider(name).now_or_never()?.ok()?.schema();
        Some(schema.fields().iter().map(|field| field.name().clone()).collect())
    }
}

fn rewrite(mut parsed: &mut Parsed, rewriter: &mut Rewriter) -> Result<(), Fault> {
    while let Parsed::Explain(explain) = parsed {
        parsed = &mut explain.statement;
    }
    match parsed {
        Parsed::Statement(inner) => rewriter.rewrite(inner)?,
        Parsed::CopyTo(_) => return Err(Fault::new("explain the select that COPY writes instead")),
        Parsed::CreateExternalTable(_) => {
            return Err(Fault::new("name the file after FROM instead, as in FROM 'names.csv'"));
        }
        _ => {}
    }
    rewriter.end();
    Ok(())
}

pub type CopyTarget = (PathBuf, Option<String>);

/// Takes COPY apart into a select and its target, since exports have one path of their own.
fn without_copy(parsed: Parsed) -> Result<(Parsed, Option<CopyTarget>), Fault> {
    let Parsed::CopyTo(copy) = parsed else { return Ok((parsed, None)) };
    let mut format = copy.stored_as;
    for (key, value) in copy.options {
        if !key.eq_ignore_ascii_case("format") {
            return Err(Error::new(format!(
                "COPY has no option {key}; the file's extension or STORED AS chooses the format"
            ))
            .into());
        }
        format = value.into_string();
    }
    if !copy.partitioned_by.is_empty() {
        return Err(Fault::new("COPY writes one file; leave out PARTITIONED BY"));
    }
    let select = match copy.source {
        CopyToSource::Query(query) => Parsed::Statement(Box::new(ast::Statement::Query(query))),
        CopyToSource::Relation(name) => {
            tokens::parse(&format!("select * from {name}"), &Bindings::default(), false)?
        }
    };
    Ok((select, Some((copy.target.into(), format))))
}
