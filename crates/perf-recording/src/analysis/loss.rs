//! Records, traces and mappings that were lost, and stretches in which an event was throttled.

use foldhash::HashMap;

use crate::{
    error::Result,
    format::{
        record::{Body, Kinds},
        uapi::*,
    },
    progress::Progress,
    recording::{
        Recording,
        order::replay,
        row::{Row, Selection},
    },
};

const AUX_FAULTS: [(u64, &str); 3] = [
    (PERF_AUX_FLAG_TRUNCATED, "AUX_TRUNCATED"),
    (PERF_AUX_FLAG_PARTIAL, "AUX_PARTIAL"),
    (PERF_AUX_FLAG_COLLISION, "AUX_COLLISION"),
];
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

pub fn list_losses(recording: &Recording, progress: &Progress) -> Result<Vec<Loss>> {
    let kinds = Kinds::of(&[
        PERF_RECORD_LOST,
        PERF_RECORD_LOST_SAMPLES,
        PERF_RECORD_THROTTLE,
        PERF_RECORD_UNTHROTTLE,
        PERF_RECORD_AUX,
        PERF_RECORD_MMAP,
        PERF_RECORD_MMAP2,
    ]);
    let (mut losses, mut throttled) = (Vec::<Loss>::new(), HashMap::default());
    replay(recording, progress, &Selection::of(kinds), |row| {
        let event = row.event_index().map(|event| event as u32);
        let loss = |kind, event, reported, counted| Loss {
            row: *row,
            kind,
            event,
            reported,
            counted,
            duration: None,
        };
        let by_id = |id| recording.metadata.layouts.with_id(id);
        let next = match recording.body(row) {
            Some(Body::Lost { id, count }) => loss(
                "LOST",
                by_id(id),
                Some(count),
                recording.losses.closing.is_none().then_some(count),
            ),
            Some(Body::LostSamples {
                count,
                filtered: false,
            }) => {
                let is_own = row.time().is_some() || !recording.losses.is_continuation;
                loss("LOST_SAMPLES", event, Some(count), is_own.then_some(count))
            }
            Some(Body::LostSamples { count, .. }) => loss("FILTERED", event, Some(count), None),
            Some(Body::Throttle { id, stream_id, .. })
                if recording
                    .record(row)
                    .is_some_and(|record| record.kind == PERF_RECORD_THROTTLE) =>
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
                if recording.record(row).is_some_and(|record| {
                    record.has_misc(PERF_RECORD_MISC_PROC_MAP_PARSE_TIMEOUT)
                }) =>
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
