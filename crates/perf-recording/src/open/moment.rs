//! The order in which records take effect.

use crate::format::{
    events::Trailer,
    record::{Body, Record},
    uapi::{PERF_RECORD_EXIT, PERF_RECORD_FORK, PERF_RECORD_THROTTLE, PERF_RECORD_UNTHROTTLE},
};

/// A point in the order in which records take effect: by time, then by position.
pub type Moment = u128;

#[inline(always)]
pub(crate) fn moment(is_timed: bool, stamp: u64, position: u64) -> Moment {
    let stamp = if is_timed && stamp != u64::MAX {
        stamp
    } else {
        0
    };
    Moment::from(stamp) << 64 | Moment::from(position)
}

/// The time field of a record other than a sample.
pub(crate) fn stamp_of(record: Record, trailer: &Trailer) -> u64 {
    if trailer.time != 0
        || !matches!(
            record.kind,
            PERF_RECORD_FORK | PERF_RECORD_EXIT | PERF_RECORD_THROTTLE | PERF_RECORD_UNTHROTTLE
        )
    {
        return trailer.time;
    }
    match record.parse() {
        Some((Body::Fork(task) | Body::Exit(task), _)) => task.time,
        Some((Body::Throttle { time, .. }, _)) => time,
        _ => 0,
    }
}
