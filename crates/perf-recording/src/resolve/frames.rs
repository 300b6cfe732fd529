//! The frames of a stack: its calls with their names, and the functions that were inlined there.

use std::ops::Range;

use foldhash::HashMap;

use super::{
    calls::Call,
    locations::{Location, LocationId, Locations},
    names::NameId,
    stacks::{Fingerprint, StackId, Stacks, fingerprint},
};
use crate::recording::row::Row;

#[derive(Clone, Copy)]
pub struct Frame {
    pub location: LocationId,
    pub is_return: bool,
    pub name: Option<NameId>,
    /// Equal for frames with the same name, in files of the same name.
    pub function: u32,
    pub depth: u32,
    /// The depth if inlined functions are not counted.
    pub call_depth: u32,
    /// Its place among the functions at its location, innermost first.
    pub level: u16,
    pub is_inlined: bool,
    /// Whether another frame of the stack stands for the same function.
    pub is_repeated: bool,
}

/// What is known of a call once its symbol has been looked up.
#[derive(Clone, Copy)]
struct NamedCall {
    call: Call,
    name: Option<NameId>,
    function: u32,
    /// Whether it is known to have no inlined functions.
    is_flat: bool,
}

#[derive(Default)]
pub struct Frames {
    all: Vec<Frame>,
    /// By stack, what [`Self::frames`] gave.
    of_stacks: Vec<Option<Range<u32>>>,
    /// By [`Call::index`].
    named_calls: Vec<Option<NamedCall>>,
    /// By a function's name and its file's.
    functions: HashMap<(Option<NameId>, Option<NameId>), u32>,
    /// By function, the last stack that had it, as a value of `stacks_marked`.
    last_seen: Vec<u64>,
    stacks_marked: u64,
    dso_names: HashMap<u32, NameId>,
    labels: Vec<NameId>,
    /// By [`Call::index`]. Empty until they are known.
    labels_of_calls: Vec<Range<u32>>,
    /// By stack, the first one with the same labels.
    namesakes: Vec<Option<StackId>>,
    by_labels: HashMap<Fingerprint, StackId>,
    spelled: Vec<NameId>,
}

impl Frames {
    pub fn size(&self) -> usize {
        self.all.len() + self.labels.len()
    }

    /// The number that the next frame gets.
    pub fn count(&self) -> u32 {
        self.all.len() as u32
    }

    /// Numbers for [`Self::frame`], leaf first and without inlined functions. They last as long as the stack.
    pub fn frames(
        &mut self,
        locations: &mut Locations,
        stacks: &Stacks,
        stack: StackId,
    ) -> Range<u32> {
        let index = stack as usize;
        if let Some(Some(known)) = self.of_stacks.get(index) {
            return known.clone();
        }
        let start = self.count();
        self.push_frames(locations, stacks.calls_of(stack), false);
        self.of_stacks
            .resize(self.of_stacks.len().max(index + 1), None);
        self.of_stacks[index]
            .insert(start..self.all.len() as u32)
            .clone()
    }

    pub(super) fn push_frames(
        &mut self,
        locations: &mut Locations,
        calls: &[Call],
        with_inlined: bool,
    ) {
        let start = self.all.len();
        for (call_depth, &recorded) in (0..).zip(calls) {
            let NamedCall {
                call,
                name,
                function,
                is_flat,
            } = self.named(locations, recorded);
            let mut host = Frame {
                location: call.location,
                is_return: call.is_return,
                name,
                function,
                depth: (self.all.len() - start) as u32,
                call_depth,
                level: 0,
                is_inlined: false,
                is_repeated: false,
            };
            if with_inlined && !is_flat {
                for name in inlined_at(locations, call.location) {
                    let function = self.function(locations, name, call.location);
                    self.all.push(Frame {
                        name,
                        function,
                        is_inlined: true,
                        ..host
                    });
                    (host.depth, host.level) = (host.depth + 1, host.level.wrapping_add(1));
                }
                if let Some(named) = &mut self.named_calls[recorded.index()] {
                    named.is_flat = host.level == 0;
                }
            }
            self.all.push(host);
        }
        self.mark_repeats(start, self.all.len() - start > calls.len());
    }

