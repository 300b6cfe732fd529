//! Dot commands, and psql's backslash names for them.

use std::{fs, ops::RangeInclusive, path::Path, process};

use clap::ValueEnum;

use super::{
    banner::greet,
    follow, listings,
    runner::Runner,
    scripts::{run_task, run_text},
    task::Task,
};
use crate::{
    cli::{
        options::{args::interval, folders::expand_home},
        terminal::console,
    },
    error::{Error, ErrorKind, Result, fail},
    names::suggestion,
    output::Format,
    sql::{
        saved::parameters,
        text::{script, script::Statement},
    },
};

const MANY: usize = usize::MAX;
/// Its argument is the rest of the line, as it was typed.
const SHELL: &str = ".shell";
/// What SQLite's and DuckDB's `.mode` call our formats.
const OTHER_FORMAT_NAMES: [(&str, Format); 7] = [
    ("box", Format::Table),
    ("column", Format::Table),
    ("duckbox", Format::Table),
    ("line", Format::Vertical),
    ("tabs", Format::Tsv),
    ("jsonlines", Format::Jsonl),
    ("ndjson", Format::Jsonl),
];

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
    /// Its names in psql, SQLite and DuckDB.
    pub aliases: &'static [&'static str],
    /// Optional ones are in brackets.
    pub arguments: &'static str,
    /// How many it takes.
    count: RangeInclusive<usize>,
    pub help: &'static str,
    pub takes: Takes,
    action: Action,
}

const fn command(
    name: &'static str,
    (arguments, count): (&'static str, RangeInclusive<usize>),
    takes: Takes,
    help: &'static str,
    action: Action,
) -> Command {
    Command {
        name,
        aliases: &[],
        arguments,
        count,
        help,
        takes,
        action,
    }
}

impl Command {
    const fn or(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }
}

pub const COMMANDS: &[Command] = &[
    command(
        ".help",
        ("", 0..=0),
        Takes::Nothing,
        "Show this list",
        |runner, _, _| listings::help(runner, &help_rows()),
    )
    .or(&["\\?"]),
    command(
        ".tables",
        ("", 0..=0),
        Takes::Nothing,
        "List the tables with their row counts",
        |runner, _, _| listings::tables(runner),
    )
    .or(&["\\dt"]),
    command(
        ".schema",
        ("[NAME]", 0..=1),
        Takes::Relation,
        "Show a table's or a query's columns",
        |runner, words, _| match words {
            [name, ..] => listings::schema(runner, name),
            [] => listings::tables(runner),
        },
    )
    .or(&["\\d"]),
    command(
        ".functions",
        ("[WORD]", 0..=1),
        Takes::Nothing,
        "List our functions, or search all by name",
        |runner, words, _| listings::functions(runner, words.first()),
    ),
    command(
        ".queries",
        ("", 0..=0),
        Takes::Nothing,
        "List the saved queries",
        |runner, _, _| listings::queries(runner),
    ),
    command(
        ".run",
        ("NAME [key=value]...", 1..=MANY),
        Takes::Query,
        "Run a saved query",
        |runner, words, output| {
            let arguments = words[1..]
                .iter()
                .map(|word| parameters::assignment(word))
                .collect::<Result<_>>()?;
            run_task(
                runner,
                &Task::Saved(
                    Box::new(runner.engine.scope.library.get(&words[0])?),
                    arguments,
                ),
                output,
            )
        },
    ),
    command(
        ".show",
        ("NAME", 1..=1),
        Takes::Query,
        "Print a saved query's SQL",
        |runner, words, _| listings::query_text(runner, &words[0]),
    ),
    command(
        ".read",
        ("FILE", 1..=1),
        Takes::File,
        "Run a file of statements",
        |runner, words, output| {
            run_text(
                runner,
                &script::read(&expand_home(&words[0]))?,
                Some(&words[0]),
                output,
            )
        },
    )
    .or(&["\\i"]),
    command(
        ".open",
        ("FILE...", 1..=MANY),
        Takes::File,
        "Open other recordings",
        |runner, words, _| {
            runner.open(words.iter().map(|word| expand_home(word)).collect())?;
            if runner.is_interactive {
                greet(runner)
            } else {
                Ok(())
            }
        },
    ),
    command(
        ".format",
        ("[NAME]", 0..=1),
        Takes::Format,
        "table vertical csv tsv json jsonl markdown",
        set_format,
    )
    .or(&[".mode"]),
    command(
        "\\x",
        ("[on|off]", 0..=1),
        Takes::Switch,
        "Switch between table and vertical",
        |runner, words, _| {
            let is_on = switch(words, runner.format == Some(Format::Vertical))?;
            set_format(
                runner,
                &[if is_on { "vertical" } else { "table" }.into()],
                None,
            )
        },
    ),
    command(
        ".output",
        ("[FILE]", 0..=1),
        Takes::File,
        "Send results to a file, or back to the screen",
        |runner, words, _| {
            let path = words
                .first()
                .filter(|word| !["-", "stdout"].contains(&word.as_str()))
                .map(|word| expand_home(word));
            path.iter()
                .try_for_each(|path| Format::of_file(path, runner.format).map(drop))?;
            runner.redirection = path.map(|path| (path, false));
            Ok(())
        },
    ),
    command(
        ".export",
        ("FILE", 1..=1),
        Takes::File,
        "Write the last query's rows to a file",
        |runner, words, _| {
            let last = last_query(runner, "export")?;
            run_task(runner, &last, Some(&expand_home(&words[0])))
        },
    ),
    command(
        ".watch",
        ("[EVERY] [WINDOW]", 0..=2),
        Takes::Nothing,
        "Run the last query as the recording grows",
        |runner, words, output| {
            let last = last_query(runner, "watch")?;
            let [every, window] =
                [0, 1].map(|place| words.get(place).map(|word| interval(word)).transpose());
            follow::watch(runner, every?, window?, |runner| {
                run_task(runner, &last, output)
            })
        },
    )
    .or(&["\\watch"]),
    command(
        ".timer",
        ("[on|off]", 0..=1),
        Takes::Switch,
        "Show how long each statement takes",
        |runner, words, _| {
            runner.is_timed = switch(words, runner.is_timed)?;
            Ok(())
        },
    )
    .or(&["\\timing"]),
    command(
        SHELL,
        ("COMMAND", 1..=1),
        Takes::File,
        "Run a command of the system's shell",
        |_, words, _| run_in_shell(&words[0]),
    )
    .or(&["\\!", ".system"]),
    command(
        ".set",
        ("[key=value]...", 0..=MANY),
        Takes::Nothing,
        "Give $key a value, or list the values",
        set_parameters,
    ),
    command(
        ".unset",
        ("KEY...", 1..=MANY),
        Takes::Nothing,
        "Take a value away",
        |runner, words, _| {
            runner
                .engine
                .arguments
                .retain(|name, _| !words.iter().any(|word| word.eq_ignore_ascii_case(name)));
            Ok(())
        },
    ),
    command(
        ".edit",
        ("[NAME]", 0..=1),
        Takes::Query,
        "Edit the last or a saved query, and run it",
        edit,
    )
    .or(&["\\e"]),
    command(
        ".quit",
        ("", 0..=0),
        Takes::Nothing,
        "Leave; Ctrl-D does too",
        |runner, _, _| {
            runner.wants_to_quit = true;
            Ok(())
        },
    )
    .or(&["\\q", ".exit"]),
];

fn help_rows() -> Vec<[String; 2]> {
    let row = |command: &Command| {
        let alias = command
            .aliases
            .first()
            .map(|alias| format!(" ({alias})"))
            .unwrap_or_default();
        [
            format!("{} {}", command.name, command.arguments),
            format!("{}{alias}", command.help),
        ]
    };
    COMMANDS.iter().map(row).collect()
}

pub fn find(name: &str) -> Option<&'static Command> {
    let name = name.to_lowercase();
    COMMANDS
        .iter()
        .find(|command| command.name == name || command.aliases.contains(&&*name))
}

