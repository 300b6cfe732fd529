//! Interned call stacks. A stack is looked into once, however many samples have it.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    ops::Range,
    sync::LazyLock,
};

use foldhash::{
    HashMap,
    quality::{FixedState, RandomState},
};

use super::{
    calls::{Call, Setting},
    chain::{has_plain_chain, read_chain, space_of_user_frames},
    function_keys::Representatives,
    locations::Locations,
    memory::HASH_MASK,
    stack_end::StackEnd,
    unwinder::Unwinder,
};
use crate::{
    format::{
        sample::{Field, Layout, Sample},
        uapi::PERF_CONTEXT_USER_DEFERRED,
    },
    recording::row::Row,
    state::dso::DsoKind,
};

pub type StackId = u32;

#[derive(Clone)]
pub(crate) struct Stack {
    calls: Range<usize>,
    /// As far as the numbers of the chain tell.
    pub end: StackEnd,
    /// The user calls, if the kernel found them by following frame pointers.
    pub by_frame_pointer: Range<usize>,
    /// Whether that chain went on after a null return address.
    pub has_null: bool,
    /// These two are worked out on first use.
    hash: Option<u64>,
    pub judged_end: Option<StackEnd>,
}

/// Two hashes. They are seeded at random, and 128 bits do not collide by chance.
pub type Fingerprint = [u64; 2];

static HASHERS: LazyLock<[RandomState; 2]> = LazyLock::new(Default::default);

#[inline]
pub(crate) fn fingerprint(value: impl Hash) -> Fingerprint {
    HASHERS.each_ref().map(|hasher| hasher.hash_one(&value))
}

/// How much the calls of a stack must tell. The less it is, the more work they share.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Precision {
    #[default]
    Address,
    /// The byte of the file, wherever a process had mapped it.
    Code,
    /// The symbol and the file.
    Function,
}

#[derive(Default)]
pub struct Stacks {
    pub precision: Precision,
    unwinder: Unwinder,
    /// By the chain as recorded, and by the calls of those that were mended or moved to canonical locations.
    known: HashMap<Fingerprint, StackId>,
    representatives: Representatives,
    all: Vec<Stack>,
    calls: Vec<Call>,
    words: Vec<u64>,
    /// The calls of the stack that is being added: those before its user part, and the rest.
    parts: [Vec<Call>; 2],
}

impl Stacks {
    /// Makes every [`StackId`] invalid.
    pub(crate) fn clear(&mut self) {
        *self = Self {
            precision: self.precision,
            ..Self::default()
        };
    }

    pub fn size(&self) -> usize {
        self.calls.len() + self.known.len()
    }

    pub(crate) fn get(&self, stack: StackId) -> &Stack {
        &self.all[stack as usize]
    }

    pub(crate) fn get_mut(&mut self, stack: StackId) -> &mut Stack {
        &mut self.all[stack as usize]
    }

    /// The sample's stack, if it recorded one.
    pub fn stack(&mut self, locations: &mut Locations, row: &Row) -> Option<StackId> {
        let setting = self.read_stack(locations, row)?;
        let key = fingerprint(&self.words[..]);
        Some(
            self.known
                .get(&key)
                .copied()
                .unwrap_or_else(|| self.add_stack(locations, key, setting)),
        )
    }

