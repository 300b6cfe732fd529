//! How much a recording lost, with each drop counted once.

use crate::format::record::Body;

#[derive(Debug, Clone, Copy, Default)]
pub struct LossTotals {
    /// From LOST records, which tell when a buffer was full.
    overflowed: u64,
    /// From perf's closing LOST_SAMPLES records, which count the same drops in full.
    pub(crate) closing: Option<u64>,
    /// Samples that the hardware lost.
    in_hardware: u64,
    /// Under `--switch-output`, the closing records of the last file count the drops of all files.
    pub(crate) is_continuation: bool,
}

impl LossTotals {
    pub(crate) fn new(is_continuation: bool) -> Self {
        Self {
            is_continuation,
            ..Self::default()
        }
    }

    pub(crate) fn add(&mut self, body: &Body, time: Option<u64>) {
        let (total, count) = match *body {
            Body::Lost { count, .. } => (&mut self.overflowed, count),
            Body::LostSamples { .. } if time.is_none() && self.is_continuation => return,
            Body::LostSamples {
                count,
                filtered: false,
            } if time.is_none() => (self.closing.get_or_insert(0), count),
            Body::LostSamples {
                count,
                filtered: false,
            } => (&mut self.in_hardware, count),
            _ => return,
        };
        *total = total.saturating_add(count);
    }

    /// All that was lost, each drop counted once.
    pub fn lost(&self) -> u64 {
        self.closing
            .unwrap_or(self.overflowed)
            .saturating_add(self.in_hardware)
    }
}
