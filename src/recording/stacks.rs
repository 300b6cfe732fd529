//! Interned call stacks and their frames. A stack is symbolized once, however many samples have it.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    ops::Range,
};

use foldhash::{
    HashMap, HashSet,
    quality::{FixedState, RandomState},
};

use super::{
    LocationId, Resolver, Row, StackEnd,
    dso::DsoKind,
    memory::HASH_MASK,
    resolver::{Location, NameId, Space},
};
use crate::{
    format::{record::Mode, sample::context},
    symbols::unwind::Step,
};

pub type StackId = u32;

#[derive(Clone, Copy)]
struct Call {
    location: LocationId,
    /// The location is one byte before a return address, inside the call.
    is_return: bool,
}

struct Stack {
    calls: Range<usize>,
    end: StackEnd,
    /// Without and with inlined functions.
    frames: [Option<Range<u32>>; 2],
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub location: LocationId,
    pub is_return: bool,
    pub name: Option<NameId>,
    pub depth: u32,
    /// The depth if inlined functions are not counted.
    pub call_depth: u32,
    /// Its place among the functions at its location, innermost first.
    pub level: u16,
    pub is_inlined: bool,
    /// Whether another frame of the stack stands for the same function.
    pub is_repeated: bool,
}

#[derive(Default)]
pub(super) struct Stacks {
    /// By two hashes of the chain. They are seeded at random, and 128 bits do not collide by chance.
    by_chain: HashMap<[u64; 2], StackId>,
    hashers: [RandomState; 2],
    all: Vec<Stack>,
    calls: Vec<Call>,
    frames: Vec<Frame>,
    words: Vec<u64>,
    functions: HashSet<(Option<NameId>, Option<NameId>)>,
    dso_names: HashMap<u32, NameId>,
    /// By location, and whether it lies before a return address.
    pub steps: HashMap<(LocationId, bool), Option<Step>>,
}

impl Stacks {
    pub fn size(&self) -> usize {
        self.calls.len() + self.frames.len()
    }
}

