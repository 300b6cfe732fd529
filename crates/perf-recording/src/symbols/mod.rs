//! From an address in a file to a name, a source line or a calling frame.

pub mod binaries;
pub mod dwarf;
pub mod elf;
pub mod files;
pub mod jit;
pub mod kernel;
pub mod names;
pub mod search;
pub mod unwind;
