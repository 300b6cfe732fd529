//! Reading archives.

pub mod layout;
pub mod manifest;
pub mod read;
