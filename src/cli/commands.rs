//! Dot commands, and psql's backslash names for them.

use std::{
    fs,
    path::{Path, PathBuf},
    process,
};

use clap::ValueEnum;

use super::{
    batch, console, listings,
    runner::{Runner, Task},
};
use crate::{
    error::{Error, Result, fail, suggestion},
    output::Format,
    sql::{
        parameters,
        script::{self, Statement},
    },
};

const MAX_NESTING: usize = 16;

/// What a command's arguments are, for completion.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Takes {
    Nothing,
    Relation,
    Query,
    File,
    Format,
    Switch,
}

type Action = fn(&mut Runner, &[String], Option<&Path>) -> Result<()>;

pub struct Command {
    pub name: &'static str,
    pub alias: Option<&'static str>,
    /// Optional ones are in brackets.
    pub arguments: &'static str,
    pub help: &'static str,
    pub takes: Takes,
    action: Action,
}

const fn command(
    name: &'static str,
    arguments: &'static str,
    takes: Takes,
    help: &'static str,
    action: Action,
) -> Command {
    Command { name, alias: None, arguments, help, takes, action }
}

impl Command {
    const fn or(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }
}

pub const COMMANDS: &[Command] = &[
    command(".help", "", Takes::Nothing, "Show this list", |runner, _, _| listings::help(runner)).or("\\?"),
    command(".tables", "", Takes::Nothing, "List the tables with their row counts", |runner, _, _| {
        listings::tables(runner)
    }),
    command(
        ".schema",
        "[NAME]",
        Takes::Relation,
        "Show a table's or a query's columns",
        |runner, words, _| match words {
            [name, ..] => listings::schema(runner, name),
            [] => listings::tables(runner),
        },
    )
    .or("\\d"),
    command(
        ".functions",
        "[WORD]",
        Takes::Nothing,
        "List our functions, or search all by name",
        |runner, words, _| listings::functions(runner, words.first()),
    ),
    command(".queries", "", Takes::Nothing, "List the saved queries", |runner, _, _| {
        listings::queries(runner)
    }),
    command(".run", "NAME [key=value]...", Takes::Query, "Run a saved query", |runner, words, output| {
        let arguments = words[1..].iter().map(|word| parameters::assignment(word)).collect::<Result<_>>()?;
        runner.run(&Task::Saved(Box::new(runner.session.library.get(&words[0])?), arguments), output)
    }),
    command(".show", "NAME", Takes::Query, "Print a saved query's SQL", |runner, words, _| {
        listings::query_text(runner, &words[0])
    }),
    command(".read", "FILE", Takes::File, "Run a file of statements", |runner, words, output| {
        run_text(runner, &script::read(&expand_home(&words[0]))?, Some(&words[0]), output)
    })
    .or("\\i"),
    command(".open", "FILE...", Takes::File, "Open other recordings", |runner, words, _| {
        runner.open(words.iter().map(|word| expand_home(word)).collect())?;
        if runner.is_interactive { super::shell::greet(runner) } else { Ok(()) }
    }),
    command(".format", "[NAME]", Takes::Format, "table vertical csv tsv json jsonl markdown", set_format),
    command("\\x", "[on|off]", Takes::Switch, "Switch between table and vertical", |runner, words, _| {
        let is_on = switch(words, runner.format == Some(Format::Vertical))?;
        set_format(runner, &[if is_on { "vertical" } else { "table" }.into()], None)
    }),
    command(
        ".output",
        "[FILE]",
        Takes::File,
        "Send results to a file, or back to the screen",
        |runner, words, _| {
            let path = words
                .first()
                .filter(|word| !["-", "stdout"].contains(&word.as_str()))
                .map(|word| expand_home(word));
            path.iter().try_for_each(|path| Format::of_file(path, runner.format).map(drop))?;
            runner.redirection = path.map(|path| (path, false));
            Ok(())
        },
    ),
    command(".export", "FILE", Takes::File, "Write the last query's rows to a file", |runner, words, _| {
        let last = runner
            .last
            .clone()
            .ok_or_else(|| Error::new("there is no query to export yet; run one first"))?;
        runner.run(&last, Some(&expand_home(&words[0])))
    }),
    command(".timer", "[on|off]", Takes::Switch, "Show how long each statement takes", |runner, words, _| {
        runner.is_timed = switch(words, runner.is_timed)?;
        Ok(())
    }),
    command(
        ".set",
        "[key=value]...",
        Takes::Nothing,
        "Give $key a value, or list the values",
        set_parameters,
    ),
    command(".unset", "KEY...", Takes::Nothing, "Take a value away", |runner, words, _| {
        runner.session.arguments.retain(|name, _| !words.iter().any(|word| word.eq_ignore_ascii_case(name)));
        Ok(())
    }),
    command(".edit", "[NAME]", Takes::Query, "Edit the last or a saved query, and run it", edit).or("\\e"),
    command(".quit", "", Takes::Nothing, "Leave; Ctrl-D does too", |runner, _, _| {
        runner.wants_to_quit = true;
        Ok(())
    })
    .or("\\q"),
];

