//! The frames of a stack: its calls with their names, and the functions that were inlined there.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::{
    LocationId, NameId, Resolver,
    resolver::Location,
    stacks::{Call, Fingerprint, StackId},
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
pub(super) struct Frames {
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
}

impl Resolver<'_> {
    /// Numbers for [`Self::frame`], leaf first.
    pub fn frames(&mut self, stack: StackId, with_inlined: bool) -> Range<u32> {
        let (index, form) = (stack as usize, usize::from(with_inlined));
        if let Some(known) = self.frames.of_stacks.get(index).and_then(|forms| forms[form].clone()) {
            return known;
        }
        let start = self.frames.all.len();
        for (call_depth, number) in (0..).zip(self.calls(stack)) {
            let Call { location, is_return } = self.unless_planted(self.call(number));
            let mut names = self.functions_at(location, with_inlined).enumerate().peekable();
            while let Some((level, name)) = names.next() {
                self.frames.all.push(Frame {
                    location,
                    is_return,
                    name,
                    depth: (self.frames.all.len() - start) as u32,
                    call_depth,
                    level: level as u16,
                    is_inlined: names.peek().is_some(),
                    is_repeated: false,
                });
            }
        }
        self.mark_repeats(start);
        let Frames { all, of_stacks, .. } = &mut self.frames;
        of_stacks.resize(of_stacks.len().max(index + 1), [None, None]);
        of_stacks[index][form].insert(start as u32..all.len() as u32).clone()
    }

    /// Appends a name for each frame, leaf first, with inlined functions. An unknown frame is its file in brackets.
    pub fn push_labels(&mut self, stack: StackId, labels: &mut Vec<NameId>) {
        for number in self.calls(stack) {
            let call = self.call(number);
            let known = self.frames.labels_of_calls.get(&call).cloned();
            let own = known.unwrap_or_else(|| self.add_labels(call));
            labels.extend_from_slice(&self.frames.labels[own]);
        }
    }

    /// A stack that stands for all with the same labels, which differ only in their addresses.
    pub fn namesake(&mut self, stack: StackId) -> StackId {
        if let Some(&Some(known)) = self.frames.namesakes.get(stack as usize) {
            return known;
        }
        let mut labels = std::mem::take(&mut self.frames.spelled);
        labels.clear();
        self.push_labels(stack, &mut labels);
        let first = *self.frames.by_labels.entry(self.stacks.fingerprint(&labels)).or_insert(stack);
        let Frames { namesakes, spelled, .. } = &mut self.frames;
        namesakes.resize(namesakes.len().max(stack as usize + 1), None);
        (namesakes[stack as usize], *spelled) = (Some(first), labels);
        first
    }

    fn add_labels(&mut self, call: Call) -> Range<usize> {
        let (location, start) = (self.unless_planted(call).location, self.frames.labels.len());
        for name in self.functions_at(location, true) {
            let label = name.unwrap_or_else(|| match self.dso(location) {
                Some(dso) if dso.name.starts_with('[') => self.intern(&dso.name),
                Some(dso) => self.intern(&format!("[{}]", dso.name)),
                None => self.intern("[unknown]"),
            });
            self.frames.labels.push(label);
        }
        self.frames.labels_of_calls.insert(call, start..self.frames.labels.len());
        start..self.frames.labels.len()
    }

    /// The inlined functions, innermost first, and then the symbol.
    fn functions_at(
        &mut self,
        location: LocationId,
        with_inlined: bool,
    ) -> impl Iterator<Item = Option<NameId>> + use<> {
        let sources = with_inlined.then(|| self.sources(location)).flatten();
        let inlined = sources
            .into_iter()
            .flat_map(|sources| (1..sources.len()).map(move |next| sources[next - 1].function));
        inlined.chain([self.function(location).name])
    }

    /// A chain of frame pointers does not mark the return from a signal handler or from a fiber's first function,
    /// before which lies only padding.
    fn unless_planted(&mut self, call: Call) -> Call {
        let is_padding = call.is_return && self.function(call.location).name.is_none();
        let Location { map, address, .. } = self.locations[call.location as usize];
        match map.zip(is_padding.then(|| self.in_binary(call.location)).flatten()) {
            Some((map, (binary, before)))
                if binary.signal_frame_at(before.wrapping_add(1)).is_some()
                    || binary.is_planted(before.wrapping_add(1)) =>
            {
                Call { location: self.location_in(map, address + 1), is_return: false }
            }
            _ => call,
        }
    }

    /// Real frames are marked first, so that each function keeps one unmarked frame with or without the inlined ones.
    fn mark_repeats(&mut self, start: usize) {
        self.frames.functions.clear();
        for is_inlined in [false, true] {
            for index in start..self.frames.all.len() {
                let frame = self.frames.all[index];
                if frame.is_inlined == is_inlined {
                    let function = (frame.name, self.dso_name(frame.location));
                    self.frames.all[index].is_repeated = !self.frames.functions.insert(function);
                }
            }
        }
    }

    fn dso_name(&mut self, location: LocationId) -> Option<NameId> {
        let index = self.map(location)?.dso?;
        self.frames.dso_names.get(&index).copied().or_else(|| {
            let name = self.intern(&self.dso(location)?.name);
            self.frames.dso_names.insert(index, name);
            Some(name)
        })
    }

    #[inline]
    pub fn frame(&self, number: u32) -> Frame {
        self.frames.all[number as usize]
    }

    /// The address as it was recorded.
    pub fn frame_ip(&self, frame: Frame) -> u64 {
        self.locations[frame.location as usize].address + u64::from(frame.is_return)
    }
}
