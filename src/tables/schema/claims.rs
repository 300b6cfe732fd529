//! Lets the partitions of a scan take chunks as they get to them, so that none is left working alone.

use std::sync::{
    Arc, Mutex, PoisonError,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use foldhash::HashMap;

/// By a recording's slot and a run of the scan, the next piece of work. A plan may run a scan more than once.
#[derive(Debug, Default)]
pub struct Claims(Mutex<Runs>);

#[derive(Debug, Default)]
struct Runs {
    next: HashMap<(u64, usize), Arc<AtomicUsize>>,
    /// By slot and partition, how often it has begun.
    begun: HashMap<(u64, usize), usize>,
}

impl Claims {
    /// The rising numbers of the pieces that fall to this partition.
    pub fn pieces(&self, slot: u64, partition: usize) -> impl Iterator<Item = usize> + use<> {
        let mut runs = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let run = *runs
            .begun
            .entry((slot, partition))
            .and_modify(|run| *run += 1)
            .or_default();
        let next = Arc::clone(runs.next.entry((slot, run)).or_default());
        std::iter::repeat_with(move || next.fetch_add(1, Relaxed))
    }
}
