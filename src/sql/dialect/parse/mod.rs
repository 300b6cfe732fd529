//! From text to a syntax tree.

pub mod tokens;
