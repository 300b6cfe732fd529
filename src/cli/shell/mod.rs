//! The interactive shell.

mod completion;
mod highlight;
mod values;

use std::{
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
};

use etcetera::BaseStrategy;
use rustyline::{
    Behavior, CompletionType, Config, Editor, error::ReadlineError, history::FileHistory,
};

use self::completion::Assistant;
use crate::{
    cli::{
        options::folders::user_folder,
        run::{banner::greet, commands, runner::Runner, scripts, task::Task},
        terminal::{console, signals},
    },
    error::{Error, ErrorKind, Result},
    sql::text::script,
};

const PROMPT: &str = "perf-sql> ";
const CONTINUATION: &str = "     ...> ";

fn history_file() -> Option<PathBuf> {
    let folder = user_folder(|xdg| xdg.state_dir())?;
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&folder)
        .ok()?;
    Some(folder.join("history"))
}

fn editor() -> rustyline::Result<Editor<Assistant, FileHistory>> {
    let config = Config::builder()
        .max_history_size(10_000)?
        .completion_type(CompletionType::List)
        .behavior(Behavior::PreferTerm);
    Editor::with_config(config.build())
}

pub fn run(runner: &mut Runner) -> Result<()> {
    let (mut editor, history) = (editor().map_err(Error::new)?, history_file());
    history
        .iter()
        .for_each(|path| _ = editor.load_history(path));
    runner.is_interactive = true;
    signals::cancel_on_interrupt(true);
    report(runner, greet);

    let (mut pending, mut has_explained_names) = (String::new(), false);
    while !runner.wants_to_quit {
        runner.progress().restart();
        editor.set_helper(Some(Assistant::new(runner, &pending)));
        let line = match editor.readline(if pending.is_empty() {
            PROMPT
        } else {
            CONTINUATION
        }) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => {
                pending.clear();
                continue;
            }
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(Error::new(error)),
        };
        let bare = line.trim().trim_end_matches(';').to_lowercase();
        // Leaving works in the middle of a statement too.
        if commands::find(&bare).is_some_and(|command| command.name == ".quit") {
            break;
        }
        // People type these without the dot, and would be left at a continuation prompt.
        let is_bare_command = pending.is_empty() && ["help", "quit", "exit"].contains(&&*bare);
        pending += &if is_bare_command {
            format!(".{bare}")
        } else {
            line
        };
        let (statements, is_open) = script::split(&pending, None);
        if is_open {
            pending.push('\n');
            continue;
        }
        if editor
            .add_history_entry(std::mem::take(&mut pending).trim())
            .is_ok_and(|is_new| is_new)
        {
            history
                .iter()
                .for_each(|path| _ = editor.append_history(path));
        }
        let tasks: Vec<_> = statements.into_iter().map(Task::Statement).collect();
        report(runner, |runner| scripts::run_tasks(runner, &tasks, None));
        if !has_explained_names && runner.engine.settings.environment.symbols.has_missed_any() {
            console::note("some code has no symbols; .run health says why, and what to do");
            has_explained_names = true;
        }
    }
    Ok(())
}

/// The shell carries on after any failure, even a fault of its own.
fn report(runner: &mut Runner, work: impl FnOnce(&mut Runner) -> Result<()>) {
    match catch_unwind(AssertUnwindSafe(|| work(runner))) {
        Ok(Ok(())) => {}
        Ok(Err(error)) if error.kind() == ErrorKind::OutputClosed => {}
        Ok(Err(error)) if error.kind() == ErrorKind::Cancelled => console::say("\ncancelled"),
        Ok(Err(error)) => console::error(&error),
        Err(_) => console::error(&Error::new(
            "the statement met an internal fault; please report it",
        )),
    }
}
