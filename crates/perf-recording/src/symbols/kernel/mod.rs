//! The symbols of the kernel and its modules.

pub mod kallsyms;
pub mod lists;
