//! The tables, each with its columns and their docs.

mod allocations;
mod branches;
mod code;
mod common;
mod comms;
mod counters;
mod cpus;
mod dsos;
mod events;
mod frames;
mod hardware;
mod ibs;
mod instructions;
mod kernel_work;
mod last_waits;
mod lock_waits;
mod lost;
mod mem_samples;
mod mmaps;
mod namespaces;
mod recordings;
mod records;
mod samples;
mod sched_slices;
mod sched_stats;
mod source_lines;
mod spans;
mod spe;
mod switches;
mod syscall_spans;
mod thread_states;
mod threads;
mod trace_records;
mod tracepoints;
mod traces;
mod type_members;
mod vm_exits;

use crate::tables::schema::{table::Table, tracepoint::Tracepoint};

pub fn all(traced: impl Iterator<Item = Tracepoint>) -> impl Iterator<Item = Table> {
    fixed().into_iter().chain(tracepoints::tables(traced))
}

/// The tables that exist for every recording.
fn fixed() -> Vec<Table> {
    vec![
        samples::table(),
        mem_samples::table(),
        frames::table(),
        branches::table(),
        instructions::table(),
        source_lines::table(),
        type_members::table(),
        ibs::op_table(),
        ibs::fetch_table(),
        spe::table(),
        traces::table(),
        threads::table(),
        comms::table(),
        namespaces::table(),
        mmaps::table(),
        mmaps::final_table(),
        records::table(),
        trace_records::table(),
        events::table(),
        counters::table(),
        lost::table(),
        switches::table(),
        sched_slices::table(),
        thread_states::table(),
        last_waits::table(),
        sched_stats::table(),
        syscall_spans::table(),
        lock_waits::table(),
        allocations::table(),
        kernel_work::table(),
        vm_exits::exits(),
        vm_exits::accesses(),
        cpus::table(),
        hardware::caches(),
        hardware::capabilities(),
        dsos::table(),
        recordings::table(),
    ]
}
