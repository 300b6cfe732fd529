//! How often each value occurs, as bytes that sort as the values do.
//!
//! A window asks again after each row, so an answer costs only as much as has changed since the one before.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    ops::Bound::{Excluded, Included, Unbounded},
};

/// What an entry takes besides its value.
const ENTRY_BYTES: usize = 48;

type Value = Box<[u8]>;

/// Where a search by rank ended.
#[derive(Debug, Clone, Default)]
struct Cursor {
    value: Value,
    rows_before: i64,
}

#[derive(Debug, Default)]
pub struct CountedValues {
    /// Whether each value weighs as one row.
    is_distinct: bool,
    counts: BTreeMap<Value, i64>,
    rows: i64,
    bytes: usize,
    cursors: Vec<Cursor>,
    was_asked_for_commonest: bool,
    /// Kept from the second such question on.
    by_weight: Option<BTreeSet<(Reverse<i64>, Value)>>,
}

impl CountedValues {
    pub fn new(is_distinct: bool) -> Self {
        Self {
            is_distinct,
            ..Self::default()
        }
    }

    pub fn counts(&self) -> &BTreeMap<Value, i64> {
        &self.counts
    }

    pub fn rows(&self) -> i64 {
        self.rows
    }

    pub fn bytes(&self) -> usize {
        self.bytes * (1 + usize::from(self.by_weight.is_some()))
    }

    fn weight(&self, count: i64) -> i64 {
        if self.is_distinct {
            count.signum()
        } else {
            count
        }
    }

    /// A negative count takes rows away.
    pub fn add(&mut self, value: &[u8], count: i64) {
        let before = match self.counts.get_mut(value) {
            Some(known) if *known + count != 0 => std::mem::replace(known, *known + count),
            Some(_) => {
                self.counts.remove(value);
                self.bytes -= value.len() + ENTRY_BYTES;
                -count
            }
            None => {
                self.counts.insert(value.into(), count);
                self.bytes += value.len() + ENTRY_BYTES;
                0
            }
        };
        let (old, new) = (self.weight(before), self.weight(before + count));
        self.rows += new - old;
        for cursor in self
            .cursors
            .iter_mut()
            .filter(|cursor| value < &*cursor.value)
        {
            cursor.rows_before += new - old;
        }
        if let Some(by_weight) = &mut self.by_weight {
            by_weight.remove(&(Reverse(old), value.into()));
            by_weight.extend((new != 0).then(|| (Reverse(new), value.into())));
        }
    }

    /// The least of the commonest values.
    pub fn commonest(&mut self) -> Option<Value> {
        let weighed = self
            .counts
            .iter()
            .map(|(value, &count)| (Reverse(self.weight(count)), value));
        if !self.was_asked_for_commonest {
            let commonest = weighed.min().map(|(_, value)| value.clone());
            self.was_asked_for_commonest = true;
            return commonest;
        } else if self.by_weight.is_none() {
            self.by_weight = Some(
                weighed
                    .map(|(weight, value)| (weight, value.clone()))
                    .collect(),
            );
        }
        Some(self.by_weight.as_ref()?.first()?.1.clone())
    }

    /// The values at these ranks, which count from 0 and are below [`Self::rows`].
    pub fn at(&mut self, ranks: &[i64]) -> Vec<Value> {
        for (index, &rank) in ranks.iter().enumerate() {
            let start = self.cursors.get(index).or(self.cursors.last());
            let cursor = self.moved(&start.cloned().unwrap_or_default(), rank);
            match self.cursors.get_mut(index) {
                Some(known) => *known = cursor,
                None => self.cursors.push(cursor),
            }
        }
        self.cursors
            .iter()
            .map(|cursor| cursor.value.clone())
            .collect()
    }

    fn moved(&self, from: &Cursor, rank: i64) -> Cursor {
        let mut rows_before = from.rows_before;
        let found = if rows_before <= rank {
            let mut later = self
                .counts
                .range::<[u8], _>((Included(&*from.value), Unbounded));
            later.find(|(_, count)| {
                let is_past = rows_before + self.weight(**count) <= rank;
                rows_before += if is_past { self.weight(**count) } else { 0 };
                !is_past
            })
        } else {
            let mut earlier = self
                .counts
                .range::<[u8], _>((Unbounded, Excluded(&*from.value)));
            earlier.rfind(|(_, count)| {
                rows_before -= self.weight(**count);
                rows_before <= rank
            })
        };
        Cursor {
            value: found
                .expect("the rank is below the number of rows")
                .0
                .clone(),
            rows_before,
        }
    }
}