    /// Drops the frames from `first` on, except the `kept` ones and those nearer to their leaves. It changes `kept`, which
    /// must rise, to their new numbers. None of the dropped ones may have come from [`Self::frames`].
    pub fn keep_only(&mut self, first: u32, kept: &mut [u32]) {
        let (mut end, mut stack) = (first as usize, None);
        for number in kept {
            let depth = self.frame(*number).depth as usize;
            let leaf = *number as usize - depth;
            let (_, new_leaf) = *stack.insert(
                stack
                    .filter(|&(known, _)| known == leaf)
                    .unwrap_or((leaf, end)),
            );
            self.all
                .copy_within(leaf + (end - new_leaf)..=leaf + depth, end);
            (*number, end) = ((new_leaf + depth) as u32, new_leaf + depth + 1);
        }
        self.all.truncate(end);
    }

    #[inline(always)]
    fn named(&mut self, locations: &mut Locations, call: Call) -> NamedCall {
        match self.named_calls.get(call.index()) {
            Some(&Some(known)) => known,
            _ => self.name_call(locations, call),
        }
    }

    #[inline(never)]
    fn name_call(&mut self, locations: &mut Locations, recorded: Call) -> NamedCall {
        let call = unless_planted(locations, recorded);
        let name = locations.function(call.location).name;
        let function = self.function(locations, name, call.location);
        self.named_calls
            .resize(self.named_calls.len().max(recorded.index() + 1), None);
        *self.named_calls[recorded.index()].insert(NamedCall {
            call,
            name,
            function,
            is_flat: false,
        })
    }

    fn function(
        &mut self,
        locations: &mut Locations,
        name: Option<NameId>,
        location: LocationId,
    ) -> u32 {
        let dso = self.dso_name(locations, location);
        *self.functions.entry((name, dso)).or_insert_with(|| {
            self.last_seen.push(0);
            self.last_seen.len() as u32 - 1
        })
    }

    /// Appends a name for each frame, leaf first, with inlined functions. An unknown frame is its file in brackets.
    pub fn push_labels(
        &mut self,
        locations: &mut Locations,
        stacks: &Stacks,
        stack: StackId,
        labels: &mut Vec<NameId>,
    ) {
        for &call in stacks.calls_of(stack) {
            let known = self
                .labels_of_calls
                .get(call.index())
                .filter(|own| !own.is_empty());
            let own = known
                .cloned()
                .unwrap_or_else(|| self.add_labels(locations, call));
            for &label in &self.labels[own.start as usize..own.end as usize] {
                labels.push(label);
            }
        }
    }

    /// A stack that stands for all with the same labels, which differ only in their addresses.
    pub fn namesake(
        &mut self,
        locations: &mut Locations,
        stacks: &Stacks,
        stack: StackId,
    ) -> StackId {
        let known = self.namesakes.get(stack as usize).copied().flatten();
        known.unwrap_or_else(|| {
            let first = self.find_namesake(locations, stacks, stack);
            self.note_namesake(stack, first)
        })
    }

    /// The same for a sample, whose own stack is kept only if it is the first with its labels.
    pub fn namesake_of_sample(
        &mut self,
        locations: &mut Locations,
        stacks: &mut Stacks,
        row: &Row,
    ) -> Option<StackId> {
        let stack = stacks.push(locations, row)?;
        let first = self.find_namesake(locations, stacks, stack);
        if first == stack {
            return Some(self.note_namesake(stack, first));
        }
        stacks.pop();
        Some(first)
    }

    fn note_namesake(&mut self, stack: StackId, first: StackId) -> StackId {
        self.namesakes
            .resize(self.namesakes.len().max(stack as usize + 1), None);
        *self.namesakes[stack as usize].insert(first)
    }

