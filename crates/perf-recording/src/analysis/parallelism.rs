//! How many of the recorded threads were running at a time. One pass finds out, when a query first asks.

use super::{
    gaps::Hidden,
    states::{State, list_states},
};
use crate::{
    progress::Progress,
    recording::{Recording, row::Row},
};

/// From each time on, the number of threads, which is unknown while a thread's state is, or while records are lost.
fn timeline(recording: &Recording) -> Vec<(u64, Option<u32>)> {
    // A time, and by how much the running threads and the causes for doubt change then.
    let mut changes = Vec::<(u64, i32, i32)>::new();
    let doubt = |start: u64, end: u64| [(start.saturating_add(1).min(end), 0, 1), (end, 0, -1)];
    _ = list_states(recording, &Progress::default(), &mut |stretch| {
        match stretch.state {
            Some(State::Running) => changes.extend([(stretch.start, 1, 0), (stretch.end, -1, 0)]),
            None => changes.extend(doubt(stretch.start, stretch.end)),
            Some(_) => {}
        }
        Ok(())
    });
    if !changes.is_empty() {
        changes.extend(
            Hidden::of(recording)
                .spans()
                .iter()
                .flat_map(|span| doubt(span.start, span.end)),
        );
    }
    changes.sort_unstable();
    let (mut threads, mut doubts) = (0, 0);
    let count = |(time, more_threads, more_doubts)| {
        (threads, doubts) = (threads + more_threads, doubts + more_doubts);
        (time, (doubts <= 0).then_some(threads as u32))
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
