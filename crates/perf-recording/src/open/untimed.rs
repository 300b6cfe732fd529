//! When records without a time take effect, in a recording whose other records have one.

use foldhash::HashMap;

use super::{
    metadata::Metadata,
    moment::{Moment, moment},
    walk::{StateRecord, Survey},
};
use crate::format::{
    record::{Body, real_time},
    uapi::{PERF_RECORD_COMM, PERF_RECORD_FORK, PERF_RECORD_SAMPLE},
};

/// The kept records, each with its moment, in that order.
///
/// perf lists a task's name and mappings without a time. Under `--overwrite` it does so at the end, and they then
/// describe the program that ran last: they count from the exec or fork that the file holds before them.
pub(crate) fn in_order<'a>(
    survey: &'a Survey,
    metadata: &Metadata,
) -> Vec<(Moment, &'a StateRecord)> {
    let mut beginnings = HashMap::<i32, u64>::default();
    let mut stamp_of = |kept: &StateRecord| {
        let record = kept.record(metadata.endian)?;
        let is_timed = real_time(kept.stamp).is_some();
        (!is_timed || matches!(record.kind, PERF_RECORD_COMM | PERF_RECORD_FORK)).then_some(())?;
        let since = |task| beginnings.get(&task).copied();
        let begun = match record.parse()?.0 {
            Body::Comm {
                pid, is_exec: true, ..
            } if is_timed => pid,
            Body::Fork(fork) if is_timed => fork.tid,
            Body::Comm { pid, tid, .. } if !is_timed => return since(pid).max(since(tid)),
            Body::Mmap(mmap) => return since(mmap.pid),
            _ => return None,
        };
        beginnings
            .entry(begun)
            .and_modify(|latest| *latest = kept.stamp.max(*latest))
            .or_insert(kept.stamp);
        None
    };
    let placed = |kept| {
        (
            moment(
                metadata.is_timed,
                stamp_of(kept).unwrap_or(kept.stamp),
                kept.position,
            ),
            kept,
        )
    };
    let mut all: Vec<_> = survey.kept.iter().map(placed).collect();
    all.sort_unstable_by_key(|(moment, _)| *moment);
    all
}

/// A sample without a time, as `perf inject` makes from a trace without timestamps, sees all that the file holds
/// before it. This has the latest time so far, by position.
#[derive(Default)]
pub(crate) struct FileClock(Vec<(u64, u64)>);

impl FileClock {
    pub fn new(survey: &Survey, metadata: &Metadata) -> Self {
        let mut ticks = Vec::<(u64, u64)>::new();
        if metadata.is_timed
            && survey
                .chunks
                .iter()
                .any(|chunk| chunk.untimed.contains(PERF_RECORD_SAMPLE))
        {
            for kept in &survey.kept {
                let later = real_time(kept.stamp)
                    .filter(|&time| ticks.last().is_none_or(|last| time > last.1));
                ticks.extend(later.map(|time| (kept.position, time)));
            }
        }
        Self(ticks)
    }

    pub fn moment_at(&self, position: u64) -> Moment {
        let before = &self.0[..self.0.partition_point(|tick| tick.0 <= position)];
        moment(true, before.last().map_or(0, |tick| tick.1), position)
    }
}
