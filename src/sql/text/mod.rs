//! Scripts, and errors that point into them.

pub mod diagnose;
pub mod script;
mod wording;