    fn find_namesake(
        &mut self,
        locations: &mut Locations,
        stacks: &Stacks,
        stack: StackId,
    ) -> StackId {
        self.spelled.clear();
        let mut labels = std::mem::take(&mut self.spelled);
        self.push_labels(locations, stacks, stack, &mut labels);
        let first = *self.by_labels.entry(fingerprint(&labels)).or_insert(stack);
        self.spelled = labels;
        first
    }

    #[inline(never)]
    fn add_labels(&mut self, locations: &mut Locations, call: Call) -> Range<u32> {
        let (location, start) = (
            unless_planted(locations, call).location,
            self.labels.len() as u32,
        );
        for name in inlined_at(locations, location).chain([locations.function(location).name]) {
            let label = name.unwrap_or_else(|| match locations.dso(location) {
                Some(dso) if dso.name.starts_with('[') => locations.names.intern(&dso.name),
                Some(dso) => locations.names.intern(&format!("[{}]", dso.name)),
                None => locations.names.intern("[unknown]"),
            });
            self.labels.push(label);
        }
        let own = start..self.labels.len() as u32;
        self.labels_of_calls
            .resize(self.labels_of_calls.len().max(call.index() + 1), 0..0);
        self.labels_of_calls[call.index()] = own.clone();
        own
    }

    /// Real frames are marked first, so that each function keeps one unmarked frame with or without the inlined ones.
    fn mark_repeats(&mut self, start: usize, has_inlined: bool) {
        self.stacks_marked += 1;
        for &is_inlined in &[false, true][..1 + usize::from(has_inlined)] {
            for frame in self.all[start..]
                .iter_mut()
                .filter(|frame| frame.is_inlined == is_inlined)
            {
                let seen = std::mem::replace(
                    &mut self.last_seen[frame.function as usize],
                    self.stacks_marked,
                );
                frame.is_repeated = seen == self.stacks_marked;
            }
        }
    }

    fn dso_name(&mut self, locations: &mut Locations, location: LocationId) -> Option<NameId> {
        let index = locations.map(location)?.dso?;
        self.dso_names.get(&index).copied().or_else(|| {
            let name = locations.names.intern(&locations.dso(location)?.name);
            self.dso_names.insert(index, name);
            Some(name)
        })
    }

    #[inline]
    pub fn frame(&self, number: u32) -> Frame {
        self.all[number as usize]
    }

    /// Whether a frame nearer to the leaf, in the same stack, is in the same call.
    pub fn repeats_call(&self, number: u32) -> bool {
        let frame = self.frame(number);
        let inner = &self.all[(number - frame.depth) as usize..number as usize];
        let is_same = |other: &Frame| {
            (other.location, other.is_return) == (frame.location, frame.is_return)
                && (1..frame.call_depth).contains(&other.call_depth)
        };
        frame.is_repeated && inner.iter().rev().any(is_same)
    }

    /// The address as it was recorded.
    pub fn frame_ip(&self, locations: &Locations, frame: Frame) -> u64 {
        locations.get(frame.location).address + u64::from(frame.is_return)
    }
}

/// The functions that were inlined at a location, innermost first.
fn inlined_at(
    locations: &mut Locations,
    location: LocationId,
) -> impl Iterator<Item = Option<NameId>> + use<> {
    let sources = locations.sources(location).into_iter();
    sources.flat_map(|sources| (1..sources.len()).map(move |next| sources[next - 1].function))
}

/// A chain of frame pointers does not mark the return from a signal handler or from a fiber's first function,
/// before which lies only padding.
fn unless_planted(locations: &mut Locations, call: Call) -> Call {
    let is_padding = call.is_return && locations.function(call.location).name.is_none();
    let Location { map, address, .. } = locations.get(call.location);
    match map.zip(
        is_padding
            .then(|| locations.in_binary(call.location))
            .flatten(),
    ) {
        Some((map, (binary, before))) if binary.is_unmarked_entry(before.wrapping_add(1)) => Call {
            location: locations.location_in(map, address + 1),
            is_return: false,
        },
        _ => call,
    }
}
