//! Rules on the logical plan.

pub mod arithmetic;
pub mod expressions;
pub mod guards;
pub mod joins;
mod mixed_types;
pub mod planner;
pub mod rules;
pub mod tuning;
mod value_names;
