//! `perf-sql -- COMMAND`: recording a command with perf.

pub mod perf;
pub mod recipe;
