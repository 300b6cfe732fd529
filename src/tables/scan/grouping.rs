//! Grouping rows by their keys inside a scan, so that only one row of each group is named.

use std::{
    hash::{BuildHasher, Hasher},
    ops::Range,
};

use datafusion::arrow::buffer::BooleanBuffer;
use perf_recording::{
    format::bytes::prefetch,
    recording::row::{Part, Row},
};

/// Rows that each stand for `counts` rows, with the sums of some columns over those.
#[derive(Default)]
pub struct Tally {
    pub rows: Vec<Row>,
    pub counts: Vec<i64>,
    pub sums: Vec<Vec<Option<i64>>>,
}

pub fn retain<T>(items: &mut Vec<T>, passes: &BooleanBuffer) {
    if passes.count_set_bits() < passes.len() {
        for (kept, index) in passes.set_indices().enumerate() {
            items.swap(kept, index);
        }
        items.truncate(passes.count_set_bits());
    }
}

impl Tally {
    pub fn empty(summed: usize) -> Self {
        Self {
            sums: vec![Vec::new(); summed],
            ..Self::default()
        }
    }

    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::empty(self.sums.len()))
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        let sums = self
            .sums
            .iter()
            .map(|sums| sums[range.clone()].to_vec())
            .collect();
        Self {
            rows: self.rows[range.clone()].to_vec(),
            counts: self.counts[range].to_vec(),
            sums,
        }
    }

    pub fn append(&mut self, later: Self) {
        self.rows.extend(later.rows);
        self.counts.extend(later.counts);
        self.sums
            .iter_mut()
            .zip(later.sums)
            .for_each(|(sums, later)| sums.extend(later));
    }

    pub fn select(&self, rows: &[usize]) -> Self {
        fn pick<T: Copy>(items: &[T], rows: &[usize]) -> Vec<T> {
            rows.iter().map(|&row| items[row]).collect()
        }
        Self {
            rows: pick(&self.rows, rows),
            counts: pick(&self.counts, rows),
            sums: self.sums.iter().map(|sums| pick(sums, rows)).collect(),
        }
    }

    /// Adds a row for each part of `source`'s row at `index`, with its count and sums.
    #[inline]
    pub fn extend_like(&mut self, parts: impl Iterator<Item = Part>, source: &Self, index: usize) {
        let mut row = source.rows[index];
        self.rows.extend(parts.map(|part| {
            row.set_part(part);
            row
        }));
        self.counts.resize(self.rows.len(), source.counts[index]);
        for (sums, source) in self.sums.iter_mut().zip(&source.sums) {
            sums.resize(self.rows.len(), source[index]);
        }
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
        Self {
            width: keys + 1,
            words: vec![0; rows * (keys + 1)],
        }
    }

    pub fn of(&self, row: usize) -> &[u64] {
        &self.words[row * self.width..][..self.width]
    }

    pub fn select(&self, rows: &[usize]) -> Self {
        let mut words = Vec::with_capacity(rows.len() * self.width);
        rows.iter()
            .for_each(|&row| words.extend_from_slice(self.of(row)));
        Self {
            width: self.width,
            words,
        }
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
    summed: usize,
    rows: Vec<Row>,
    /// For each group, side by side since they are read together: its key, its count, its sums, and which sums are known.
    words: Vec<u64>,
    /// The low half of a key's hash, and one more than its group's index. Free slots are 0.
    slots: Vec<(u32, u32)>,
    hasher: foldhash::fast::RandomState,
    rows_added: usize,
    /// How many groups it is expected to hold at most.
    room: usize,
}

