//! Code that runtimes generate.

pub mod code;
pub mod jitdump;
pub mod layers;
