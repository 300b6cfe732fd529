//! Symbol tables, and readable names.

pub mod demangle;
pub mod folded;
pub mod table;
