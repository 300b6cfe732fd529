//! Writing archives.

pub mod access;
pub mod parquet;
pub mod write;
