//! Running statements and dot commands, for scripts and the shell alike.

pub mod banner;
pub mod batch;
pub mod commands;
pub mod huge_pages;
pub mod listings;
pub mod reference;
pub mod runner;
