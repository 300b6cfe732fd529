//! Tests of the real binary. They are one program, since each would link DataFusion again.

mod archive;
#[cfg(feature = "cluster")]
mod cluster;
mod damage;
mod debuginfod;
mod docs;
mod dumps;
mod export;
mod files;
mod formats;
mod generated;
mod guards;
mod hardware;
mod history;
mod kernel;
mod keys;
mod library;
mod limits;
mod many;
mod memory;
mod names;
mod oracle;
mod properties;
mod regressions;
mod safety;
mod saved;
mod shared;
mod shell;
mod sql;
mod stacks;
mod structure;
mod support;
mod symbols;
mod tracepoints;
mod views;
