//! What long work shares with whoever watches it: how far it is, and whether to stop.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::error::{Error, ErrorKind, Result};

#[derive(Debug, Default)]
pub struct Progress {
    expected_bytes: AtomicU64,
    done_bytes: AtomicU64,
    cancelled: AtomicBool,
}

impl Progress {
    pub fn expect(&self, bytes: u64) {
        self.expected_bytes.fetch_add(bytes, Relaxed);
    }

    /// Counts finished work, and fails once the work is cancelled.
    pub fn advance(&self, bytes: u64) -> Result<()> {
        self.done_bytes.fetch_add(bytes, Relaxed);
        self.check()
    }

    pub fn check(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) {
            Err(Error::of_kind(ErrorKind::Cancelled, "cancelled"))
        } else {
            Ok(())
        }
    }

    /// Bytes done and bytes expected.
    pub fn position(&self) -> (u64, u64) {
        (
            self.done_bytes.load(Relaxed),
            self.expected_bytes.load(Relaxed),
        )
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// Begins a new piece of work, clearing any cancellation.
    pub fn restart(&self) {
        self.expected_bytes.store(0, Relaxed);
        self.done_bytes.store(0, Relaxed);
        self.cancelled.store(false, Relaxed);
    }
}
