//! SQL over Linux `perf.data` recordings.
//!
//! A [`Catalog`] opens recordings, and registers their tables in any DataFusion context. A [`Session`] adds perf-sql's
//! dialect, functions and saved queries, and gives results as [`Rows`] of Arrow batches. `examples/embed.rs` shows both.
//!
//! | feature | adds |
//! | --- | --- |
//! | `cli`, on by default | the command `perf-sql` and its dependencies |
//! | `cluster` | the command's `--serve` and `--workers` |

#![deny(missing_docs)]
// Archiving and the listings' details are reached only through the command.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

mod api;
#[cfg(feature = "cli")]
mod cli;
mod error;
mod names;
#[cfg(feature = "cli")]
mod output;
mod scratch;
mod sql;
mod tables;
mod units;

/// The DataFusion that this crate is built on, and through it Arrow.
pub use datafusion;

pub use self::{
    api::{
        catalog::{Catalog, Environment},
        session::{Session, Settings},
    },
    error::{Error, ErrorKind, Result},
    sql::{
        engine::rows::{Canceller, Rows},
        plan::tuning::grouping::GroupInScan,
    },
    units::UNIT_KEY,
};

/// Runs the command `perf-sql` on this process's arguments, and ends the process.
#[cfg(feature = "cli")]
pub fn run_command() -> ! {
    cli::program::main()
}
