//! The joins that DataFusion lacks, or would do by trying every pair of rows.

pub mod asof;
mod open_ranges;
mod ordinals;
pub mod ranges;
pub mod relations;
mod sweep;
pub mod sweep_exec;
pub mod sweep_node;
mod unnest;
