//! A recording that is still being written.
//!
//! A thread reads it as it comes, copies its whole records to temporary files, and walks each once. At any moment, what has
//! come so far makes an ordinary, immutable [`Recording`](crate::recording::Recording), which shares those files.

pub mod follower;
mod growing_file;
mod intake;
mod spool;

pub use self::growing_file::is_growing;
