//! What changes over a recording: tasks, address spaces and losses, each as a history that can be asked about any moment.

pub mod dso;
pub mod generated;
pub mod history;
pub mod identity;
pub mod losses;
pub mod maps;
pub mod moved_code;
pub mod origins;
pub mod tasks;
