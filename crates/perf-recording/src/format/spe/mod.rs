//! Arm's Statistical Profiling Extension, whose trace has one record for each sampled operation.

pub mod cores;
pub mod operation;
pub mod packets;
mod sources;
