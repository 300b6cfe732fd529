//! How much of the machine queries may use.

use datafusion::prelude::SessionContext;

use super::memory;
use crate::{error::Result, sql::plan::rules};

#[derive(Clone, Copy, Default)]
pub struct Limits {
    /// All cores by default.
    pub threads: Option<usize>,
    /// Bytes. By default half of what the machine or the cgroup has.
    pub memory_limit: Option<usize>,
}

impl Limits {
    pub fn threads(&self) -> usize {
        self.threads
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }

    fn memory(&self) -> usize {
        self.memory_limit.unwrap_or_else(memory::default_limit)
    }

    /// What the records of compressed recordings may take, beside the limit for queries.
    pub(crate) fn inflated_memory(&self) -> usize {
        self.memory() / 4
    }

    /// A context with our defaults, within the memory limit.
    pub(crate) fn context(&self) -> Result<SessionContext> {
        let limit = self.memory();
        // Each partition of a sort needs some memory to itself, so a small limit allows few of them.
        let mut builder = rules::engine(self.threads().min(limit >> 24).max(1))
            .with_runtime_env(memory::runtime(limit)?);
        if let Some(config) = builder.config() {
            let is_tight = limit / config.target_partitions() < 256 << 20;
            *config = config
                .clone()
                .with_sort_spill_reservation_bytes(1 << 20)
                .with_batch_size(if is_tight { 2048 } else { 8192 });
        }
        Ok(SessionContext::new_with_state(builder.build()))
    }
}
