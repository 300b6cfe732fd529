//! Scripts: the statements of -c, -f and -q, or those piped in. The first error stops them.

use std::{
    io::{self, Read},
    path::Path,
};

use perf_recording::format::header;

use super::{report, task::Task};
use crate::{
    cli::options::args::{Args, ScriptStep},
    error::{Error, Result},
    output::Format,
    sql::{
        engine::statements::Engine,
        saved::{unread::refuse_unread, values::Arguments},
        text::{script, script::Statement},
    },
};

/// Reads and checks all that can be before a recording is opened, which may take long.
pub fn prepare(args: &Args, engine: &Engine) -> Result<Vec<Task>> {
    let statements = |text: &str, file: Option<&str>| {
        script::split(text, file).0.into_iter().map(Task::Statement)
    };
    let mut tasks = Vec::new();
    for step in &args.steps {
        match step {
            ScriptStep::Sql(text) => tasks.extend(statements(text, None)),
            ScriptStep::File(path) if path == Path::new("-") => {
                tasks.extend(statements(&piped_sql(args)?, Some("stdin")))
            }
            ScriptStep::File(path) => tasks.extend(statements(
                &script::read(path)?,
                Some(&path.to_string_lossy()),
            )),
            ScriptStep::Query(name) => tasks.push(Task::Saved(
                Box::new(engine.scope.library.get(name)?),
                Arguments::new(),
            )),
        }
    }
    if args.steps.is_empty() && args.report.is_some() {
        tasks.extend(statements(report::SCRIPT, Some(report::NAME)));
    } else if args.steps.is_empty()
        && (args.every.is_some() || !args.workload.is_empty())
        && args.archive.is_none()
    {
        // Standard input is the recording, or the command's.
        tasks.push(Task::Saved(
            Box::new(engine.scope.library.get("hotspots")?),
            Arguments::new(),
        ));
    } else if args.steps.is_empty() && args.archive.is_none() {
        tasks.extend(statements(&piped_sql(args)?, Some("stdin")));
    }
    if let Some(path) = args
        .output
        .as_deref()
        .filter(|path| *path != Path::new("-"))
    {
        Format::of_file(path, args.format)?;
        if !tasks.iter().any(Task::may_give_rows) {
            return Err(Error::usage(
                "-o needs a statement that gives rows; add -c, -f or -q",
            ));
        }
    }
    check_parameters(&tasks, engine)?;
    Ok(tasks)
}

fn piped_sql(args: &Args) -> Result<String> {
    if args.reads_recording_from_stdin() {
        return Err(Error::usage(
            "standard input is the recording, so give the statements with -c, -f or -q",
        ));
    }
    let (mut bytes, mut input) = (Vec::new(), io::stdin().lock());
    input.by_ref().take(8).read_to_end(&mut bytes)?;
    if header::byte_order(&bytes).is_ok() {
        return Err(Error::usage(
            "standard input is a recording; name it with -, and give the statements with -c, -f or -q",
        ));
    }
    input.read_to_end(&mut bytes)?;
    script::decode(bytes, "standard input")
}

fn check_parameters(tasks: &[Task], engine: &Engine) -> Result<()> {
    let mut texts = Vec::new();
    for task in tasks {
        match task {
            Task::Statement(Statement {
                text,
                is_command: true,
                ..
            }) if text.starts_with(".read") || text.starts_with("\\i") => {
                return Ok(());
            }
            Task::Statement(statement) => texts.push(statement.text.clone()),
            Task::Saved(query, _) => texts.push(query.name.clone()),
        }
    }
    refuse_unread(&engine.arguments, texts, &engine.scope.library)
}
