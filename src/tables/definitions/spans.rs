//! Columns of the tables whose rows each begin with one sample.

use perf_recording::{recording::row::Row, symbols::binaries::binary::Detail};

use super::common::comm_at;
use crate::tables::schema::column::{Column, Getter};

/// The thread of that sample, which `first` gives.
pub fn thread_columns<T: 'static>(first: fn(&T) -> &Row) -> [Column<T>; 5] {
    thread_columns_on(first, move |r, span| r.recording.cpu(first(span)))
}

/// The same for rows that keep their CPU, which is faster than going back to the sample.
pub fn thread_columns_on<T: 'static>(
    first: fn(&T) -> &Row,
    cpu: impl Getter<T, u32>,
) -> [Column<T>; 5] {
    [
        Column::id("thread_id", "The row of `threads`", move |r, span| {
            r.task(first(span))?.thread
        }),
        Column::int("pid", "The process", move |r, span| {
            Some(r.recording.task(first(span))?.0)
        }),
        Column::int("tid", "The thread", move |r, span| {
            Some(r.recording.task(first(span))?.1)
        }),
        Column::text("comm", "The thread's name at the start", move |r, span| {
            comm_at(r, first(span))
        }),
        Column::int("cpu", "The CPU at the start", cpu),
    ]
}

pub fn sample_columns<T: 'static>(first: fn(&T) -> &Row) -> [Column<T>; 2] {
    [
        Column::id(
            "sample_id",
            "The sample with which it began",
            move |_, span| Some(first(span).id()),
        ),
        Column::texts(
            "stack",
            "That sample's stack, as in `samples`",
            move |r, span, names| {
                r.stack(first(span))
                    .map(|stack| r.push_labels(stack, names))
            },
        )
        .reading(Detail::Sources),
    ]
}