impl Resolver<'_> {
    /// The sample's stack, if it recorded one.
    pub fn stack(&mut self, row: &Row) -> Option<StackId> {
        let (key, end) = self.read_stack(row)?;
        Some(self.stacks.by_chain.get(&key).copied().unwrap_or_else(|| self.add_stack(key, end)))
    }

    /// The same for many. Lookups that follow one another overlap their cache misses.
    pub fn stacks(&mut self, rows: &[Row]) -> Vec<Option<StackId>> {
        let keys: Vec<_> = rows.iter().map(|row| Some(self.read_stack(row)?.0)).collect();
        let known: Vec<_> = keys.iter().map(|key| self.stacks.by_chain.get(key.as_ref()?).copied()).collect();
        let complete = |((known, key), row): ((Option<_>, Option<_>), _)| {
            known.or_else(|| self.stacks.by_chain.get(&key?).copied().or_else(|| self.stack(row)))
        };
        known.into_iter().zip(keys).zip(rows).map(complete).collect()
    }

    /// Leaves the chain in `words`, after its spaces and its end, and returns its key.
    fn read_stack(&mut self, row: &Row) -> Option<([u64; 2], StackEnd)> {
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
            let key = self.stacks.hashers.each_ref().map(|hasher| hasher.hash_one(&words[..]));
            (key, end)
        });
        self.stacks.words = words;
        stack
    }

    fn add_stack(&mut self, key: [u64; 2], end: StackEnd) -> StackId {
        let words = std::mem::take(&mut self.stacks.words);
        let (user, kernel, mut space) = (Space(words[0]), Space(words[1]), Space(words[2]));
        let (start, mut is_return) = (self.stacks.calls.len(), false);
        for &word in &words[4..] {
            match word {
                context::KERNEL => space = kernel,
                context::USER | context::USER_DEFERRED => space = user,
                context::LOWEST.. => space = Space::NOWHERE,
                // A null return address ends a chain of frame pointers.
                0 if is_return => {}
                address => {
                    let location = self.locate(space, address - u64::from(is_return));
                    self.stacks.calls.push(Call { location, is_return });
                }
            }
            is_return = word < context::LOWEST;
        }
        let stacks = &mut self.stacks;
        stacks.words = words;
        stacks.all.push(Stack { calls: start..stacks.calls.len(), end, frames: [None, None] });
        stacks.by_chain.insert(key, stacks.all.len() as u32 - 1);
        stacks.all.len() as u32 - 1
    }

    pub fn stack_end(&self, stack: StackId) -> StackEnd {
        self.stacks.all[stack as usize].end
    }

    /// A number that is equal for stacks through the same places in the same binaries, on any thread.
    pub fn stack_hash(&mut self, stack: StackId) -> u64 {
        let mut hasher = FixedState::default().build_hasher();
        for index in self.stacks.all[stack as usize].calls.clone() {
            let location = self.stacks.calls[index].location;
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

    /// Numbers for [`Self::frame`], leaf first.
    pub fn frames(&mut self, stack: StackId, with_inlined: bool) -> Range<u32> {
        if let Some(known) = &self.stacks.all[stack as usize].frames[usize::from(with_inlined)] {
            return known.clone();
        }
        let start = self.stacks.frames.len();
        for (call_depth, index) in self.stacks.all[stack as usize].calls.clone().enumerate() {
            let Call { location, is_return } = self.unless_signal_return(self.stacks.calls[index]);
            let sources = with_inlined.then(|| self.sources(location)).flatten();
            let inlined =
                sources.as_deref().and_then(<[_]>::split_last).map_or(&[][..], |(_, inlined)| inlined);
            let names = inlined.iter().map(|source| source.function).chain([self.function(location).name]);
            for (level, name) in names.enumerate() {
                let depth = (self.stacks.frames.len() - start) as u32;
                let (call_depth, is_inlined, level) =
                    (call_depth as u32, level < inlined.len(), level as u16);
                self.stacks.frames.push(Frame {
                    location,
                    is_return,
                    name,
                    depth,
                    call_depth,
                    level,
                    is_inlined,
                    is_repeated: false,
                });
            }
        }
        self.mark_repeats(start);
        let frames = start as u32..self.stacks.frames.len() as u32;
        self.stacks.all[stack as usize].frames[usize::from(with_inlined)] = Some(frames.clone());
        frames
    }

    /// A chain of frame pointers does not mark the return from a signal handler, before which lies only padding.
    fn unless_signal_return(&mut self, call: Call) -> Call {
        let is_padding = call.is_return && self.function(call.location).name.is_none();
        let Location { map, address, .. } = self.locations[call.location as usize];
        match map.zip(is_padding.then(|| self.in_binary(call.location)).flatten()) {
            Some((map, (binary, in_binary))) if binary.is_signal_return(in_binary.wrapping_add(1)) => {
                Call { location: self.location_in(map, address + 1), is_return: false }
            }
            _ => call,
        }
    }

    /// Real frames are marked first, so that each function keeps one unmarked frame with or without the inlined ones.
    fn mark_repeats(&mut self, start: usize) {
        self.stacks.functions.clear();
        for is_inlined in [false, true] {
            for index in start..self.stacks.frames.len() {
                let frame = self.stacks.frames[index];
                if frame.is_inlined == is_inlined {
                    let function = (frame.name, self.dso_name(frame.location));
                    self.stacks.frames[index].is_repeated = !self.stacks.functions.insert(function);
                }
            }
        }
    }

    fn dso_name(&mut self, location: LocationId) -> Option<NameId> {
        let index = self.map(location)?.dso?;
        self.stacks.dso_names.get(&index).copied().or_else(|| {
            let name = self.intern(&self.dso(location)?.name);
            self.stacks.dso_names.insert(index, name);
            Some(name)
        })
    }

    #[inline]
    pub fn frame(&self, number: u32) -> Frame {
        self.stacks.frames[number as usize]
    }

    /// The address as it was recorded.
    pub fn frame_ip(&self, frame: Frame) -> u64 {
        self.locations[frame.location as usize].address + u64::from(frame.is_return)
    }

    /// The frame's name, or its file in brackets.
    pub fn frame_label(&mut self, frame: Frame) -> NameId {
        frame.name.unwrap_or_else(|| match self.dso(frame.location) {
            Some(dso) if dso.name.starts_with('[') => self.intern(&dso.name),
            Some(dso) => self.intern(&format!("[{}]", dso.name)),
            None => self.intern("[unknown]"),
        })
    }
}
