//! The SQL that users type, from its text to its rows.

#[cfg(feature = "cluster")]
pub mod cluster;
pub mod dialect;
pub mod engine;
pub mod files;
pub mod functions;
pub mod plan;
pub mod resources;
pub mod saved;
pub mod text;
