//! From text to a syntax tree that DataFusion plans as we mean it.

pub mod expressions;
pub mod names;
pub mod parse;
pub mod walk;
