//! Counter readings, from the READ records of `perf record -s` and the STAT records of `perf stat record`.

use foldhash::HashMap;

use crate::{
    error::Result,
    format::{
        record::{Body, Kinds},
        sample::{Reading, readings},
        stat::StatRecord,
        uapi::{
            PERF_RECORD_READ, PERF_RECORD_STAT, PERF_RECORD_STAT_ROUND, PERF_RECORD_THREAD_MAP,
        },
    },
    progress::Progress,
    recording::{Recording, row::Row},
};

pub struct Counter {
    pub row: Row,
    pub is_stat: bool,
    pub time: Option<u64>,
    pub event: Option<u32>,
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub cpu: Option<u32>,
    pub reading: Reading,
}

impl Counter {
    /// The value as if the event had been on the PMU all the time.
    pub fn scaled(&self) -> Option<u64> {
        let Reading {
            value,
            enabled,
            running,
            ..
        } = self.reading;
        match enabled.zip(running) {
            Some((enabled, 0)) if self.is_stat && enabled > 0 => None,
            // A READ is of one CPU's copy of the event, which is enabled but idle while the task runs elsewhere.
            Some((enabled, running)) if running < enabled && !self.is_stat => None,
            Some((enabled, running)) if running < enabled => {
                (u128::from(value) * u128::from(enabled) / u128::from(running))
                    .try_into()
                    .ok()
            }
            _ => Some(value),
        }
    }
}

pub fn list_counters(
    recording: &Recording,
    progress: &Progress,
    emit: &mut dyn FnMut(Counter) -> Result<()>,
) -> Result<()> {
    let layouts = &recording.metadata.layouts;
    let (mut threads, mut totals, mut round) =
        (Vec::new(), HashMap::default(), Vec::<Counter>::new());
    for row in recording.rows_of(Kinds::of(&[
        PERF_RECORD_READ,
        PERF_RECORD_THREAD_MAP,
        PERF_RECORD_STAT,
        PERF_RECORD_STAT_ROUND,
    ])) {
        progress.check()?;
        let owner = row.event_index().unwrap_or(0);
        if let Some(Body::Read { pid, tid, values }) = recording.body(&row)
            && let Some(layout) = layouts.all().get(owner)
        {
            for reading in readings(values, &layout.attr) {
                let event = reading
                    .id
                    .map_or(Some(owner as u32), |id| layouts.with_id(id));
                let (pid, tid, cpu) = (Some(pid), Some(tid), recording.cpu(&row));
                emit(Counter {
                    row,
                    is_stat: false,
                    time: row.time(),
                    event,
                    pid,
                    tid,
                    cpu,
                    reading,
                })?;
            }
        }
        match recording.record(&row).and_then(StatRecord::parse) {
            Some(StatRecord::Threads(list)) => threads = list,
            // perf's own events, such as duration_time, have no id, and it records no value for them.
            Some(StatRecord::Reading { reading, .. })
                if reading.id == Some(0) && layouts.all().len() > 1 => {}
            Some(StatRecord::Reading {
                cpu,
                thread_index,
                reading: total,
            }) => {
                let reading = match totals.insert((total.id, cpu, thread_index), total) {
                    Some(before) => growth(before, total),
                    None => total,
                };
                let tid = threads
                    .get(thread_index as usize)
                    .map(|thread| thread.0)
                    .filter(|&tid| tid != -1);
                let event = total.id.and_then(|id| layouts.with_id(id));
                round.push(Counter {
                    row,
                    is_stat: true,
                    time: None,
                    event,
                    pid: None,
                    tid,
                    cpu,
                    reading,
                });
            }
            Some(StatRecord::Round { since_start }) => {
                round.drain(..).try_for_each(|counter| {
                    emit(Counter {
                        time: Some(since_start),
                        ..counter
                    })
                })?;
            }
            None => {}
        }
    }
    round.into_iter().try_for_each(emit)
}

/// A counter that falls has started again, as between the runs of `perf stat -r`.
fn growth(before: Reading, now: Reading) -> Reading {
    let minus = |now: Option<u64>, before: Option<u64>| now?.checked_sub(before?);
    match (
        now.value.checked_sub(before.value),
        minus(now.enabled, before.enabled),
        minus(now.running, before.running),
    ) {
        (Some(value), enabled @ Some(_), running @ Some(_)) => Reading {
            value,
            enabled,
            running,
            id: now.id,
        },
        _ => now,
    }
}
