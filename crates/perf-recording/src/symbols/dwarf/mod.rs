//! DWARF: source lines, inlined functions, variables and call frame information.

pub mod cfi;
pub mod debug_info;
pub mod units;
pub mod variables;
