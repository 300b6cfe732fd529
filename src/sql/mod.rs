//! The SQL that users type: statements, parameters, saved queries, functions and planner rules.

mod arguments;
mod arithmetic;
mod casts;
#[cfg(feature = "cluster")]
pub mod cluster;
mod columns;
mod delimited;
mod diagnose;
mod event_names;
mod explain;
mod files;
pub mod functions;
mod guards;
mod memory;
pub mod parameters;
mod planner;
mod planning;
mod pool;
mod refusals;
mod relations;
pub mod saved;
pub mod script;
mod session;
mod sources;
mod spill;
mod syntax;
mod tokens;
mod using;
mod views;
mod windows;

pub use session::{Outcome, Rows, Session, Settings};

use std::sync::Arc;

use datafusion::{execution::SessionStateBuilder, prelude::SessionConfig};

/// DataFusion with our defaults and planner rules.
fn engine(threads: usize) -> SessionStateBuilder {
    let mut config = SessionConfig::new().with_target_partitions(threads).with_information_schema(true);
    let options = config.options_mut();
    options.sql_parser.default_null_ordering = "nulls_last".into();
    options.sql_parser.collect_spans = true;
    options.sql_parser.enable_subquery_sort_elimination = false;
    // Scans choose their own partitions, and dealing out an ordered one would shuffle its rows.
    options.optimizer.enable_round_robin_repartition = false;
    // Sharing one hash table is cheaper than dealing out the wide side of a join.
    options.optimizer.hash_join_single_partition_threshold_rows = 1 << 23;
    options.optimizer.hash_join_single_partition_threshold = 1 << 28;
    // It fails plans whose two stages merely disagree on whether a column can be NULL.
    options.execution.skip_physical_aggregate_schema_check = true;
    let mut builder = SessionStateBuilder::new().with_config(config).with_default_features();
    builder.expr_planners().get_or_insert_default().insert(0, Arc::new(arithmetic::UnsignedArithmetic));
    guards::install(builder).with_query_planner(Arc::new(planner::Planner))
}
