//! What takes several records to see: slices on a CPU, system calls, counters and losses.

pub mod counters;
pub mod gaps;
pub mod last_waits;
pub mod loss;
pub mod sched;
pub mod syscalls;
