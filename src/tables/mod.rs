//! The tables, as DataFusion providers over the open recordings.

pub mod archive;
pub mod archiver;
pub mod catalog;
pub mod definitions;
pub mod scan;
pub mod schema;
