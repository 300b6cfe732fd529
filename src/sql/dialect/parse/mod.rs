//! From text to a syntax tree.

mod filters;
pub mod forms;
pub mod grammar;
pub mod nodes;
pub mod templates;
pub mod tokens;
pub mod visit;
