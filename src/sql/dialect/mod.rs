//! From text to a syntax tree that DataFusion plans as we mean it.

pub mod arguments;
pub mod casts;
pub mod columns;
pub mod passes;
pub mod refusals;
pub mod relations;
pub mod scope;
pub mod sources;
pub mod syntax;
pub mod tokens;
pub mod using;
pub mod windows;
