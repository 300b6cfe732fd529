//! Interned call stacks. A stack is looked into once, however many samples have it.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    ops::Range,
};

use foldhash::{
    HashMap,
    quality::{FixedState, RandomState},
};

use super::{LocationId, Resolver, Row, StackEnd, dso::DsoKind, memory::HASH_MASK, resolver::Space};
use crate::format::{
    record::Mode,
    sample::{Layout, Sample, context},
};

pub type StackId = u32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Call {
    pub location: LocationId,
    /// The location is one byte before a return address, inside the call.
    pub is_return: bool,
}

struct Stack {
    calls: Range<usize>,
    end: StackEnd,
}

/// Two hashes. They are seeded at random, and 128 bits do not collide by chance.
type Fingerprint = [u64; 2];

#[derive(Default)]
pub(super) struct Stacks {
    /// By the chain as recorded, and by the calls of those that were moved to the first copies of their code.
    known: HashMap<Fingerprint, StackId>,
    hashers: [RandomState; 2],
    all: Vec<Stack>,
    calls: Vec<Call>,
    words: Vec<u64>,
}

impl Stacks {
    pub fn size(&self) -> usize {
        self.calls.len() + self.known.len()
    }

    #[inline]
    fn fingerprint(&self, value: impl Hash) -> Fingerprint {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(&value))
    }
}

impl Resolver<'_> {
    /// The sample's stack, if it recorded one.
    pub fn stack(&mut self, row: &Row) -> Option<StackId> {
        let (key, end) = self.read_stack(row)?;
        Some(self.stacks.known.get(&key).copied().unwrap_or_else(|| self.add_stack(key, end)))
    }

    /// The same for many, with their cache misses overlapped.
    pub fn stacks(&mut self, rows: &[Row]) -> Vec<Option<StackId>> {
        /// How many samples ahead a dump is asked for.
        const LEAD: usize = 2;
        let recording = self.recording;
        if recording.metadata.layouts.all().iter().any(Layout::has_stack_dump) {
            let stack = |(index, row)| {
                rows.get(index + LEAD).and_then(|next| recording.sample(next)).inspect(Sample::prefetch_dump);
                self.stack(row)
            };
            return rows.iter().enumerate().map(stack).collect();
        }
        // Chains are cheap to read again, so all lookups can follow one another.
        let keys: Vec<_> = rows.iter().map(|row| Some(self.read_stack(row)?.0)).collect();
        let known: Vec<_> = keys.iter().map(|key| self.stacks.known.get(key.as_ref()?).copied()).collect();
        let complete = |((known, key), row): ((Option<_>, Option<_>), _)| {
            known.or_else(|| self.stacks.known.get(&key?).copied().or_else(|| self.stack(row)))
        };
        known.into_iter().zip(keys).zip(rows).map(complete).collect()
    }

    /// Leaves the chain in `words`, after its spaces and its end, and returns its key.
    fn read_stack(&mut self, row: &Row) -> Option<(Fingerprint, StackEnd)> {
        let (user, kernel) = (self.space_of_user_frames(row), self.kernel_space(row));
        // A chain without a first marker is in the sample's own mode.
        let first = match self.recording.mode(row) {
            Some(Mode::User) => user,
            Some(Mode::Kernel) => kernel,
            _ => Space::NOWHERE,
        };
        let mut words = std::mem::take(&mut self.stacks.words);
        words.clear();
        words.extend([user.0, kernel.0, first.0, 0]);
        let stack = self.read_chain(row, user, &mut words).map(|end| {
            words[3] = end as u64;
            (self.stacks.fingerprint(&words[..]), end)
        });
        self.stacks.words = words;
        stack
    }

    fn add_stack(&mut self, key: Fingerprint, end: StackEnd) -> StackId {
        let words = std::mem::take(&mut self.stacks.words);
        let (user, kernel, mut space) = (Space(words[0]), Space(words[1]), Space(words[2]));
        let (start, mut is_return, mut is_moved) = (self.stacks.calls.len(), false, false);
        for &word in &words[4..] {
            match word {
                context::KERNEL => space = kernel,
                context::USER | context::USER_DEFERRED => space = user,
                context::LOWEST.. => space = Space::NOWHERE,
                // A null return address ends a chain of frame pointers.
                0 if is_return => {}
                address => {
                    let own = self.locate(space, address - u64::from(is_return));
                    let location = if self.keeps_addresses { own } else { self.first_copy(own) };
                    is_moved |= location != own;
                    self.stacks.calls.push(Call { location, is_return });
                }
            }
            is_return = word < context::LOWEST;
        }
        let stacks = &mut self.stacks;
        stacks.words = words;
        let mut stack = stacks.all.len() as u32;
        if is_moved {
            stack =
                *stacks.known.entry(stacks.fingerprint((&stacks.calls[start..], end as u8))).or_insert(stack);
        }
        if stack as usize == stacks.all.len() {
            stacks.all.push(Stack { calls: start..stacks.calls.len(), end });
        } else {
            stacks.calls.truncate(start);
        }
        stacks.known.insert(key, stack);
        stack
    }

    pub fn stack_end(&self, stack: StackId) -> StackEnd {
        self.stacks.all[stack as usize].end
    }

    /// A number that is equal for stacks through the same places in the same binaries, on any thread.
    pub fn stack_hash(&mut self, stack: StackId) -> u64 {
        let mut hasher = FixedState::default().build_hasher();
        for number in self.calls(stack) {
            let location = self.call(number).location;
            let address = self.locations[location as usize].address;
            match (self.map(location), self.dso(location).map(|dso| &dso.kind)) {
                (Some(map), Some(DsoKind::Jit(_))) => {
                    (map.dso, address, self.symbol(location)).hash(&mut hasher)
                }
                (Some(map), _) => {
                    (map.dso, address.wrapping_sub(map.range.start).wrapping_add(map.page_offset))
                        .hash(&mut hasher)
                }
                (None, _) => address.hash(&mut hasher),
            }
        }
        hasher.finish() & HASH_MASK
    }

    /// Numbers for [`Self::call`], leaf first.
    pub(super) fn calls(&self, stack: StackId) -> Range<usize> {
        self.stacks.all[stack as usize].calls.clone()
    }

    pub(super) fn call(&self, number: usize) -> Call {
        self.stacks.calls[number]
    }
}
