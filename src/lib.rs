//! SQL over Linux `perf.data` recordings.
//!
//! [`Catalog`] opens recordings and registers their tables in any DataFusion context. [`Session`] adds
//! perf-sql's functions, planner rules and saved queries. `examples/embed.rs` shows both.

pub mod cli;
pub mod error;
pub mod format;
mod names;
pub mod output;
pub mod progress;
pub mod recording;
mod scratch;
pub mod sql;
pub mod symbols;
pub mod tables;

pub use datafusion;
pub use error::{Error, Result};
pub use recording::Environment;
pub use sql::{Session, Settings};
pub use tables::Catalog;
