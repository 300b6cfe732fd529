//! CSV and Parquet files as tables.

pub mod delimited;
pub mod open;
