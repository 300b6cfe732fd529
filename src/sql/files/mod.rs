//! CSV and Parquet files as tables.

pub mod delimited;
pub mod frames;
pub mod open;
