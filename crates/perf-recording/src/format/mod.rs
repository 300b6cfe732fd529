//! Bytes to borrowed records. Every read is checked, and nothing here opens a file.

pub mod abi;
pub mod attr;
pub mod aux;
pub mod branch;
pub mod bytes;
pub mod compression;
pub mod data_source;
pub mod events;
pub mod features;
pub mod hardware;
pub mod header;
pub mod ibs;
mod layout;
pub mod print_format;
pub mod record;
pub mod sample;
pub mod schedstat;
pub mod spe;
pub mod stat;
pub mod traced;
pub mod tracing;
pub mod uapi;
pub(crate) mod usual;
