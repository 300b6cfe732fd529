//! Leader sampling: a sample reads several counters, and each one's period is its growth since its last reading.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{
    Recording,
    order::replay,
    row::{Row, Selection},
};
use crate::{
    error::Result,
    format::{attr::Flag, sample::Field},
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

pub(crate) fn compute_deltas(recording: &mut Recording) -> Result<()> {
    let layouts = &recording.metadata.layouts;
    let reading: Vec<bool> = layouts
        .all()
        .iter()
        .map(|layout| layout.has(Field::Read))
        .collect();
    if !reading.contains(&true) {
        return Ok(());
    }
    let (mut deltas, mut previous) = (Deltas::default(), HashMap::default());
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
            // Each thread has its own copy of an inherited counter, under the one id.
            let thread = sample
                .task()
                .filter(|_| sample.layout.attr.has(Flag::Inherit))
                .map(|task| task.1);
            let first = deltas.periods.len();
            for (member, reading) in sample.readings().enumerate() {
                let event = reading
                    .id
                    .map_or(Some(u32::from(row.event) + member as u32), |id| {
                        layouts.with_id(id)
                    });
                let event = event.filter(|&event| (event as usize) < layouts.all().len());
                let before = previous
                    .insert((reading.id, event, thread), reading.value)
                    .unwrap_or(0);
                // A counter that falls has started again, as when a tid is reused.
                let period = reading.value.checked_sub(before).unwrap_or(reading.value);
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

    for index in 0..recording.chunks.len() {
        let mut counts = BTreeMap::new();
        for row in recording.rows(&recording.chunks[index], &Selection::samples()) {
            *counts.entry(row.event).or_default() += 1;
        }
        recording.chunks[index].samples = counts.into_iter().collect();
    }
    Ok(())
}
