//! Finding the very file that was mapped, and its debug files.

pub mod debuginfod;
pub mod finder;
pub mod provenance;
pub mod sources;