impl Groups {
    pub fn new(summed: usize, room: usize) -> Self {
        Self {
            summed,
            room,
            rows: Vec::new(),
            words: Vec::new(),
            slots: vec![(0, 0); 1024],
            hasher: Default::default(),
            rows_added: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// The row that stands for each group, in the order in which the groups began.
    pub fn rows_mut(&mut self) -> &mut [Row] {
        &mut self.rows
    }

    /// Whether grouping has left clearly fewer rows than it was given.
    pub fn pays(&self) -> bool {
        self.len() * 4 <= self.rows_added * 3
    }

    /// Whether it has not paid so far, and too few of the `expected` rows are left for that to change.
    pub fn will_not_pay(&self, expected: usize) -> bool {
        const TRIAL: usize = 1 << 14;
        self.len() > TRIAL && !self.pays() && expected < 8 * self.rows_added
    }

    pub fn add(&mut self, tally: &Tally, keys: &Keys) {
        // With these numbers known, the loops over keys and sums unroll.
        match (keys.width, self.summed) {
            (2, 0) => self.add_shaped(tally, keys, 2, 0),
            (3, 0) => self.add_shaped(tally, keys, 3, 0),
            (3, 1) => self.add_shaped(tally, keys, 3, 1),
            (4, 1) => self.add_shaped(tally, keys, 4, 1),
            (5, 1) => self.add_shaped(tally, keys, 5, 1),
            (2, 1) => self.add_shaped(tally, keys, 2, 1),
            (width, summed) => self.add_shaped(tally, keys, width, summed),
        }
    }

    #[inline(always)]
    fn add_shaped(&mut self, tally: &Tally, keys: &Keys, width: usize, summed: usize) {
        const FITS_IN_CACHE: usize = 4096;
        /// So many rows ahead their groups are asked for, and twice as many ahead their slots.
        const LEAD: usize = 12;
        let stride = width + summed + 2;
        let hash = |key: &[u64]| {
            let mut hasher = self.hasher.build_hasher();
            for &word in key {
                hasher.write_u64(word);
            }
            hasher.finish() as u32
        };
        let mut hashes = vec![0; tally.rows.len()];
        for (place, key) in hashes.iter_mut().zip(keys.words.chunks_exact(width)) {
            *place = hash(key);
        }
        let is_large = self.len() > FITS_IN_CACHE;
        if is_large && self.rows.capacity() < self.room {
            // Pages cost nothing until they are touched, whereas each doubling would leave a copy behind.
            self.rows.reserve(self.room);
            self.words.reserve(self.room * stride);
        }
        self.rows_added += hashes.len();
        for (index, (key, &hash)) in keys.words.chunks_exact(width).zip(&hashes).enumerate() {
            if is_large && let Some(later) = hashes.get(index..index + 2 * LEAD) {
                let slot = |hash: u32| hash as usize & (self.slots.len() - 1);
                prefetch(&self.slots, slot(later[2 * LEAD - 1]));
                let end = self.slots[slot(later[LEAD])].1 as usize * stride;
                [stride, 1]
                    .into_iter()
                    .for_each(|back| prefetch(&self.words, end.wrapping_sub(back)));
            }
            let group = self.find_or_add(key, hash, stride, &tally.rows[index]);
            let [count, sums @ .., known] =
                &mut self.words[group * stride + width..][..stride - width]
            else {
                continue;
            };
            *count += tally.counts[index] as u64;
            let mut has_wrapped = false;
            for (place, (sum, added)) in sums.iter_mut().zip(&tally.sums[..summed]).enumerate() {
                let (total, wraps) = sum.cast_signed().overflowing_add(added[index].unwrap_or(0));
                (*sum, has_wrapped) = (total.cast_unsigned(), has_wrapped | wraps);
                *known |= u64::from(added[index].is_some()) << place;
            }
            if has_wrapped {
                self.split(group, width, tally, index);
            }
        }
    }

    /// Leaves only the row at `index` in its group. What the group held before becomes one that takes no more rows.
    #[cold]
    fn split(&mut self, group: usize, width: usize, tally: &Tally, index: usize) {
        let stride = width + self.summed + 2;
        let (open, closed) = (group * stride, self.words.len());
        self.rows.push(self.rows[group]);
        self.words.extend_from_within(open..open + stride);
        let figures = [tally.counts[index]]
            .into_iter()
            .chain(tally.sums.iter().map(|sums| sums[index].unwrap_or(0)));
        for (place, figure) in (width..).zip(figures.map(i64::cast_unsigned)) {
            self.words[closed + place] = self.words[closed + place].wrapping_sub(figure);
            self.words[open + place] = figure;
        }
    }

    #[inline(always)]
    fn find_or_add(&mut self, key: &[u64], hash: u32, stride: usize, row: &Row) -> usize {
        let mut slot = hash as usize;
        loop {
            slot &= self.slots.len() - 1;
            let Some(group) = (self.slots[slot].1 as usize).checked_sub(1) else {
                break;
            };
            if self.slots[slot].0 == hash
                && self.words[group * stride..][..key.len()]
                    .iter()
                    .zip(key)
                    .all(|(a, b)| a == b)
            {
                return group;
            }
            slot += 1;
        }
        self.rows.push(*row);
        self.words.extend_from_slice(key);
        self.words.resize(self.len() * stride, 0);
        self.slots[slot] = (hash, self.len() as u32);
        if self.len() * 2 > self.slots.len() {
            self.grow();
        }
        self.len() - 1
    }

    fn grow(&mut self) {
        let mut slots = vec![(0, 0); self.slots.len() * if self.len() < 1 << 14 { 4 } else { 2 }];
        for &entry in self.slots.iter().filter(|entry| entry.1 != 0) {
            let mut slot = entry.0 as usize & (slots.len() - 1);
            while slots[slot].1 != 0 {
                slot = (slot + 1) & (slots.len() - 1);
            }
            slots[slot] = entry;
        }
        self.slots = slots;
    }

    /// The groups with their keys, to be added to another table.
    pub fn take_with_keys(&mut self) -> (Tally, Keys) {
        let stride = (self.words.len() / self.len().max(1)).max(self.summed + 3);
        let width = stride - self.summed - 2;
        let keys = self
            .words
            .chunks_exact(stride)
            .flat_map(|group| &group[..width]);
        let keys = Keys {
            width,
            words: keys.copied().collect(),
        };
        (self.take(), keys)
    }

    pub fn take(&mut self) -> Tally {
        let Self {
            summed,
            rows,
            words,
            ..
        } = std::mem::replace(self, Self::new(self.summed, self.room));
        let stride = (words.len() / rows.len().max(1)).max(1);
        let figures = || {
            words
                .chunks_exact(stride)
                .map(|group| &group[stride - summed - 2..])
        };
        let sums = |place: usize| {
            figures()
                .map(|figures| {
                    (figures[summed + 1] >> place & 1 == 1).then_some(figures[1 + place] as i64)
                })
                .collect()
        };
        Tally {
            counts: figures().map(|figures| figures[0] as i64).collect(),
            sums: (0..summed).map(sums).collect(),
            rows,
        }
    }
}
