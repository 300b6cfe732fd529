//! The frames of a stack: its calls with their names, and the functions that were inlined there.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::{
    locations::{Location, LocationId, Locations},
    names::NameId,
    stacks::{Call, Fingerprint, StackId, Stacks},
};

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
pub struct Frames {
    all: Vec<Frame>,
    /// By stack, its frames without and with inlined functions.
    of_stacks: Vec<[Option<Range<u32>>; 2]>,
    functions: HashSet<(Option<NameId>, Option<NameId>)>,
    dso_names: HashMap<u32, NameId>,
    labels: Vec<NameId>,
    labels_of_calls: HashMap<Call, Range<usize>>,
    /// By stack, the first one with the same labels.
    namesakes: Vec<Option<StackId>>,
    by_labels: HashMap<Fingerprint, StackId>,
    spelled: Vec<NameId>,
}

impl Frames {
    pub fn size(&self) -> usize {
        self.all.len() + self.labels.len()
    }

    /// Numbers for [`Self::frame`], leaf first.
    pub fn frames(
        &mut self,
        locations: &mut Locations,
        stacks: &Stacks,
        stack: StackId,
        with_inlined: bool,
    ) -> Range<u32> {
        let (index, form) = (stack as usize, usize::from(with_inlined));
        if let Some(known) = self
            .of_stacks
            .get(index)
            .and_then(|forms| forms[form].clone())
        {
            return known;
        }
        let start = self.all.len();
        for (call_depth, number) in (0..).zip(stacks.calls(stack)) {
            let Call {
                location,
                is_return,
            } = self.unless_planted(locations, stacks.call(number));
            let mut level = 0u16;
            self.functions_at(locations, location, with_inlined)
                .for_each(|name| {
                    self.all.push(Frame {
                        location,
                        is_return,
                        name,
                        depth: (self.all.len() - start) as u32,
                        call_depth,
                        level,
                        is_inlined: true,
                        is_repeated: false,
                    });
                    level = level.wrapping_add(1);
                });
            // The last function at a location is the real one.
            if let Some(host) = self.all[start..].last_mut() {
                host.is_inlined = false;
            }
        }
        self.mark_repeats(locations, start);
        let Frames { all, of_stacks, .. } = self;
        of_stacks.resize(of_stacks.len().max(index + 1), [None, None]);
        of_stacks[index][form]
            .insert(start as u32..all.len() as u32)
            .clone()
    }

    /// Appends a name for each frame, leaf first, with inlined functions. An unknown frame is its file in brackets.
    pub fn push_labels(
        &mut self,
        locations: &mut Locations,
        stacks: &Stacks,
        stack: StackId,
        labels: &mut Vec<NameId>,
    ) {
        for number in stacks.calls(stack) {
            let call = stacks.call(number);
            let known = self.labels_of_calls.get(&call).cloned();
            let own = known.unwrap_or_else(|| self.add_labels(locations, call));
            labels.extend_from_slice(&self.labels[own]);
        }
    }

    /// A stack that stands for all with the same labels, which differ only in their addresses.
    pub fn namesake(
        &mut self,
        locations: &mut Locations,
        stacks: &Stacks,
        stack: StackId,
    ) -> StackId {
        if let Some(&Some(known)) = self.namesakes.get(stack as usize) {
            return known;
        }
        let mut labels = std::mem::take(&mut self.spelled);
        labels.clear();
        self.push_labels(locations, stacks, stack, &mut labels);
        let first = *self
            .by_labels
            .entry(stacks.fingerprint(&labels))
            .or_insert(stack);
        let Frames {
            namesakes, spelled, ..
        } = self;
        namesakes.resize(namesakes.len().max(stack as usize + 1), None);
        (namesakes[stack as usize], *spelled) = (Some(first), labels);
        first
    }

    fn add_labels(&mut self, locations: &mut Locations, call: Call) -> Range<usize> {
        let (location, start) = (
            self.unless_planted(locations, call).location,
            self.labels.len(),
        );
        for name in self.functions_at(locations, location, true) {
            let label = name.unwrap_or_else(|| match locations.dso(location) {
                Some(dso) if dso.name.starts_with('[') => locations.names.intern(&dso.name),
                Some(dso) => locations.names.intern(&format!("[{}]", dso.name)),
                None => locations.names.intern("[unknown]"),
            });
            self.labels.push(label);
        }
        self.labels_of_calls.insert(call, start..self.labels.len());
        start..self.labels.len()
    }

    /// The inlined functions, innermost first, and then the symbol.
    fn functions_at(
        &mut self,
        locations: &mut Locations,
        location: LocationId,
        with_inlined: bool,
    ) -> impl Iterator<Item = Option<NameId>> + use<> {
        let sources = with_inlined.then(|| locations.sources(location)).flatten();
        let inlined = sources
            .into_iter()
            .flat_map(|sources| (1..sources.len()).map(move |next| sources[next - 1].function));
        inlined.chain([locations.function(location).name])
    }

    /// A chain of frame pointers does not mark the return from a signal handler or from a fiber's first function,
    /// before which lies only padding.
    fn unless_planted(&mut self, locations: &mut Locations, call: Call) -> Call {
        let is_padding = call.is_return && locations.function(call.location).name.is_none();
        let Location { map, address, .. } = locations.get(call.location);
        match map.zip(
            is_padding
                .then(|| locations.in_binary(call.location))
                .flatten(),
        ) {
            Some((map, (binary, before)))
                if binary.signal_frame_at(before.wrapping_add(1)).is_some()
                    || binary.is_planted(before.wrapping_add(1)) =>
            {
                Call {
                    location: locations.location_in(map, address + 1),
                    is_return: false,
                }
            }
            _ => call,
        }
    }

    /// Real frames are marked first, so that each function keeps one unmarked frame with or without the inlined ones.
    fn mark_repeats(&mut self, locations: &mut Locations, start: usize) {
        self.functions.clear();
        for is_inlined in [false, true] {
            for index in start..self.all.len() {
                let frame = self.all[index];
                if frame.is_inlined == is_inlined {
                    let function = (frame.name, self.dso_name(locations, frame.location));
                    self.all[index].is_repeated = !self.functions.insert(function);
                }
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
