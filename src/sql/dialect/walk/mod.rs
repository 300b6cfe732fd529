//! The one walk over a statement, and the relations that it puts in place.

pub mod passes;
mod pivot;
mod readers;
pub mod relations;
mod summary;
