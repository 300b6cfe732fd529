//! From an address in a file to a name, a source line or a calling frame.

mod binary;
mod blob;
mod cfi;
mod debuginfod;
mod demangle;
mod dwarf;
mod elf;
mod elf_symbols;
mod go;
pub mod jit;
pub mod jitdump;
pub mod kallsyms;
mod kernel;
pub mod layers;
mod load;
mod packed;
mod plt;
mod provenance;
mod search;
mod sectionless;
mod site;
mod store;
mod table;
mod units;
pub mod unwind;
mod variables;

pub use binary::{Binary, Detail, Placement};
pub use blob::Blob;
pub use debuginfod::Debuginfod;
pub use demangle::demangle;
pub use dwarf::SourceFrame;
pub use elf::Elf;
pub use kernel::{KernelIdentity, ModuleIdentity, ThisMachine};
pub use provenance::{CACHING_TIME, Doubt, FileState, Provenance};
pub use search::{SymbolOptions, same_build};
pub use site::{CLOCK_SLACK, RunningProcess, Site, boot_time};
pub use store::{Origin, SymbolStore};
pub use table::Symbol;

/// Stands for a `;` inside a name in a folded stack, where that would end the frame.
pub const FRAME_SEMICOLON: &str = "\u{ff1b}";
