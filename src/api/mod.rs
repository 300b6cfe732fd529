//! What the crate exports, apart from errors and rows.

pub mod catalog;
pub mod session;
