//! Reads Linux `perf.data` recordings: records, tasks, symbols and stacks. It knows nothing of Arrow or SQL.
//!
//! This is the core of [perf-sql](https://crates.io/crates/perf-sql), and changes with it. Use that crate for a stable API.
//!
//! Each module uses only those before it: [`format`](mod@format), [`symbols`], [`open`], [`state`], [`recording`],
//! [`live`], [`resolve`] and [`analysis`]. A [`Recording`](recording::Recording) is immutable once it is open, and gives
//! [`Row`](recording::row::Row)s, which are small handles on records. A [`Resolver`](resolve::resolver::Resolver) tells one
//! thread what a row's numbers stand for.

pub mod analysis;
pub mod error;
#[doc(hidden)]
pub mod exercise;
pub mod format;
pub mod live;
pub mod locks;
pub mod mapping;
pub mod open;
pub mod progress;
pub mod recording;
pub mod resolve;
pub mod state;
pub mod symbols;
