//! Records, traces and mappings that were lost, and stretches in which an event was throttled.

use foldhash::HashMap;

use super::{Recording, Row, Selection};
use crate::{
    error::Result,
    format::record::{Body, Kinds, kind},
};

const AUX_FAULTS: [(u64, &str); 3] = [(1, "AUX_TRUNCATED"), (4, "AUX_PARTIAL"), (8, "AUX_COLLISION")];
/// perf sets it in the last mapping that it lists of a process when it runs out of time.
const MAP_TIMEOUT_BIT: u32 = 12;

#[derive(Debug, Clone, Copy, Default)]
pub struct Totals {
    /// From LOST records, which tell when a buffer was full.
    overflowed: u64,
    /// From perf's closing LOST_SAMPLES records, which count the same drops in full.
    closing: Option<u64>,
    /// Samples that the hardware lost.
    in_hardware: u64,
    /// Under `--switch-output`, the closing records of the last file count the drops of all files.
    is_continuation: bool,
}

impl Totals {
    pub(super) fn new(is_continuation: bool) -> Self {
        Self { is_continuation, ..Self::default() }
    }

    pub(super) fn add(&mut self, body: &Body, time: Option<u64>) {
        let (total, count) = match *body {
            Body::Lost { count, .. } => (&mut self.overflowed, count),
            Body::LostSamples { .. } if time.is_none() && self.is_continuation => return,
            Body::LostSamples { count, filtered: false } if time.is_none() => {
                (self.closing.get_or_insert(0), count)
            }
            Body::LostSamples { count, filtered: false } => (&mut self.in_hardware, count),
            _ => return,
        };
        *total = total.saturating_add(count);
    }

    /// All that was lost, each drop counted once.
    pub fn lost(&self) -> u64 {
        self.closing.unwrap_or(self.overflowed).saturating_add(self.in_hardware)
    }
}

pub struct Loss {
    pub row: Row,
    pub kind: &'static str,
    pub event: Option<u32>,
    /// The figure in the record.
    pub reported: Option<u64>,
    /// The same, unless another record counts these drops or they were deliberate.
    pub counted: Option<u64>,
    pub duration: Option<u64>,
}

impl Recording {
    pub fn list_losses(&self) -> Result<Vec<Loss>> {
        let kinds = Kinds::of(&[
            kind::LOST,
            kind::LOST_SAMPLES,
            kind::THROTTLE,
            kind::UNTHROTTLE,
            kind::AUX,
            kind::MMAP,
            kind::MMAP2,
        ]);
        let (mut losses, mut throttled) = (Vec::<Loss>::new(), HashMap::default());
        self.replay(&Selection::of(kinds), |row| {
            let event = row.event_index().map(|event| event as u32);
            let loss = |kind, event, reported, counted| Loss {
                row: *row,
                kind,
                event,
                reported,
                counted,
                duration: None,
            };
            let by_id = |id| self.metadata.layouts.with_id(id);
            let next = match self.body(row) {
                Some(Body::Lost { id, count }) => {
                    loss("LOST", by_id(id), Some(count), self.losses.closing.is_none().then_some(count))
                }
                Some(Body::LostSamples { count, filtered: false }) => {
                    let is_own = row.time().is_some() || !self.losses.is_continuation;
                    loss("LOST_SAMPLES", event, Some(count), is_own.then_some(count))
                }
                Some(Body::LostSamples { count, .. }) => loss("FILTERED", event, Some(count), None),
                Some(Body::Throttle { id, stream_id, .. })
                    if self.record(row).is_some_and(|record| record.kind == kind::THROTTLE) =>
                {
                    throttled.insert(stream_id, losses.len());
                    loss("THROTTLE", by_id(id), None, None)
                }
                Some(Body::Throttle { id, stream_id, .. }) => {
                    if let Some(start) = throttled.remove(&stream_id) {
                        let times = row.time().zip(losses[start].row.time());
                        losses[start].duration = times.and_then(|(end, start)| end.checked_sub(start));
                    }
                    loss("UNTHROTTLE", by_id(id), None, None)
                }
                Some(Body::Aux { flags, .. }) => {
                    let faults = AUX_FAULTS.iter().filter(|(flag, _)| flags & flag != 0);
                    losses.extend(faults.map(|(_, kind)| loss(*kind, event, None, None)));
                    return Ok(());
                }
                Some(Body::Mmap(_))
                    if self.record(row).is_some_and(|record| record.misc_bit(MAP_TIMEOUT_BIT)) =>
                {
                    loss("MAP_TIMEOUT", None, None, None)
                }
                _ => return Ok(()),
            };
            losses.push(next);
            Ok(())
        })?;
        Ok(losses)
    }
}
