//! Rules that keep DataFusion from giving wrong rows. Each works on the logical plan, where spelling no longer matters.
//!
//! `tests/integration/guards.rs` runs each fault on stock DataFusion too, and fails once a rule is no longer needed.

pub mod coercion;
pub mod definitions;
pub mod false_equalities;
pub mod false_keys;
pub mod filters;
pub mod in_lists;
pub mod lambdas;
pub mod nullable_scalars;
pub mod relations;
pub mod similar_to;
pub mod subqueries;
pub mod whole_sums;
