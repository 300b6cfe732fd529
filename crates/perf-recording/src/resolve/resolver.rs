//! One thread's view of a recording. It holds the caches, and passes each question to the one that answers it.

use std::{ops::Range, rc::Rc};

use super::{
    contention,
    describe::Descriptions,
    frames::{Frame, Frames},
    function_keys::FunctionKeys,
    instructions::{Instructions, function_id},
    locations::{Function, LocationId, Locations, SourcePosition},
    memory,
    nameless::NamelessMemory,
    names::NameId,
    passages::{Passage, Passages},
    stack_end::{StackEnd, stack_end},
    stacks::{Fingerprint, StackId, Stacks},
};
use crate::{
    recording::{
        IDS_PER_RECORDING, Recording,
        row::{Part, Row},
    },
    state::{dso::Dso, maps::Map, tasks::TaskState},
    symbols::{code::disassembly::InstructionText, types::data_types::DataAccess},
};

/// Beyond this many cached items a resolver asks to be replaced, so that memory stays bounded.
const CAPACITY: usize = 1 << 19;

pub struct Resolver<'a> {
    pub recording: &'a Recording,
    /// The recording's name and place among those that are open.
    pub label: &'a str,
    pub slot: u64,
    pub locations: Locations<'a>,
    pub stacks: Stacks,
    /// Set where a query wants only the frames of some functions.
    pub passages: Option<Passages>,
    descriptions: Descriptions,
    frames: Frames,
    function_keys: FunctionKeys,
    instructions: Instructions,
    nameless: NamelessMemory,
}

impl<'a> Resolver<'a> {
    pub fn new(recording: &'a Recording, label: &'a str, slot: u64) -> Self {
        Self {
            recording,
            label,
            slot,
            locations: Locations::new(recording),
            stacks: Stacks::default(),
            passages: None,
            descriptions: Descriptions::default(),
            frames: Frames::default(),
            function_keys: FunctionKeys::default(),
            instructions: Instructions::default(),
            nameless: NamelessMemory::default(),
        }
    }

    /// An id of this recording, made unique among all that are open.
    #[inline]
    pub fn global_id(&self, id: impl Into<u64>) -> u64 {
        id.into() + self.slot * IDS_PER_RECORDING
    }

    pub fn is_full(&self) -> bool {
        let passages = self.passages.as_ref().map_or(0, Passages::size);
        self.locations.size() + passages + (self.stacks.size() + self.frames.size()) / 4 > CAPACITY
    }

    /// Forgets addresses and stacks if there are too many. Their ids become invalid.
    pub fn make_room(&mut self) {
        if self.is_full() {
            self.locations.clear();
            self.stacks.clear();
            self.descriptions = Descriptions::default();
            self.frames = Frames::default();
            self.function_keys = FunctionKeys::default();
            self.instructions = Instructions::default();
            self.passages.iter_mut().for_each(Passages::clear);
            self.nameless = NamelessMemory::default();
        }
    }

    #[inline(always)]
    pub fn task(&mut self, row: &Row) -> Option<&TaskState> {
        self.locations.tasks.task(row)
    }

    #[inline(always)]
    pub fn task_at(&mut self, task: (i32, i32), row: &Row) -> &TaskState {
        self.locations.tasks.task_at(task, row)
    }

    #[inline(always)]
    pub fn name(&self, name: NameId) -> &str {
        self.locations.names.name(name)
    }

    #[inline(always)]
    pub fn intern(&mut self, name: &str) -> NameId {
        self.locations.names.intern(name)
    }

    #[inline(always)]
    pub fn location(&mut self, row: &Row) -> Option<LocationId> {
        self.locations.location(row)
    }

    /// Equal only for samples in the same file.
    #[inline(always)]
    pub fn dso_key(&mut self, row: &Row) -> Option<u32> {
        self.function_keys.dso(&mut self.locations, row)
    }

    /// Equal only for samples with the same file and symbol.
    #[inline(always)]
    pub fn function_key(&mut self, row: &Row) -> Option<u64> {
        self.function_keys.function(&mut self.locations, row)
    }

    #[inline(always)]
    pub fn chain_key(&mut self, row: &Row) -> Option<Fingerprint> {
        self.stacks.chain_key(&mut self.locations, row)
    }

    #[inline(always)]
    pub fn location_of(&mut self, row: &Row, address: u64) -> LocationId {
        self.locations.location_of(row, address)
    }

