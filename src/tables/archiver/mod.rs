//! Writing archives.

pub mod access;
pub mod write;
