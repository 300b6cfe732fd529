//! Bytes to borrowed records. Every read is checked, and nothing here opens a file.

pub mod abi;
pub mod attr;
pub mod branch;
pub mod bytes;
pub mod compression;
pub mod data_source;
pub mod events;
pub mod features;
pub mod hardware;
pub mod header;
pub mod ibs;
pub mod print_format;
pub mod record;
pub mod sample;
pub mod schedstat;
pub mod stat;
pub mod tracing;
pub mod uapi;
pub(crate) mod usual;
