//! Writing archives.

pub mod access;
mod column_chunk;
mod packing;
mod page_values;
pub mod parquet;
mod table_writer;
pub mod write;
