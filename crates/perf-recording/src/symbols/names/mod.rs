//! Symbol tables, and readable names.

mod buckets;
pub mod demangle;
pub mod folded;
pub mod table;
