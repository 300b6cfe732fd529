//! Telling a retire latency of 0 from one that the CPU does not measure.

use super::{
    Recording,
    row::{Row, Selection},
};

const FIRST_BIT: u32 = 48;

/// An instruction can retire together with the one before it, so 0 is a measurement if any sample of the
/// event has more.
pub fn retire_latency(recording: &Recording, row: &Row) -> Option<u64> {
    let cycles = recording.sample(row)?.weight_part(FIRST_BIT)?;
    let is_measured = cycles != 0
        || recording
            .timed_events
            .get_or_init(|| find_timed_events(recording))[row.event_index()?];
    is_measured.then_some(cycles)
}

fn find_timed_events(recording: &Recording) -> Vec<bool> {
    let layouts = recording.metadata.layouts.all();
    let mut open: Vec<bool> = layouts
        .iter()
        .map(|layout| layout.has_weight_parts())
        .collect();
    let mut timed = vec![false; layouts.len()];
    let mut selection = Selection {
        events: Some(open.clone()),
        ..Selection::samples()
    };
    for chunk in &recording.chunks {
        if !selection.may_match(chunk) {
            continue;
        }
        for row in recording.rows(chunk, &selection) {
            if recording
                .sample(&row)
                .and_then(|sample| sample.weight_part(FIRST_BIT))
                > Some(0)
            {
                (timed[usize::from(row.event)], open[usize::from(row.event)]) = (true, false);
            }
        }
        selection.events = Some(open.clone());
    }
    timed
}
