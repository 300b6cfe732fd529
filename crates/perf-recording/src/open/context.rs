//! What opening needs besides a path.

use std::sync::Arc;

use crate::{progress::Progress, symbols::binaries::store::SymbolStore};

/// What recordings that are open together have in common.
#[derive(Clone)]
pub struct OpenContext {
    pub symbols: Arc<SymbolStore>,
    /// The progress of opening. Each query has its own.
    pub progress: Arc<Progress>,
    /// The unit of parallel work. Results never depend on it.
    pub chunk_bytes: usize,
    /// Keep only so many nanoseconds up to the last sample.
    pub window: Option<u64>,
    /// How many bytes of inflated records the process may hold in memory. Those of a larger recording go to a temporary file.
    pub inflated_memory: usize,
}

impl Default for OpenContext {
    fn default() -> Self {
        Self {
            symbols: Arc::default(),
            progress: Arc::default(),
            chunk_bytes: 1 << 20,
            window: None,
            inflated_memory: 0,
        }
    }
}
