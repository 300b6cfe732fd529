//! DWARF: source lines, inlined functions, variables, types and call frame information.

pub mod cfi;
pub mod debug_info;
pub(crate) mod definitions;
pub(crate) mod entries;
pub(crate) mod locals;
pub mod sections;
mod split;
pub(crate) mod types;
pub mod units;
