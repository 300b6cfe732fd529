//! Saved queries and their parameters.

pub mod event_names;
pub mod filters;
pub mod library;
pub mod literals;
pub mod parameters;
pub mod unread;
pub mod values;