    /// The same for many, with their cache misses overlapped.
    pub fn stacks(&mut self, locations: &mut Locations, rows: &[Row]) -> Vec<Option<StackId>> {
        /// How many samples ahead a dump is asked for.
        const LEAD: usize = 2;
        let recording = locations.recording;
        if recording
            .metadata
            .layouts
            .all()
            .iter()
            .any(Layout::has_stack_dump)
        {
            let stack = |(index, row)| {
                rows.get(index + LEAD)
                    .and_then(|next| recording.sample(next))
                    .inspect(Sample::prefetch_dump);
                self.stack(locations, row)
            };
            return rows.iter().enumerate().map(stack).collect();
        }
        // Chains are cheap to read again, so all lookups can follow one another.
        let keys: Vec<_> = rows
            .iter()
            .map(|row| {
                self.read_stack(locations, row)
                    .map(|_| fingerprint(&self.words[..]))
            })
            .collect();
        let known: Vec<_> = keys
            .iter()
            .map(|key| self.known.get(key.as_ref()?).copied())
            .collect();
        let complete = |((known, key), row): ((Option<_>, Option<_>), _)| {
            known.or_else(|| {
                self.known
                    .get(&key?)
                    .copied()
                    .or_else(|| self.stack(locations, row))
            })
        };
        known
            .into_iter()
            .zip(keys)
            .zip(rows)
            .map(complete)
            .collect()
    }

    /// Equal only for samples with the same stack, which it does not make. Without generated code, all threads agree on it.
    #[inline(always)]
    pub fn chain_key(&mut self, locations: &mut Locations, row: &Row) -> Option<Fingerprint> {
        let sample = locations.recording.sample(row)?;
        let plain = has_plain_chain(row, sample.layout)
            .then(|| sample.callchain())
            .flatten();
        let is_deferred = |chain: &[u8]| {
            chain.len() >= 16
                && sample.endian().u64(chain, chain.len() - 16) == Some(PERF_CONTEXT_USER_DEFERRED)
        };
        let (Some(chain), Some(ip)) = (
            plain.filter(|chain| !is_deferred(chain)),
            sample.word(Field::Ip),
        ) else {
            return self.key_of_words(locations, row);
        };
        let (user, kernel) = (
            space_of_user_frames(locations, row),
            locations.kernel_space(row),
        );
        let mode = locations
            .recording
            .mode(row)
            .map_or(0, |mode| mode as u64 + 1);
        let small = mode << 17 | u64::from(sample.is_precise()) << 16 | u64::from(row.owner);
        let setting = [[user.0, kernel.0], [ip, small]]
            .map(|[low, high]| u128::from(high) << 64 | u128::from(low));
        Some(HASHERS.each_ref().map(|seeds| {
            let mut hasher = seeds.build_hasher();
            setting
                .into_iter()
                .for_each(|words| hasher.write_u128(words));
            hasher.write(chain);
            hasher.finish()
        }))
    }

    #[inline(never)]
    fn key_of_words(&mut self, locations: &mut Locations, row: &Row) -> Option<Fingerprint> {
        self.read_stack(locations, row)?;
        Some(fingerprint(&self.words[..]))
    }

    /// Adds the sample's stack without looking for an equal one, so that [`Self::pop`] can take it away again.
    pub(crate) fn push(&mut self, locations: &mut Locations, row: &Row) -> Option<StackId> {
        let setting = self.read_stack(locations, row)?;
        let (stack, _) = self.push_calls(locations, setting);
        self.all.push(stack);
        Some(self.all.len() as u32 - 1)
    }

    pub(crate) fn pop(&mut self) {
        if let Some(last) = self.all.pop() {
            self.calls.truncate(last.calls.start);
        }
    }

    /// Leaves the chain in `words`, after its setting.
    fn read_stack(&mut self, locations: &mut Locations, row: &Row) -> Option<Setting> {
        let (recording, user, kernel) = (
            locations.recording,
            space_of_user_frames(locations, row),
            locations.kernel_space(row),
        );
        let mut words = std::mem::take(&mut self.words);
        words.clear();
        words.extend([0; Setting::WORDS]);
        let stack = read_chain(locations, &mut self.unwinder, row, user, &mut words).map(|chain| {
            let is_precise = recording
                .sample(row)
                .is_some_and(|sample| sample.is_precise());
            let setting = Setting {
                user,
                kernel,
                mode: recording.mode(row),
                ip: recording.ip(row),
                is_precise,
                chain,
            };
            words[..Setting::WORDS].copy_from_slice(&setting.words());
            setting
        });
        self.words = words;
        stack
    }

