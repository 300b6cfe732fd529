//! Interned call stacks. A stack is looked into once, however many samples have it.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    ops::Range,
};

use foldhash::{
    HashMap,
    quality::{FixedState, RandomState},
};

use super::{
    LocationId, Resolver, Row, StackEnd, chain::Chain, dso::DsoKind, memory::HASH_MASK, resolver::Space,
};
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

#[derive(Clone)]
pub(super) struct Stack {
    calls: Range<usize>,
    /// As far as the numbers of the chain tell.
    pub end: StackEnd,
    /// The user calls, if the kernel found them by following frame pointers.
    pub by_frame_pointer: Range<usize>,
    /// Whether that chain went on after a null return address.
    pub has_null: bool,
}

/// All that decides a stack beside the words of its chain.
#[derive(Clone, Copy)]
struct Setting {
    user: Space,
    kernel: Space,
    mode: Option<Mode>,
    ip: Option<u64>,
    is_precise: bool,
    chain: Chain,
}

impl Setting {
    const WORDS: usize = 4;

    #[inline]
    fn words(self) -> [u64; Self::WORDS] {
        let Chain { end, is_by_frame_pointer } = self.chain;
        let mode = self.mode.map_or(0, |mode| mode as u8 + 1);
        let small = [
            mode,
            end as u8,
            is_by_frame_pointer.into(),
            self.is_precise.into(),
            self.ip.is_some().into(),
            0,
            0,
            0,
        ];
        [self.user.0, self.kernel.0, self.ip.unwrap_or(0), u64::from_le_bytes(small)]
    }

    fn own_space(self) -> Space {
        match self.mode {
            Some(Mode::User) => self.user,
            Some(Mode::Kernel) => self.kernel,
            _ => Space::NOWHERE,
        }
    }
}

/// Two hashes. They are seeded at random, and 128 bits do not collide by chance.
pub(super) type Fingerprint = [u64; 2];

#[derive(Default)]
pub(super) struct Stacks {
    /// By the chain as recorded, and by the calls of those that were mended or moved to the first copies of their code.
    known: HashMap<Fingerprint, StackId>,
    hashers: [RandomState; 2],
    all: Vec<Stack>,
    calls: Vec<Call>,
    words: Vec<u64>,
    /// The calls of the stack that is being added: those before its user part, and the rest.
    parts: [Vec<Call>; 2],
}

impl Stacks {
    pub fn size(&self) -> usize {
        self.calls.len() + self.known.len()
    }

    pub fn get(&self, stack: StackId) -> &Stack {
        &self.all[stack as usize]
    }

    #[inline]
    pub fn fingerprint(&self, value: impl Hash) -> Fingerprint {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(&value))
    }
}

