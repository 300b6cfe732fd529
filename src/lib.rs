//! SQL over Linux `perf.data` recordings.
//!
//! A [`Catalog`] opens recordings, and registers their tables in any DataFusion context. A [`Session`] adds perf-sql's
//! dialect, functions and saved queries, and gives results as [`Rows`] of Arrow batches. `examples/embed.rs` shows both.
//!
//! | feature | adds |
//! | --- | --- |
//! | `cli`, on by default | the command `perf-sql`, and its flags, exports and previews for a program that stands in for it |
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
mod slots;
mod sql;
mod subject;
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
        engine::{
            prepared::Prepared,
            rows::{Canceller, Rows},
        },
        plan::tuning::grouping::GroupInScan,
        saved::values::Value,
    },
    units::UNIT_KEY,
};

#[cfg(feature = "cli")]
pub use self::output::{portable::Portable, preview};

/// Runs the command `perf-sql` on a command line, which starts with its name, and ends the process.
#[cfg(feature = "cli")]
pub fn run_command(line: impl IntoIterator<Item = std::ffi::OsString>) -> ! {
    cli::program::main(line)
}
