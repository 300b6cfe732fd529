//! The rows of a sweep's ranges that it still holds, and by key those that a later point can lie in.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array},
        compute::interleave,
        datatypes::Schema,
    },
    error::Result,
};
use foldhash::HashMap;

/// A held batch, and a row of it.
pub type Place = (usize, usize);

/// A row of NULLs, for a point that lies in no range.
pub const NOWHERE: Place = (0, 0);

/// With fewer rows or batches than these, dropping the closed ranges is not worth a pass.
const MIN_ROWS_TO_TIDY: usize = 1 << 15;
const MIN_BATCHES_TO_TIDY: usize = 256;
/// What a key and its list take, roughly.
const BYTES_FOR_A_RANGE: usize = 128;

struct Held {
    columns: Vec<ArrayRef>,
    has_matched: Vec<bool>,
}

pub struct OpenRanges {
    held: Vec<Held>,
    /// For each range, its last point and its row.
    by_key: HashMap<Box<[u8]>, Vec<(i128, Place)>>,
    /// How many rows the last tidying left, and how many have come since.
    kept: usize,
    added: usize,
}

impl OpenRanges {
    pub fn new(schema: &Schema) -> Self {
        let columns = schema
            .fields()
            .iter()
            .map(|field| new_null_array(field.data_type(), 1));
        let nowhere = Held {
            columns: columns.collect(),
            has_matched: vec![false],
        };
        Self {
            held: vec![nowhere],
            by_key: HashMap::default(),
            kept: 0,
            added: 0,
        }
    }

    /// Holds a batch, whose rows [`Self::open`] then takes.
    pub fn hold(&mut self, batch: &RecordBatch) {
        self.added += batch.num_rows();
        self.held.push(Held {
            columns: batch.columns().to_vec(),
            has_matched: vec![false; batch.num_rows()],
        });
    }

    /// Opens a row of the last batch. Without an end, it closes the key's other range and lasts for ever.
    #[inline]
    pub fn open(&mut self, key: &[u8], row: usize, end: Option<i128>) {
        let range = (end.unwrap_or(i128::MAX), (self.held.len() - 1, row));
        match self.by_key.get_mut(key) {
            Some(ranges) if end.is_none() => ranges[0] = range,
            Some(ranges) => ranges.push(range),
            None => _ = self.by_key.insert(key.into(), vec![range]),
        }
    }

    /// The ranges around a point, which must be no less than any before.
    #[inline]
    pub fn around(&mut self, key: &[u8], point: i128) -> impl Iterator<Item = Place> {
        self.by_key
            .get_mut(key)
            .into_iter()
            .flat_map(move |ranges| {
                ranges.retain(|(end, _)| *end >= point);
                ranges.iter().map(|(_, place)| *place)
            })
    }

    /// Whether any range lies around a point, which must be no less than any before.
    pub fn is_any_around(&mut self, key: &[u8], point: i128) -> bool {
        self.by_key.get_mut(key).is_some_and(|ranges| {
            while ranges.pop_if(|(end, _)| *end < point).is_some() {}
            !ranges.is_empty()
        })
    }

    /// Notes a match for the ranges around a point, and closes them, since a second match would tell nothing new.
    pub fn settle_around(&mut self, key: &[u8], point: i128) {
        for (end, (batch, row)) in self.by_key.remove(key).into_iter().flatten() {
            self.held[batch].has_matched[row] = end >= point;
        }
    }

    pub fn note_match(&mut self, (batch, row): Place) {
        self.held[batch].has_matched[row] = true;
    }

    pub fn columns_at(&self, places: &[Place]) -> Result<Vec<ArrayRef>> {
        let gather = |column: usize| {
            let arrays: Vec<_> = self
                .held
                .iter()
                .map(|held| &*held.columns[column])
                .collect();
            Ok(interleave(&arrays, places)?)
        };
        (0..self.held[0].columns.len()).map(gather).collect()
    }

    /// Tidying costs as much as there are rows, so it waits until they have doubled.
    pub fn is_untidy(&self) -> bool {
        self.added > self.kept.max(MIN_ROWS_TO_TIDY)
            || self.held.len() > MIN_BATCHES_TO_TIDY.max(self.kept / MIN_BATCHES_TO_TIDY)
    }

    /// Closes the ranges that end before `point`, or all. Gives each held row that is not open, and whether it has matched.
    pub fn close(&mut self, point: Option<i128>) -> Vec<(Place, bool)> {
        self.by_key.retain(|_, ranges| {
            ranges.retain(|(end, _)| point.is_some_and(|point| *end >= point));
            !ranges.is_empty()
        });
        let mut verdicts: Vec<Vec<_>> = self
            .held
            .iter()
            .map(|held| held.has_matched.iter().copied().map(Some).collect())
            .collect();
        for &(_, (batch, row)) in self.by_key.values().flatten() {
            verdicts[batch][row] = None;
        }
        let closed = verdicts
            .into_iter()
            .enumerate()
            .skip(1)
            .flat_map(|(batch, rows)| {
                rows.into_iter()
                    .enumerate()
                    .filter_map(move |(row, verdict)| Some(((batch, row), verdict?)))
            });
        closed.collect()
    }

    /// Copies the open ranges into one batch, and lets go of the others. Gives the bytes that it then holds.
    pub fn tidy(&mut self) -> Result<usize> {
        let mut places = Vec::new();
        for (_, place) in self.by_key.values_mut().flatten() {
            places.push(std::mem::replace(place, (1, places.len())));
        }
        // A view of text would keep its whole batch alive.
        let own_copy = |array: ArrayRef| match array.as_string_view_opt() {
            Some(texts) => Arc::new(texts.gc()),
            None => array,
        };
        let columns: Vec<ArrayRef> = self
            .columns_at(&places)?
            .into_iter()
            .map(own_copy)
            .collect();
        let has_matched = places
            .iter()
            .map(|&(batch, row)| self.held[batch].has_matched[row])
            .collect();
        let bytes: usize = columns
            .iter()
            .map(|array| array.get_array_memory_size())
            .sum();
        self.held.truncate(1);
        self.held.push(Held {
            columns,
            has_matched,
        });
        (self.kept, self.added) = (places.len(), 0);
        Ok(bytes + places.len() * BYTES_FOR_A_RANGE)
    }
}
