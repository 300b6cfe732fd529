//! The tables, as DataFusion providers over the open recordings.

pub mod archive;
mod catalog;
mod column;
mod definitions;
mod failure;
mod grouping;
mod inputs;
mod job;
mod key;
mod listed;
mod member;
mod pipeline;
mod provider;
mod scanned;
mod table;

pub use catalog::Catalog;
pub use column::{ColumnInfo, type_name};
pub use job::{Job, Mode};
pub use member::{Member, Source};
pub use provider::{Provider, ROW_COUNT, Scan};
pub use table::Table;