    #[inline(always)]
    pub fn map(&self, location: LocationId) -> Option<&'a Map> {
        self.locations.map(location)
    }

    #[inline(always)]
    pub fn dso(&self, location: LocationId) -> Option<&'a Dso> {
        self.locations.dso(location)
    }

    #[inline(always)]
    pub fn function(&mut self, location: LocationId) -> Function {
        self.locations.function(location)
    }

    #[inline(always)]
    pub fn symbol(&mut self, location: LocationId) -> Option<&str> {
        self.locations.symbol(location)
    }

    #[inline(always)]
    pub fn sources(&mut self, location: LocationId) -> Option<Rc<[SourcePosition]>> {
        self.locations.sources(location)
    }

    #[inline(always)]
    pub fn source(&mut self, location: LocationId, level: usize) -> Option<SourcePosition> {
        self.locations.source(location, level)
    }

    pub fn function_id(&self, location: LocationId) -> Option<u64> {
        function_id(&self.locations, location)
    }

    pub fn instruction(&mut self, location: LocationId) -> Option<&InstructionText> {
        self.instructions.text(&mut self.locations, location)
    }

    pub fn data_access(&mut self, location: LocationId) -> Option<&DataAccess> {
        self.instructions.data_access(&mut self.locations, location)
    }

    pub fn call_offset(&mut self, frame: Frame) -> Option<u64> {
        self.instructions.call_offset(&self.locations, frame)
    }

    pub fn repeats_call(&self, frame: u32) -> bool {
        self.frames.repeats_call(frame)
    }

    #[inline]
    pub fn passage(&mut self, row: &Row) -> Passage {
        match &mut self.passages {
            Some(passages) => passages.passage(&mut self.locations, row),
            None => Passage::Unknown,
        }
    }

    #[inline]
    pub fn wants_frame(&self, frame: u32) -> bool {
        let wants =
            |passages: &Passages| passages.wants(&self.locations, self.frame(frame).location);
        self.passages.as_ref().is_none_or(wants)
    }

    #[inline(always)]
    pub fn stack(&mut self, row: &Row) -> Option<StackId> {
        row.known_stack()
            .or_else(|| self.stacks.stack(&mut self.locations, row))
    }

    #[inline(always)]
    pub fn stacks(&mut self, rows: &[Row]) -> Vec<Option<StackId>> {
        self.stacks.stacks(&mut self.locations, rows)
    }

    #[inline(always)]
    pub fn stack_hash(&mut self, stack: StackId) -> u64 {
        self.stacks.stack_hash(&mut self.locations, stack)
    }

    #[inline(always)]
    pub fn stack_end(&mut self, stack: StackId) -> StackEnd {
        let known = self.stacks.get(stack).judged_end;
        let end = known.unwrap_or_else(|| stack_end(&mut self.locations, &self.stacks, stack));
        *self.stacks.get_mut(stack).judged_end.insert(end)
    }

    #[inline(always)]
    pub fn frames(&mut self, stack: StackId) -> Range<u32> {
        self.frames.frames(&mut self.locations, &self.stacks, stack)
    }

    /// New frames for the sample's stack, which last until [`Self::keep_only_frames`] drops them.
    pub fn passing_frames(&mut self, row: &Row, with_inlined: bool) -> Range<u32> {
        let start = self.frames.count();
        let known = row.known_stack();
        if let Some(stack) = known.or_else(|| self.stacks.push(&mut self.locations, row)) {
            self.frames.push_frames(
                &mut self.locations,
                self.stacks.calls_of(stack),
                with_inlined,
            );
            if known.is_none() {
                self.stacks.pop();
            }
        }
        start..self.frames.count()
    }

    pub fn frame_count(&self) -> u32 {
        self.frames.count()
    }

    /// Drops the passing frames from `first` on, except those of the `kept` rows.
    pub fn keep_only_frames(&mut self, first: u32, kept: &mut [Row]) {
        let mut kept: Vec<_> = kept.iter_mut().filter(|row| row.frame() >= first).collect();
        kept.sort_by_key(|row| row.frame());
        let mut numbers: Vec<_> = kept.iter().map(|row| row.frame()).collect();
        self.frames.keep_only(first, &mut numbers);
        for (row, number) in kept.into_iter().zip(numbers) {
            row.set_part(Part::Frame(number));
        }
    }

    #[inline(always)]
    pub fn frame(&self, number: u32) -> Frame {
        self.frames.frame(number)
    }

    #[inline(always)]
    pub fn frame_ip(&self, frame: Frame) -> u64 {
        self.frames.frame_ip(&self.locations, frame)
    }

    #[inline(always)]
    pub fn push_labels(&mut self, stack: StackId, labels: &mut Vec<NameId>) {
        self.frames
            .push_labels(&mut self.locations, &self.stacks, stack, labels)
    }

    #[inline(always)]
    pub fn namesake(&mut self, stack: StackId) -> StackId {
        self.frames
            .namesake(&mut self.locations, &self.stacks, stack)
    }

    pub fn namesake_of_sample(&mut self, row: &Row) -> Option<StackId> {
        self.frames
            .namesake_of_sample(&mut self.locations, &mut self.stacks, row)
    }

    #[inline(always)]
    pub fn data_address(&self, row: &Row) -> Option<u64> {
        memory::data_address(&self.locations, row)
    }

    #[inline(always)]
    pub fn data_owner(&mut self, row: &Row) -> Option<LocationId> {
        memory::data_owner(&mut self.locations, &mut self.nameless, row)
    }

    pub fn data_map(&mut self, row: &Row) -> Option<u32> {
        memory::data_map(&mut self.locations, row)
    }

    pub fn static_owner(&mut self, row: &Row, address: u64) -> Option<LocationId> {
        memory::static_owner(&mut self.locations, row, address)
    }

    #[inline(always)]
    pub fn data_field(&mut self, row: &Row) -> Option<String> {
        memory::data_field(&mut self.locations, &mut self.nameless, row)
    }

    #[inline(always)]
    pub fn memory_id(&mut self, row: &Row) -> Option<u64> {
        memory::memory_id(&mut self.locations, row)
    }

    #[inline(always)]
    pub fn is_near_contention(&mut self, row: &Row) -> Option<bool> {
        contention::is_near_contention(&mut self.locations, row)
    }

    #[inline(always)]
    pub fn describe(&mut self, row: &Row) -> Option<Rc<str>> {
        self.descriptions.describe(&mut self.locations, row)
    }
}
