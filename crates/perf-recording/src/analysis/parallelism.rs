//! How many of the recorded threads were running at a time. One pass finds out, when a query first asks.

use super::states::{State, list_states};
use crate::{
    progress::Progress,
    recording::{Recording, row::Row},
};

/// From each time on, the number of threads, which is unknown while records are lost.
fn timeline(recording: &Recording) -> Vec<(u64, Option<u32>)> {
    // A time, and by how much the running threads and the losses in progress change then.
    let mut changes = Vec::<(u64, i32, i32)>::new();
    let hidden = list_states(recording, &Progress::default(), &mut |stretch| {
        if stretch.state == Some(State::Running) {
            changes.extend([(stretch.start, 1, 0), (stretch.end, -1, 0)]);
        }
        Ok(())
    });
    let hidden = hidden
        .unwrap_or_default()
        .into_iter()
        .filter(|_| !changes.is_empty());
    let losses: Vec<_> = hidden
        .flat_map(|(start, end)| [(start + 1, 0, 1), (end, 0, -1)])
        .collect();
    changes.extend(losses);
    changes.sort_unstable();
    let (mut threads, mut losses) = (0, 0);
    let count = |(time, more_threads, more_losses)| {
        (threads, losses) = (threads + more_threads, losses + more_losses);
        (time, (losses <= 0).then_some(threads as u32))
    };
    changes.into_iter().map(count).collect()
}

/// At the time of a sample. Its own thread always counts, even in the midst of a switch.
pub fn parallelism(recording: &Recording, row: &Row) -> Option<u32> {
    let steps = recording.parallelism.get_or_init(|| timeline(recording));
    let time = row
        .time()
        .filter(|_| !steps.is_empty() && !row.is_off_cpu)?;
    let before = &steps[..steps.partition_point(|step| step.0 <= time)];
    Some(before.last().map_or(Some(0), |step| step.1)?.max(1))
}
