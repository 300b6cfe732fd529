//! ELF files and their symbols.

pub mod file;
pub mod got;
pub mod packed;
pub mod plt;
pub mod sectionless;
pub mod symbols;