/// The command that SHOW TABLES or DESCRIBE stands for.
pub fn spelled_in_sql(statement: &Statement) -> Option<Statement> {
    let lower = statement.text.to_lowercase();
    let text = match lower.split_whitespace().collect::<Vec<_>>()[..] {
        ["show", "tables"] => ".tables".into(),
        ["describe" | "desc", name] if !name.starts_with(['(', '\'']) => format!(".schema {name}"),
        _ => return None,
    };
    Some(Statement {
        text,
        is_command: true,
        ..statement.clone()
    })
}

pub fn run_command(
    runner: &mut Runner,
    statement: &Statement,
    output: Option<&Path>,
) -> Result<()> {
    let mut run = || {
        if let Some((name, line)) = statement.text.split_once(char::is_whitespace)
            && find(name).is_some_and(|command| command.name == SHELL)
        {
            return run_in_shell(line);
        }
        let words = shlex::split(
            &statement
                .text
                .trim_end_matches(';')
                .replace('\\', "\\\\")
                .replace(" #", " \\#"),
        );
        let words = words.ok_or_else(|| Error::new("a quote is not closed"))?;
        let Some((name, words)) = words.split_first() else {
            return Ok(());
        };
        let Some(command) = find(name) else {
            fail!(
                "there is no command {name} (.help lists them){}",
                suggestion(name, COMMANDS.iter().map(|command| command.name))
            );
        };
        if !command.count.contains(&words.len()) {
            fail!("write {} {}", command.name, command.arguments);
        }
        (command.action)(runner, words, output)
    };
    run().map_err(|error| {
        let error = if error.kind() == ErrorKind::Usage {
            Error::new(error)
        } else {
            error
        };
        match &statement.file {
            Some(file) => error.about(format_args!("{file}:{}", statement.line)),
            None => error,
        }
    })
}

fn last_query(runner: &Runner, purpose: &str) -> Result<Task> {
    let missing = || Error::new(format!("there is no query to {purpose} yet; run one first"));
    runner.last.clone().ok_or_else(missing)
}

fn run_in_shell(line: &str) -> Result<()> {
    let status = process::Command::new("sh").arg("-c").arg(line).status()?;
    if !status.success() {
        fail!("the command failed ({status})");
    }
    Ok(())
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
        let unknown = |_| {
            Error::new(format!(
                "there is no format {name}; use {}",
                format_names().join(", ")
            ))
        };
        let other = OTHER_FORMAT_NAMES
            .iter()
            .find(|(other, _)| other.eq_ignore_ascii_case(name));
        let format = other.map_or_else(|| Format::from_str(name, true), |(_, format)| Ok(*format));
        runner.format = Some(format.map_err(unknown)?);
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
    runner.engine.arguments.extend(
        assignments
            .iter()
            .map(|word| parameters::assignment(word))
            .collect::<Result<Vec<_>>>()?,
    );
    Ok(())
}

fn edit(runner: &mut Runner, words: &[String], output: Option<&Path>) -> Result<()> {
    let text = match (words.first(), &runner.last) {
        (Some(name), _) => runner.engine.scope.library.get(name)?.text,
        (None, Some(Task::Saved(query, _))) => query.text.clone(),
        (None, Some(Task::Statement(statement))) => format!("{};\n", statement.text),
        (None, None) => String::new(),
    };
    let file = tempfile::Builder::new()
        .prefix("perf-sql-")
        .suffix(".sql")
        .tempfile()?;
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