pub fn find(name: &str) -> Option<&'static Command> {
    let name = if name.eq_ignore_ascii_case(".exit") { ".quit".into() } else { name.to_lowercase() };
    COMMANDS.iter().find(|command| command.name == name || command.alias == Some(&name))
}

/// The command that SHOW TABLES or DESCRIBE stands for.
pub fn spelled_in_sql(statement: &Statement) -> Option<Statement> {
    let lower = statement.text.to_lowercase();
    let text = match lower.split_whitespace().collect::<Vec<_>>()[..] {
        ["show", "tables"] => ".tables".into(),
        ["describe" | "desc", name] if !name.starts_with(['(', '\'']) => format!(".schema {name}"),
        _ => return None,
    };
    Some(Statement { text, is_command: true, ..statement.clone() })
}

pub fn run(runner: &mut Runner, statement: &Statement, output: Option<&Path>) -> Result<()> {
    let mut run = || {
        let words =
            shlex::split(&statement.text.trim_end_matches(';').replace('\\', "\\\\").replace(" #", " \\#"));
        let words = words.ok_or_else(|| Error::new("a quote is not closed"))?;
        let Some((name, words)) = words.split_first() else { return Ok(()) };
        let Some(command) = find(name) else {
            fail!(
                "there is no command {name} (.help lists them){}",
                suggestion(name, COMMANDS.iter().map(|command| command.name))
            );
        };
        let is_needed = command.arguments.starts_with(char::is_uppercase);
        let most = if command.arguments.ends_with("...") {
            usize::MAX
        } else {
            usize::from(!command.arguments.is_empty())
        };
        if (is_needed && words.is_empty()) || words.len() > most {
            fail!("write {} {}", command.name, command.arguments);
        }
        (command.action)(runner, words, output)
    };
    run().map_err(|error| {
        let error = if let Error::Usage(message) = error { Error::Failed(message) } else { error };
        match &statement.file {
            Some(file) => error.about(format_args!("{file}:{}", statement.line)),
            None => error,
        }
    })
}

pub fn expand_home(word: &str) -> PathBuf {
    word.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest))).unwrap_or(word.into())
}

fn run_text(runner: &mut Runner, text: &str, file: Option<&str>, output: Option<&Path>) -> Result<()> {
    if runner.nesting >= MAX_NESTING {
        fail!("files read one another more than {MAX_NESTING} deep; does one read itself?");
    }
    runner.nesting += 1;
    let outcome = batch::run(
        runner,
        &script::split(text, file).0.into_iter().map(Task::Statement).collect::<Vec<_>>(),
        output,
    );
    runner.nesting -= 1;
    outcome
}

fn switch(words: &[String], is_on: bool) -> Result<bool> {
    match words.first().map(|word| word.to_lowercase()).as_deref() {
        None => Ok(!is_on),
        Some("on") => Ok(true),
        Some("off") => Ok(false),
        Some(other) => fail!("write on or off, not {other}"),
    }
}

pub fn format_names() -> Vec<String> {
    Format::value_variants()
        .iter()
        .filter_map(|format| Some(format.to_possible_value()?.get_name().into()))
        .collect()
}

fn set_format(runner: &mut Runner, words: &[String], _: Option<&Path>) -> Result<()> {
    if let Some(name) = words.first() {
        let unknown = |_| Error::new(format!("there is no format {name}; use {}", format_names().join(", ")));
        runner.format = Some(Format::from_str(name, true).map_err(unknown)?);
    }
    if let Some(format) = runner
        .format
        .unwrap_or_default()
        .to_possible_value()
        .filter(|_| runner.is_interactive || words.is_empty())
    {
        console::say(&format!("the format is {}", format.get_name()));
    }
    Ok(())
}

fn set_parameters(runner: &mut Runner, words: &[String], _: Option<&Path>) -> Result<()> {
    let assignments = match words {
        [] => return listings::parameters(runner),
        [name, value] | [name, _, value] if !name.contains('=') => vec![format!("{name}={value}")],
        _ => words.to_vec(),
    };
    runner
        .session
        .arguments
        .extend(assignments.iter().map(|word| parameters::assignment(word)).collect::<Result<Vec<_>>>()?);
    Ok(())
}

fn edit(runner: &mut Runner, words: &[String], output: Option<&Path>) -> Result<()> {
    let text = match (words.first(), &runner.last) {
        (Some(name), _) => runner.session.library.get(name)?.text,
        (None, Some(Task::Saved(query, _))) => query.text.clone(),
        (None, Some(Task::Statement(statement))) => format!("{};\n", statement.text),
        (None, None) => String::new(),
    };
    let file = tempfile::Builder::new().prefix("perf-sql-").suffix(".sql").tempfile()?;
    fs::write(&file, text)?;
    let editor = ["EDITOR", "VISUAL"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()))
        .unwrap_or("vi".into());
    if !process::Command::new("sh")
        .arg("-c")
        .arg(format!("{editor} \"$1\""))
        .arg("sh")
        .arg(file.path())
        .status()?
        .success()
    {
        fail!("the editor {editor} failed, so nothing was run; set EDITOR to another");
    }
    run_text(runner, &script::read(file.path())?, None, output)
}
