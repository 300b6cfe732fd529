//! Messages, the pager and signals.

pub mod console;
pub mod frame;
pub mod pager;
pub mod signals;
