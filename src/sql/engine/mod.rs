//! Planning and running statements.

pub mod explain;
mod materialized;
pub mod planning;
pub mod prepared;
pub mod rows;
pub mod statements;
pub mod views;
