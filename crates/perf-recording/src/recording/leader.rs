//! Leader sampling: a sample reads several counters, and each one's period is its growth since its last reading.

use foldhash::HashMap;

use super::{
    Recording,
    order::replay,
    row::{Row, Selection},
};
use crate::{
    error::Result,
    format::{events::Counter, sample::Field},
};

#[derive(Default)]
pub struct Deltas {
    /// By a sample's position, where its counters start and how many there are.
    by_position: HashMap<u64, (usize, u16)>,
    events: Vec<u16>,
    periods: Vec<u64>,
}

impl Deltas {
    /// One row for each counter of the sample that moved.
    pub fn members(&self, sample: Row) -> impl Iterator<Item = Row> {
        let (first, count) = self
            .by_position
            .get(&sample.position)
            .copied()
            .unwrap_or_default();
        let moved =
            (0..count).filter(move |&member| self.periods[first + usize::from(member)] != 0);
        moved.map(move |member| {
            let mut row = sample;
            (row.member, row.event) = (member, self.events[first + usize::from(member)]);
            row
        })
    }

    pub fn period(&self, row: &Row) -> Option<u64> {
        let (first, count) = *self.by_position.get(&row.position)?;
        (row.member < count).then(|| self.periods[first + usize::from(row.member)])
    }
}

/// `previous` has the values that the counters had before the recording's first chunk.
pub(crate) fn compute_deltas(
    recording: &mut Recording,
    mut previous: HashMap<Counter, u64>,
) -> Result<()> {
    let layouts = &recording.metadata.layouts;
    let reading: Vec<bool> = layouts
        .all()
        .iter()
        .map(|layout| layout.has(Field::Read))
        .collect();
    if !reading.contains(&true) {
        return Ok(());
    }
    let mut deltas = Deltas::default();
    replay(
        recording,
        &recording.environment.progress,
        &Selection {
            events: Some(reading),
            by_member: false,
            ..Selection::samples()
        },
        |row| {
            let Some(sample) = recording.sample(row) else {
                return Ok(());
            };
            let first = deltas.periods.len();
            for (counter, value) in layouts.counters(row.event.into(), sample) {
                let (event, before) = (counter.event, previous.insert(counter, value).unwrap_or(0));
                // A counter that falls has started again, as when a tid is reused.
                let period = value.checked_sub(before).unwrap_or(value);
                deltas.events.push(event.unwrap_or(0) as u16);
                deltas
                    .periods
                    .push(if event.is_some() { period } else { 0 });
            }
            deltas
                .by_position
                .insert(row.position, (first, (deltas.periods.len() - first) as u16));
            Ok(())
        },
    )?;
    recording.deltas = deltas;

    (0..recording.chunks.len()).for_each(|chunk| recording.count_samples_again(chunk));
    Ok(())
}
