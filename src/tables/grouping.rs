//! Grouping rows by their keys inside a scan, so that only one row of each group is named.

use datafusion::arrow::buffer::BooleanBuffer;

use crate::recording::Row;

/// Rows that each stand for `counts` rows, with the sums of some columns over those.
#[derive(Default)]
pub struct Tally {
    pub rows: Vec<Row>,
    pub counts: Vec<i64>,
    pub sums: Vec<Vec<Option<i64>>>,
}

pub fn retain<T>(items: &mut Vec<T>, passes: &BooleanBuffer) {
    let mut passes = passes.iter();
    items.retain(|_| passes.next() == Some(true));
}

impl Tally {
    pub fn empty(summed: usize) -> Self {
        Self { sums: vec![Vec::new(); summed], ..Self::default() }
    }

    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::empty(self.sums.len()))
    }

    pub fn retain(&mut self, passes: &BooleanBuffer) {
        retain(&mut self.rows, passes);
        retain(&mut self.counts, passes);
        self.sums.iter_mut().for_each(|sums| retain(sums, passes));
    }

    /// Adds `row` with the count and sums of `source`'s row at `index`.
    #[inline]
    pub fn push_like(&mut self, row: Row, source: &Self, index: usize) {
        self.rows.push(row);
        self.counts.push(source.counts[index]);
        self.sums.iter_mut().zip(&source.sums).for_each(|(sums, source)| sums.push(source[index]));
    }
}

/// The keys of a batch of rows. Each row has a word for each key, and one that tells which keys are NULL.
pub struct Keys {
    width: usize,
    words: Vec<u64>,
}

impl Keys {
    pub const MAX: usize = 64;

    pub fn new(rows: usize, keys: usize) -> Self {
        Self { width: keys + 1, words: vec![0; rows * (keys + 1)] }
    }

    #[inline]
    pub fn set(&mut self, row: usize, key: usize, value: Option<u64>) {
        match value {
            Some(value) => self.words[row * self.width + 1 + key] = value,
            None => self.words[row * self.width] |= 1 << key,
        }
    }
}

/// An open-addressed table from keys to groups.
pub struct Groups {
    tally: Tally,
    keys: Vec<u64>,
    /// One more than a group's index, or 0.
    slots: Vec<u32>,
    hasher: foldhash::fast::RandomState,
    rows_added: usize,
}

impl Groups {
    pub fn new(summed: usize) -> Self {
        Self {
            tally: Tally::empty(summed),
            keys: Vec::new(),
            slots: vec![0; 1024],
            hasher: Default::default(),
            rows_added: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.tally.rows.len()
    }

    /// Whether grouping has left clearly fewer rows than it was given.
    pub fn pays(&self) -> bool {
        self.len() * 4 <= self.rows_added * 3
    }

    /// The slot that holds `key`, or the free one where it belongs.
    #[inline]
    fn slot(&self, key: &[u64]) -> usize {
        use std::hash::{BuildHasher, Hasher};
        let mut hasher = self.hasher.build_hasher();
        key.iter().for_each(|&word| hasher.write_u64(word));
        let mut slot = hasher.finish() as usize;
        loop {
            slot &= self.slots.len() - 1;
            let Some(group) = (self.slots[slot] as usize).checked_sub(1) else { return slot };
            if self.keys[group * key.len()..][..key.len()].iter().eq(key) {
                return slot;
            }
            slot += 1;
        }
    }

    pub fn add(&mut self, tally: &Tally, keys: &Keys) {
        self.rows_added += tally.rows.len();
        for (index, key) in keys.words.chunks_exact(keys.width).enumerate() {
            let slot = self.slot(key);
            if let Some(group) = (self.slots[slot] as usize).checked_sub(1) {
                self.tally.counts[group] += tally.counts[index];
                for (sums, added) in self.tally.sums.iter_mut().zip(&tally.sums) {
                    sums[group] = added[index]
                        .map(|added| added.wrapping_add(sums[group].unwrap_or(0)))
                        .or(sums[group]);
                }
                continue;
            }
            self.keys.extend_from_slice(key);
            self.tally.push_like(tally.rows[index], tally, index);
            self.slots[slot] = self.len() as u32;
            if self.len() * 2 > self.slots.len() {
                self.grow(keys.width);
            }
        }
    }

    fn grow(&mut self, width: usize) {
        self.slots = vec![0; self.slots.len() * 4];
        for group in 0..self.len() {
            let slot = self.slot(&self.keys[group * width..][..width]);
            self.slots[slot] = group as u32 + 1;
        }
    }

    pub fn take(&mut self) -> Tally {
        std::mem::replace(self, Self::new(self.tally.sums.len())).tally
    }
}
