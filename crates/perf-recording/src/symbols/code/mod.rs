//! Machine code: where its instructions start, where they lead, and how they are spelled.

mod aarch64;
pub mod disassembly;
pub mod instruction;
pub mod jumps;
mod risc_text;
mod riscv;
pub(crate) mod x86;
