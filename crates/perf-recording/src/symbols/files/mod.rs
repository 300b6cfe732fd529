//! Opening the files that a recording names, which may be anything.

pub mod blob;
pub mod site;
