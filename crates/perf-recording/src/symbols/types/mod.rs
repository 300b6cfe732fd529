//! The type and the member that an instruction's memory operand touches.
//!
//! Each machine's instructions become `steps`. `flow` runs those over a function with `values` in place of numbers,
//! and learns from DWARF's `variables` on the way. That gives each operand a few targets, such as "24 bytes into a
//! `struct order`", which `members` turns into names.

mod aarch64;
pub mod data_types;
mod flow;
mod interpreter;
pub mod layout;
mod members;
mod program;
mod state;
mod steps;
mod values;
mod variables;
mod x86;
