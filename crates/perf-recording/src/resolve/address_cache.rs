//! Answers for the addresses that came lately. Each has one slot, so a lookup is one load, and memory is bounded.

use super::locations::Space;

const FIRST_SLOTS: usize = 1 << 10;
const MOST_SLOTS: usize = 1 << 16;
/// No space has this number.
const FREE: Space = Space(u64::MAX);

pub(super) struct AddressCache<T> {
    slots: Vec<(Space, u64, T)>,
    /// Since it last grew.
    misses: usize,
}

impl<T: Copy + Default> Default for AddressCache<T> {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            misses: 0,
        }
    }
}

impl<T: Copy + Default> AddressCache<T> {
    #[inline(always)]
    fn slot(&self, space: Space, address: u64) -> usize {
        let mixed = (address ^ space.0 << 20).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed >> 40) as usize & self.slots.len().wrapping_sub(1)
    }

    #[inline(always)]
    pub fn get(&self, space: Space, address: u64) -> Option<T> {
        let &(known_space, known, answer) = self.slots.get(self.slot(space, address))?;
        ((known_space, known) == (space, address)).then_some(answer)
    }

    pub fn put(&mut self, space: Space, address: u64, answer: T) {
        self.misses += 1;
        if self.misses > self.slots.len() && self.slots.len() < MOST_SLOTS {
            let count = (4 * self.slots.len()).max(FIRST_SLOTS);
            (self.slots, self.misses) = (vec![(FREE, 0, T::default()); count], 0);
        }
        let slot = self.slot(space, address);
        self.slots[slot] = (space, address, answer);
    }
}
