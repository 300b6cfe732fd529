//! A column's bits for NULL, which are made only once a row needs one.

use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};

/// Marks one of `count` rows as NULL, and gives the value to store for it.
#[inline]
pub(super) fn note_null<V: Default>(known: &mut Option<Vec<u8>>, count: usize, row: usize) -> V {
    known.get_or_insert_with(|| vec![u8::MAX; count.div_ceil(8)])[row / 8] &= !(1 << (row % 8));
    V::default()
}

pub(super) fn null_buffer(known: Option<Vec<u8>>, count: usize) -> Option<NullBuffer> {
    known.map(|bits| BooleanBuffer::new(bits.into(), 0, count).into())
}