    /// Appends the calls of the chain in `words`. Also tells whether other chains may have the same calls.
    fn push_calls(&mut self, locations: &mut Locations, setting: Setting) -> (Stack, bool) {
        let (mut parts, mut is_changed) = (std::mem::take(&mut self.parts), false);
        let needs_mending = !setting.leads(&self.words[Setting::WORDS..])
            || locations.recording.metadata.features.is_powerpc();
        let shares_code = self.precision != Precision::Address;
        let has_null = if self.precision == Precision::Function && !needs_mending {
            setting.locate_calls(&self.words, &mut parts, |space, address, is_return| {
                self.representatives
                    .locate(locations, space, address, is_return)
            })
        } else if shares_code && !needs_mending {
            setting.locate_calls(&self.words, &mut parts, |space, address, _| {
                let (location, is_moved) = locations.locate_code(space, address);
                is_changed |= is_moved;
                location
            })
        } else {
            let has_null = setting.locate_calls(&self.words, &mut parts, |space, address, _| {
                locations.locate(space, address)
            });
            is_changed = setting.mend(locations, &mut parts);
            for call in parts.iter_mut().flatten().filter(|_| shares_code) {
                let location = locations.canonical(call.location);
                is_changed |= std::mem::replace(&mut call.location, location) != location;
            }
            has_null
        };
        let (start, inner) = (self.calls.len(), parts[0].len());
        parts.iter_mut().for_each(|part| self.calls.append(part));
        self.parts = parts;
        let end = self.calls.len();
        let stack = Stack {
            calls: start..end,
            end: setting.chain.end,
            by_frame_pointer: if setting.chain.is_by_frame_pointer {
                start + inner
            } else {
                end
            }..end,
            has_null,
            hash: None,
            judged_end: None,
        };
        (stack, is_changed)
    }

    fn add_stack(
        &mut self,
        locations: &mut Locations,
        key: Fingerprint,
        setting: Setting,
    ) -> StackId {
        let (stack, is_changed) = self.push_calls(locations, setting);
        let mut id = self.all.len() as u32;
        if is_changed {
            let calls = &self.calls[stack.calls.clone()];
            let content = (
                calls,
                stack.end,
                stack.by_frame_pointer.len(),
                stack.has_null,
            );
            id = *self.known.entry(fingerprint(content)).or_insert(id);
        }
        if id as usize == self.all.len() {
            self.all.push(stack);
        } else {
            self.calls.truncate(stack.calls.start);
        }
        self.known.insert(key, id);
        id
    }

    /// A number that is equal for stacks through the same places in the same binaries, on any thread.
    pub fn stack_hash(&mut self, locations: &mut Locations, stack: StackId) -> u64 {
        if let Some(known) = self.get(stack).hash {
            return known;
        }
        let mut hasher = FixedState::default().build_hasher();
        for number in self.calls(stack) {
            let location = self.call(number).location;
            let address = locations.get(location).address;
            match (
                locations.map(location),
                locations.dso(location).map(|dso| &dso.kind),
            ) {
                (Some(map), Some(DsoKind::Jit(_))) => {
                    (map.dso, address, locations.symbol(location)).hash(&mut hasher)
                }
                (Some(map), _) => (
                    map.dso,
                    address
                        .wrapping_sub(map.range.start)
                        .wrapping_add(map.page_offset),
                )
                    .hash(&mut hasher),
                (None, _) => address.hash(&mut hasher),
            }
        }
        *self.all[stack as usize]
            .hash
            .insert(hasher.finish() & HASH_MASK)
    }

    /// Numbers for `Self::call`, leaf first.
    pub fn calls(&self, stack: StackId) -> Range<usize> {
        self.all[stack as usize].calls.clone()
    }

    pub(crate) fn calls_of(&self, stack: StackId) -> &[Call] {
        &self.calls[self.calls(stack)]
    }

    pub(crate) fn call(&self, number: usize) -> Call {
        self.calls[number]
    }
}
