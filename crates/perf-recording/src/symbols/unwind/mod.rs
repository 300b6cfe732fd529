//! One step up a recorded stack.

pub mod cursor;
pub mod exidx;
pub mod instructions;
pub mod machines;
