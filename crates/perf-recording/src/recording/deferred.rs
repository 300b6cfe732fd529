//! User stacks that the kernel wrote after their samples, on its way back to user mode.

use foldhash::HashMap;

use super::{Recording, row::Row};
use crate::format::{
    record::{Body, Kinds},
    uapi::PERF_RECORD_CALLCHAIN_DEFERRED,
};

/// The CALLCHAIN_DEFERRED records, by tid and cookie.
pub(crate) type Deferred = HashMap<(i32, u64), Row>;

/// For a sample that waits for its user stack: the addresses, if they came.
pub fn deferred_chain<'a>(recording: &'a Recording, row: &Row) -> Option<Option<&'a [u8]>> {
    let cookie = recording.sample(row)?.deferred_cookie()?;
    let deferred = recording.deferred.get_or_init(|| {
        let entry = |row: Row| match recording.body(&row)? {
            Body::DeferredCallchain { cookie, .. } => Some((
                (recording.task(&row).map_or(-1, |task| task.1), cookie),
                row,
            )),
            _ => None,
        };
        recording
            .rows_of(Kinds::of(&[PERF_RECORD_CALLCHAIN_DEFERRED]))
            .filter_map(entry)
            .collect()
    });
    let record = deferred.get(&(recording.task(row).map_or(-1, |task| task.1), cookie));
    Some(match record.and_then(|record| recording.body(record)) {
        Some(Body::DeferredCallchain { addresses, .. }) => Some(addresses),
        _ => None,
    })
}
