//! Rules that tell each scan the order or the grain that the plan above it wants, and that avoid slow plans.

mod balance;
pub mod distinct_matches;
mod equal_scans;
pub mod file_order;
pub mod grouping;
pub mod join_keys;
pub mod local;
pub mod needless_sorts;
pub mod ordering;
mod per_stack;
pub mod scans;
pub mod stand_ins;
pub mod weights;
