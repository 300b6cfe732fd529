//! From an address in a file to a name, a source line, an instruction, a data type or a calling frame.

pub mod binaries;
pub mod code;
pub mod dwarf;
pub mod elf;
pub mod files;
pub mod jit;
pub mod kernel;
pub mod names;
pub mod search;
pub mod types;
pub mod unwind;
