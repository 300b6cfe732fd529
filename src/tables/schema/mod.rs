//! What a table is: its columns, their keys, and what a query may ask of it.

pub mod claims;
pub mod column;
pub mod job;
pub mod key;
mod nulls;
pub mod table;
pub(crate) mod texts;
pub mod tracepoint;
