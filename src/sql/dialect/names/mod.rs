//! What the names in a statement stand for.

pub mod arguments;
pub mod columns;
pub mod scope;
pub mod sources;
pub mod using;
