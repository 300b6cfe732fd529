//! Answers for the addresses that came lately. Each has one slot, so a lookup is one load, and memory is bounded.

use super::locations::Space;

const FIRST_SLOTS: usize = 1 << 12;
const MOST_SLOTS: usize = 1 << 16;
/// It grows if it misses more often.
const LOOKUPS_PER_MISS: usize = 16;
/// No space has this number.
const FREE: Space = Space(u64::MAX);

#[derive(Default)]
pub(super) struct AddressCache<T> {
    slots: Vec<(Space, u64, T)>,
    /// These two count since its size was last judged.
    lookups: usize,
    misses: usize,
}

impl<T: Copy + Default> AddressCache<T> {
    /// Neighbours in a page of code are neighbours here, so a hot loop takes few lines of the CPU's cache.
    #[inline(always)]
    fn slot(&self, space: Space, address: u64) -> usize {
        let page = (address >> 12 ^ space.0 << 20).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (page >> 40).wrapping_add(address) as usize & self.slots.len().wrapping_sub(1)
    }

    #[inline(always)]
    pub fn get(&mut self, space: Space, address: u64) -> Option<T> {
        self.lookups += 1;
        let &(known_space, known, answer) = self.slots.get(self.slot(space, address))?;
        ((known_space, known) == (space, address)).then_some(answer)
    }

    pub fn put(&mut self, space: Space, address: u64, answer: T) {
        self.misses += 1;
        if self.misses > self.slots.len() {
            let is_small = self.slots.is_empty() || self.misses * LOOKUPS_PER_MISS > self.lookups;
            if is_small && self.slots.len() < MOST_SLOTS {
                self.slots = vec![(FREE, 0, T::default()); (4 * self.slots.len()).max(FIRST_SLOTS)];
            }
            (self.lookups, self.misses) = (0, 0);
        }
        let slot = self.slot(space, address);
        self.slots[slot] = (space, address, answer);
    }
}
