//! What takes several records to see: slices on a CPU, system calls, counters, losses, and the code that was sampled.

pub mod counters;
pub mod gaps;
pub mod last_waits;
pub mod listing;
pub mod loss;
pub mod sampled;
pub mod sched;
pub mod syscalls;
