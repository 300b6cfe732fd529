//! What the names in a statement stand for.

pub mod aliases;
pub mod arguments;
pub mod columns;
pub mod joins;
pub mod macros;
pub mod scope;
pub mod sources;
mod substitution;
pub mod units;
pub mod using;
