//! Rewrites and refusals that need to know no relation.

pub mod casts;
pub mod habits;
pub mod lambdas;
pub mod refusals;
pub mod syntax;
pub mod windows;
