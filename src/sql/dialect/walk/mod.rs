//! The one walk over a statement, and the relations that it puts in place.

pub mod passes;
pub mod relations;
