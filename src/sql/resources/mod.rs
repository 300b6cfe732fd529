//! Threads, memory and temporary space.

pub mod limits;
pub mod memory;
pub mod pool;
pub mod spill;
