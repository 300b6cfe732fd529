//! From a statement's text to its logical plan.

use std::{path::PathBuf, sync::Arc};

use datafusion::{
    arrow::{array::RecordBatch, compute::concat_batches},
    common::TableReference,
    logical_expr::LogicalPlan,
    physical_plan::common::collect,
    prelude::DataFrame,
    sql::{
        parser::{CopyToSource, Statement as Parsed},
        sqlparser::ast,
    },
};

use crate::{
    error::Error,
    sql::{
        dialect::{
            names::{scope::Scope, sources::Sources},
            parse::tokens,
            walk::relations::{Answers, NoteQuery, Rewriter},
        },
        files::open::{FileTable, open_file},
        plan::guards::definitions::guard_definition,
        resources::memory,
        saved::{event_names, library::SavedQuery, parameters::Bindings, values::Arguments},
        text::{diagnose::Fault, script::Statement},
    },
};

#[derive(Default)]
pub struct Planned {
    /// `None` if the statement has done its work already.
    pub plan: Option<LogicalPlan>,
    pub sources: Sources,
    pub copy: Option<CopyTarget>,
    pub notes: Vec<String>,
    pub note_queries: Vec<NoteQuery>,
}

fn name_of(file: &FileTable) -> TableReference {
    TableReference::bare(file.name())
}

pub(crate) async fn plan(
    scope: &Scope,
    statement: &Statement,
    header: &SavedQuery,
    arguments: &Arguments,
) -> Result<Planned, Fault> {
    // Files are read afresh for each statement, so that a changed one is seen.
    let mut opened = Vec::new();
    let planned = plan_opening(scope, &mut opened, statement, header, arguments).await;
    opened
        .iter()
        .for_each(|file| _ = scope.bind(&name_of(file), None));
    planned
}

async fn plan_opening(
    scope: &Scope,
    opened: &mut Vec<FileTable>,
    statement: &Statement,
    header: &SavedQuery,
    arguments: &Arguments,
) -> Result<Planned, Fault> {
    let mut bindings = Bindings::new(
        &header.parameters,
        &header.filters,
        arguments,
        &scope.catalog,
    )?;
    bindings.macro_names = scope.macros().names();
    let (written, copy) = without_copy(tokens::parse(&statement.text, &bindings, true)?)?;
    if let Parsed::Statement(statement) = &written
        && Arc::make_mut(&mut scope.macros()).change(statement)?
    {
        return Ok(Planned::default());
    }
    let mut answers = Answers::default();
    loop {
        let (mut parsed, mut rewriter) = (
            written.clone(),
            Rewriter::new(scope, arguments.clone(), header, &answers),
        );
        let outcome = rewrite(&mut parsed, &mut rewriter);
        let Rewriter {
            files,
            question,
            notes,
            note_queries,
            mut sources,
            ..
        } = rewriter;
        if let Some(question) = question.filter(|_| files.is_empty()) {
            answers.insert(question.to_string(), answer(scope, question).await?);
        } else if files.is_empty() {
            outcome?;
            let mut notes = [bindings.notes, notes].concat();
            // In `trace_records`, `event` may be a record's type.
            let has_recorded_events = |name: &String| {
                name != "trace_records"
                    && scope
                        .catalog
                        .table(name)
                        .is_none_or(|table| table.schema.index_of("event").is_ok())
            };
            let is_file = |name: &&String| opened.iter().any(|file| name_of(file).table() == *name);
            if sources
                .tables
                .iter()
                .filter(|name| !is_file(name))
                .any(has_recorded_events)
            {
                notes.extend(
                    sources
                        .events
                        .iter()
                        .filter_map(|name| event_names::doubt(name, &scope.catalog)),
                );
            }
            sources
                .relations
                .retain(|read| opened.iter().all(|file| name_of(file) != *read));
            let plan = scope.context.state().statement_to_plan(parsed).await?;
            let plan = guard_definition(plan, scope.context.copied_config().options())?;
            return Ok(Planned {
                plan: Some(plan),
                sources,
                copy,
                notes,
                note_queries,
            });
        }
        // Rewriting needs the columns of the files that it has met.
        for file in files {
            scope.bind(
                &name_of(&file),
                Some(open_file(&scope.context, &file).await?),
            )?;
            opened.push(file);
        }
    }
}

async fn answer(scope: &Scope, question: Box<ast::Query>) -> Result<RecordBatch, Fault> {
    let (state, select) = (scope.context.state(), ast::Statement::Query(question));
    let plan = state
        .statement_to_plan(Parsed::Statement(Box::new(select)))
        .await?;
    let rows = memory::execute(DataFrame::new(state, plan), Ok).await?;
    let schema = rows.schema();
    Ok(concat_batches(&schema, &collect(rows).await?).map_err(Error::from)?)
}

fn rewrite(mut parsed: &mut Parsed, rewriter: &mut Rewriter) -> Result<(), Fault> {
    while let Parsed::Explain(explain) = parsed {
        parsed = &mut explain.statement;
    }
    match parsed {
        Parsed::Statement(inner) => rewriter.rewrite(inner)?,
        Parsed::CopyTo(_) => return Err(Fault::new("explain the select that COPY writes instead")),
        Parsed::CreateExternalTable(_) => {
            return Err(Fault::new(
                "name the file after FROM instead, as in FROM 'names.csv'",
            ));
        }
        _ => {}
    }
    rewriter.end();
    Ok(())
}

pub type CopyTarget = (PathBuf, Option<String>);

/// Takes COPY apart into a select and its target, since exports have one path of their own.
fn without_copy(parsed: Parsed) -> Result<(Parsed, Option<CopyTarget>), Fault> {
    let Parsed::CopyTo(copy) = parsed else {
        return Ok((parsed, None));
    };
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
        CopyToSource::Relation(name) => tokens::parse(
            &format!("select * from {name}"),
            &Bindings::default(),
            false,
        )?,
    };
    Ok((select, Some((copy.target.into(), format))))
}
