//! Running statements and dot commands, for scripts and the shell alike.

pub mod banner;
pub mod batch;
pub mod commands;
pub mod follow;
pub mod huge_pages;
pub mod listings;
mod outline;
pub mod reference;
pub mod report;
pub mod runner;
pub mod scripts;
pub mod task;
