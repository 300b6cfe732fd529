//! Telling a retire latency of 0 from one that the CPU does not measure.

use super::{Recording, Row, Selection};

const FIRST_BIT: u32 = 48;

impl Recording {
    /// An instruction can retire together with the one before it, so 0 is a measurement if any sample of the
    /// event has more.
    pub fn retire_latency(&self, row: &Row) -> Option<u64> {
        let cycles = self.sample(row)?.weight_part(FIRST_BIT)?;
        let is_measured =
            cycles != 0 || self.timed_events.get_or_init(|| self.find_timed_events())[row.event_index()?];
        is_measured.then_some(cycles)
    }

    fn find_timed_events(&self) -> Vec<bool> {
        let layouts = self.metadata.layouts.all();
        let mut open: Vec<bool> = layouts.iter().map(|layout| layout.has_weight_parts()).collect();
        let mut timed = vec![false; layouts.len()];
        let mut selection = Selection { events: Some(open.clone()), ..Selection::samples() };
        for chunk in &self.chunks {
            if !selection.may_match(chunk) {
                continue;
            }
            for row in self.rows(chunk, &selection) {
                if self.sample(&row).and_then(|sample| sample.weight_part(FIRST_BIT)) > Some(0) {
                    (timed[usize::from(row.event)], open[usize::from(row.event)]) = (true, false);
                }
            }
            selection.events = Some(open.clone());
        }
        timed
    }
}
