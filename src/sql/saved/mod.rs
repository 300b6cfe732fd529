//! Saved queries and their parameters.

pub mod event_names;
pub mod library;
pub mod parameters;
