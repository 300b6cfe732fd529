//! Lets the partitions of a scan take chunks as they get to them, so that none is left working alone.

use std::{
    any::Any,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use foldhash::HashMap;
use perf_recording::locks::locked;

#[derive(Debug, Default)]
pub struct Claims(Mutex<Runs>);

/// A plan may run a scan more than once.
#[derive(Debug, Default)]
struct Runs {
    /// By a recording's slot and the number of the run.
    all: HashMap<(u64, usize), Arc<Run>>,
    /// By slot and partition, how often it has begun.
    begun: HashMap<(u64, usize), usize>,
}

/// What the partitions have in common while they read one recording.
#[derive(Debug, Default)]
pub struct Run {
    next_piece: AtomicUsize,
    shared: Mutex<Option<Weak<dyn Any + Send + Sync>>>,
}

impl Claims {
    pub fn begin(&self, slot: u64, partition: usize) -> Arc<Run> {
        let mut runs = locked(&self.0);
        let run = *runs
            .begun
            .entry((slot, partition))
            .and_modify(|run| *run += 1)
            .or_default();
        Arc::clone(runs.all.entry((slot, run)).or_default())
    }
}

impl Run {
    /// The rising numbers of the pieces that fall to the caller.
    pub fn pieces(&self) -> impl Iterator<Item = usize> {
        std::iter::repeat_with(|| self.next_piece.fetch_add(1, Relaxed))
    }

    /// The value that other partitions hold at this moment, or else a new one.
    pub fn share<T: Any + Send + Sync>(&self, new: impl FnOnce() -> T) -> Arc<T> {
        let mut shared = locked(&self.shared);
        let held = shared
            .as_ref()
            .and_then(|value| value.upgrade()?.downcast().ok());
        let value = held.unwrap_or_else(|| Arc::new(new()));
        *shared = Some(Arc::downgrade(&value) as _);
        value
    }
}
