//! One round of grouping in a scan.

use super::{
    builder::{Builder, GroupKey, words_of},
    grouping::{Groups, Keys, Tally},
};
use crate::tables::schema::key::Key;

/// More groups than this are passed on, to be grouped further by the query.
pub const MAX_GROUPS: usize = 1 << 18;

/// It stops when it does not pay.
pub struct Stage {
    keys: Vec<GroupKey>,
    pub groups: Groups,
    pub is_active: bool,
}

impl Stage {
    pub fn new(mut keys: Vec<GroupKey>, summed: usize, is_wanted: bool) -> Self {
        keys.retain(|key| key.0 != Key::Constant);
        keys.sort_unstable();
        keys.dedup();
        let all = keys.clone();
        keys.retain(|key| !all.iter().any(|finer| finer.0.refines(key.0)));
        let is_active = is_wanted
            && words_of(&keys) + summed <= Keys::MAX
            && keys.iter().all(|key| key.0 != Key::Row);
        Self {
            keys,
            groups: Groups::new(summed, MAX_GROUPS),
            is_active,
        }
    }

    /// Whether its groups can be added to those of other threads.
    pub fn has_portable_keys(&self) -> bool {
        self.keys.iter().all(|key| key.0.is_portable())
    }

    /// Takes in rows, and returns those that should go on now.
    pub fn add(&mut self, tally: Tally, builder: &mut Builder) -> Option<Tally> {
        if !self.is_active {
            return Some(tally);
        }
        self.group(tally, builder);
        (self.groups.len() > MAX_GROUPS).then(|| {
            self.is_active = self.groups.pays();
            self.groups.take()
        })
    }

    pub fn group(&mut self, mut tally: Tally, builder: &mut Builder) {
        let mut keys = builder.keys(&self.keys, &mut tally.rows);
        // A summed column is NULL in all rows of a group or in none, so its values can still be counted.
        for (place, sums) in (words_of(&self.keys)..).zip(&tally.sums) {
            let unknown = sums.iter().enumerate().filter(|(_, sum)| sum.is_none());
            unknown.for_each(|(row, _)| keys.set(row, place, None));
        }
        self.groups.add(&tally, &keys);
    }
}
