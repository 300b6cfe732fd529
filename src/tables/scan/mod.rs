//! Reading a table's rows from a recording. This knows no table by name.

pub mod builder;
pub mod divided;
pub mod grouping;
pub mod listed;
pub mod needs;
pub mod pipeline;
mod pool;
pub mod row_source;
pub mod scanned;
mod stage;
mod worker;