impl Resolver<'_> {
    /// The sample's stack, if it recorded one.
    pub fn stack(&mut self, row: &Row) -> Option<StackId> {
        let (key, setting) = self.read_stack(row)?;
        Some(self.stacks.known.get(&key).copied().unwrap_or_else(|| self.add_stack(key, setting)))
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

    /// Leaves the chain in `words`, after its setting, and returns its key.
    fn read_stack(&mut self, row: &Row) -> Option<(Fingerprint, Setting)> {
        let (recording, user, kernel) =
            (self.recording, self.space_of_user_frames(row), self.kernel_space(row));
        let mut words = std::mem::take(&mut self.stacks.words);
        words.clear();
        words.extend([0; Setting::WORDS]);
        let stack = self.read_chain(row, user, &mut words).map(|chain| {
            let is_precise = recording.sample(row).is_some_and(|sample| sample.is_precise());
            let setting =
                Setting { user, kernel, mode: recording.mode(row), ip: recording.ip(row), is_precise, chain };
            words[..Setting::WORDS].copy_from_slice(&setting.words());
            (self.stacks.fingerprint(&words[..]), setting)
        });
        self.stacks.words = words;
        stack
    }

    /// Tells whether the chain went on after a null return address.
    fn locate_calls(&mut self, setting: Setting, parts: &mut [Vec<Call>; 2]) -> bool {
        let words = std::mem::take(&mut self.stacks.words);
        // A chain without a first marker is in the sample's own mode.
        let (mut space, mut is_user) = (setting.own_space(), setting.mode == Some(Mode::User));
        let (mut is_return, mut has_null) = (false, false);
        for (index, &word) in words.iter().enumerate().skip(Setting::WORDS) {
            match word {
                context::KERNEL => (space, is_user) = (setting.kernel, !parts[1].is_empty()),
                context::USER | context::USER_DEFERRED => (space, is_user) = (setting.user, true),
                context::LOWEST.. => (space, is_user) = (Space::NOWHERE, !parts[1].is_empty()),
                // A null return address ends a chain of frame pointers.
                0 if is_return => has_null |= is_user && index + 1 < words.len(),
                address => {
                    let location = self.locate(space, address - u64::from(is_return));
                    parts[usize::from(is_user)].push(Call { location, is_return });
                }
            }
            is_return = word < context::LOWEST;
        }
        self.stacks.words = words;
        has_null
    }

    /// Tells whether the calls may now differ from the chain.
    fn mend(&mut self, setting: Setting, [inner, user]: &mut [Vec<Call>; 2]) -> bool {
        let is_powerpc = self.recording.metadata.features.is_powerpc();
        if is_powerpc {
            self.drop_stale_link(inner);
            self.drop_stale_link(user);
        }
        let Some(ip) = setting.ip else { return is_powerpc };
        let leaf = self.locate(setting.own_space(), ip);
        if inner.first().or(user.first()) == Some(&Call { location: leaf, is_return: false }) {
            return is_powerpc;
        }
        // A sample of unknown mode is in no mapping, though its chain may say more.
        let first = if inner.is_empty() { user.first_mut() } else { inner.first_mut() };
        match first.filter(|first| self.locations[first.location as usize].address == ip) {
            Some(first) => first.location = leaf,
            None if setting.mode == Some(Mode::User) => {
                // The interrupt came after the program had entered the kernel.
                inner.clear();
                self.put_leaf(leaf, setting.is_precise, user);
            }
            None => self.put_leaf(leaf, setting.is_precise && setting.mode == Some(Mode::Kernel), inner),
        }
        true
    }

    fn add_stack(&mut self, key: Fingerprint, setting: Setting) -> StackId {
        let mut parts = std::mem::take(&mut self.stacks.parts);
        let has_null = self.locate_calls(setting, &mut parts);
        let mut is_changed = self.mend(setting, &mut parts);
        let start = self.stacks.calls.len();
        let end = start + parts[0].len() + parts[1].len();
        let by_frame_pointer =
            if setting.chain.is_by_frame_pointer { start + parts[0].len() } else { end }..end;
        for call in parts.iter_mut().flat_map(|part| part.drain(..)) {
            let location = if self.keeps_addresses { call.location } else { self.first_copy(call.location) };
            is_changed |= location != call.location;
            self.stacks.calls.push(Call { location, ..call });
        }
        let stacks = &mut self.stacks;
        stacks.parts = parts;
        let mut stack = stacks.all.len() as u32;
        if is_changed {
            let content = (&stacks.calls[start..], setting.chain.end, by_frame_pointer.len(), has_null);
            stack = *stacks.known.entry(stacks.fingerprint(content)).or_insert(stack);
        }
        if stack as usize == stacks.all.len() {
            stacks.all.push(Stack { calls: start..end, end: setting.chain.end, by_frame_pointer, has_null });
        } else {
            stacks.calls.truncate(start);
        }
        stacks.known.insert(key, stack);
        stack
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
    pub fn calls(&self, stack: StackId) -> Range<usize> {
        self.stacks.all[stack as usize].calls.clone()
    }

    pub(super) fn call(&self, number: usize) -> Call {
        self.stacks.calls[number]
    }
}
