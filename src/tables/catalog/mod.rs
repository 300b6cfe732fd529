//! The open recordings, and the tables over them.

pub mod inputs;
pub mod member;
pub mod open_tables;
pub mod provider;
pub mod shared_rows;
