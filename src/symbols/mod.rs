//! From an address in a file to a name, a source line or a calling frame.

mod binary;
mod blob;
mod cfi;
mod debuginfod;
mod demangle;
mod dwarf;
mod elf;
pub mod jit;
pub mod kallsyms;
mod kernel;
pub mod layers;
mod plt;
mod search;
mod table;
mod units;
pub mod unwind;
mod variables;

pub use binary::{Binary, Detail, Origin, Placement, SymbolStore};
pub use debuginfod::Debuginfod;
pub use demangle::demangle;
pub use dwarf::SourceFrame;
pub use kernel::{KernelIdentity, ThisMachine};
pub use search::{Provenance, SymbolOptions};
pub use table::Symbol;

/// Stands for a `;` inside a name in a folded stack, where that would end the frame.
pub const FRAME_SEMICOLON: &str = "\u{ff1b}";
