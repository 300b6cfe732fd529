//! The instruction at a location: its function, its text, and the data that it touches. Each is worked out once.

use std::hash::BuildHasher;

use foldhash::{HashMap, quality::FixedState};

use super::{
    frames::Frame,
    locations::{LocationId, Locations},
    memory::HASH_MASK,
};
use crate::symbols::{
    code::{
        disassembly::{Code, InstructionText, with_offset},
        instruction::{Flow, Instruction},
    },
    types::data_types::{DataAccess, DataType},
};

/// Equal for one function of one file, in every process. Each time that a runtime generates a function, it is a new one.
pub fn function_id(locations: &Locations, location: LocationId) -> Option<u64> {
    let map = locations.map(location)?;
    let identity = match (
        locations.generated_function(location),
        locations.in_binary(location),
    ) {
        (Some(function), _) => (
            function.addresses.start,
            function.time,
            Some(function.name()),
        ),
        (None, Some((binary, address))) => (binary.symbol_at(address)?.start, 0, None),
        (None, None) => (
            locations
                .dso(location)?
                .is_one_function()
                .then_some(map.range.start)?,
            0,
            None,
        ),
    };
    Some(FixedState::default().hash_one((map.dso, identity)) & HASH_MASK)
}

pub fn type_id(data_type: &DataType) -> u64 {
    data_type.hash & HASH_MASK
}

/// What is at `address`, as the code at `location` refers to it.
pub(crate) fn place_name(
    locations: &Locations,
    location: LocationId,
    address: u64,
) -> Option<String> {
    if locations.generated_function(location).is_none() {
        return locations.in_binary(location)?.0.place_name(address);
    }
    let function = locations.generated_beside(location, address)?;
    Some(with_offset(
        function.name(),
        address - function.addresses.start,
    ))
}

#[derive(Default)]
pub struct Instructions {
    texts: HashMap<LocationId, Option<InstructionText>>,
    accesses: HashMap<LocationId, Option<DataAccess>>,
    /// By function.
    generated: HashMap<u64, Option<Code>>,
    calls: HashMap<u64, Vec<Instruction>>,
}

impl Instructions {
    /// Code that holds the instruction at a location, and its address there.
    fn code(&mut self, locations: &Locations, location: LocationId) -> Option<(Code, u64)> {
        let Some(function) = locations.generated_function(location) else {
            let (binary, address) = locations.in_binary(location)?;
            return Some((binary.code_around(address)?, address));
        };
        let known = self.generated.entry(function_id(locations, location)?);
        let code = known.or_insert_with(|| function.code()).clone()?;
        Some((code, locations.get(location).address))
    }

    pub fn text(
        &mut self,
        locations: &mut Locations,
        location: LocationId,
    ) -> Option<&InstructionText> {
        let location = locations.canonical(location);
        if !self.texts.contains_key(&location) {
            let syntax = locations.recording.environment.symbols.options().syntax;
            let name_of = |address| place_name(locations, location, address);
            let text = self.code(locations, location).and_then(|(code, address)| {
                Some(code.text(&code.decode(address)?, syntax, name_of))
            });
            self.texts.insert(location, text);
        }
        self.texts[&location].as_ref()
    }

    pub fn data_access(
        &mut self,
        locations: &mut Locations,
        location: LocationId,
    ) -> Option<&DataAccess> {
        let location = locations.canonical(location);
        let find = || {
            let (binary, address) = locations.in_binary(location)?;
            binary.data_access(address)
        };
        self.accesses.entry(location).or_insert_with(find).as_ref()
    }

    /// How far into its function the call starts that a frame is waiting in.
    pub fn call_offset(&mut self, locations: &Locations, frame: Frame) -> Option<u64> {
        // A call stack from the CPU has the calls themselves. Any other such frame was interrupted, and calls nothing.
        let mut layouts = locations.recording.metadata.layouts.all().iter();
        (frame.is_return || layouts.any(|layout| layout.attr.branches_are_calls())).then_some(())?;
        let function = function_id(locations, frame.location)?;
        let (code, address) = self.code(locations, frame.location)?;
        let calls = self.calls.entry(function).or_insert_with(|| {
            let mut all = code.instructions();
            all.retain(|instruction| matches!(instruction.flow, Flow::Call(_)));
            all.shrink_to_fit();
            all
        });
        let call = calls[..calls.partition_point(|call| call.address <= address)].last()?;
        let is_in_call = match frame.is_return {
            true => address.wrapping_add(1) == call.end(),
            false => address == call.address,
        };
        is_in_call.then(|| call.address.wrapping_sub(code.start))
    }
}
