//! The rows of a grouped scan, kept for the equal scans of the same statement.

use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::RecordBatch;

use crate::{error::Result, tables::schema::table::Emit};

/// For each partition. The memory limit does not count them, and with more rows the scan is not what takes the time.
const MAX_BYTES: usize = 16 << 20;

#[derive(Debug, Default)]
enum Kept {
    #[default]
    Nothing,
    All(Arc<[RecordBatch]>),
    TooMany,
}

#[derive(Debug)]
pub struct SharedRows(Vec<Mutex<Kept>>);

impl SharedRows {
    pub fn new(partitions: usize) -> Self {
        Self((0..partitions).map(|_| Mutex::default()).collect())
    }

    /// Sends what `scan` gives. Only the first caller runs it, while the others wait.
    pub fn read(
        &self,
        partition: usize,
        scan: impl FnOnce(Emit) -> Result<()>,
        send: Emit,
    ) -> Result<()> {
        let kept = self.0[partition]
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let mut lock = match &*kept {
            Kept::Nothing => Some(kept),
            Kept::TooMany => {
                drop(kept);
                return scan(send);
            }
            Kept::All(batches) => {
                let batches = Arc::clone(batches);
                drop(kept);
                return batches.iter().cloned().try_for_each(send);
            }
        };
        // Sending rows can wait for a reader who waits for another of these scans, so none is sent under the lock.
        let (mut batches, mut bytes) = (Vec::new(), 0);
        scan(&mut |batch| {
            if batch.num_rows() == 0 {
                return send(batch);
            }
            bytes += batch.get_array_memory_size();
            batches.push(batch);
            if bytes <= MAX_BYTES {
                return Ok(());
            }
            if let Some(mut kept) = lock.take() {
                *kept = Kept::TooMany;
            }
            batches.drain(..).try_for_each(&mut *send)
        })?;
        if let Some(mut kept) = lock {
            *kept = Kept::All(batches.clone().into());
        }
        batches.into_iter().try_for_each(send)
    }
}
