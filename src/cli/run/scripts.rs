//! Running a script, whose steps are statements, saved queries and dot commands.

use std::path::Path;

use super::{
    commands::{run_command, spelled_in_sql},
    runner::Runner,
    task::Task,
};
use crate::{
    error::{Result, fail},
    sql::text::script,
};

const MAX_NESTING: usize = 16;

/// Runs the tasks, with the last result going to `output`.
pub fn run_tasks(runner: &mut Runner, tasks: &[Task], output: Option<&Path>) -> Result<()> {
    let last = tasks.iter().rposition(Task::may_give_rows);
    let output = |index| output.filter(|path| Some(index) == last && *path != Path::new("-"));
    tasks
        .iter()
        .enumerate()
        .try_for_each(|(index, task)| run_task(runner, task, output(index)))
}

pub fn run_task(runner: &mut Runner, task: &Task, output: Option<&Path>) -> Result<()> {
    match task {
        _ if runner.wants_to_quit => Ok(()),
        Task::Statement(statement) if let Some(command) = spelled_in_sql(statement) => {
            run_command(runner, &command, output)
        }
        Task::Statement(statement) if statement.is_command => {
            run_command(runner, statement, output)
        }
        _ => runner.run_timed(task, output),
    }
}

pub fn run_text(
    runner: &mut Runner,
    text: &str,
    file: Option<&str>,
    output: Option<&Path>,
) -> Result<()> {
    if runner.nesting >= MAX_NESTING {
        fail!("files read one another more than {MAX_NESTING} deep; does one read itself?");
    }
    runner.nesting += 1;
    let outcome = run_tasks(
        runner,
        &script::split(text, file)
            .0
            .into_iter()
            .map(Task::Statement)
            .collect::<Vec<_>>(),
        output,
    );
    runner.nesting -= 1;
    outcome
}
