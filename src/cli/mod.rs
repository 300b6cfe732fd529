//! The `perf-sql` command: arguments, batch runs and the shell.

mod hosted;
pub mod options;
pub mod program;
mod record;
pub mod run;
pub mod shell;
pub mod terminal;
