//! What takes several records to see: slices on a CPU, system calls, locks, allocations, interrupts, exits of guests,
//! counters, losses, and the code that was sampled.

pub mod allocations;
pub mod counters;
pub mod gaps;
pub mod hits;
pub mod kernel_work;
pub mod last_waits;
pub mod listing;
pub mod lock_names;
pub mod lock_waits;
pub mod loss;
pub mod parallelism;
pub mod sampled;
pub mod sched;
mod sched_events;
pub mod states;
pub mod syscalls;
pub mod vm_exits;
