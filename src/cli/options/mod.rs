//! What the command line and the environment ask for.

pub mod args;
#[cfg(feature = "cluster")]
pub mod cluster;
pub mod folders;
