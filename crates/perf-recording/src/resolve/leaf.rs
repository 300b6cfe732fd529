//! Mending the innermost frames of a recorded chain.

use super::{
    calls::Call,
    locations::{LocationId, Locations},
};

/// How many calls deeper a program can get in the few dozen cycles before the interrupt.
const MAX_LATER_CALLS: usize = 3;

/// Makes the sample's own ip the leaf. `calls` is the part of the chain that is in the sample's mode.
///
/// PEBS and IBS take the chain at a later interrupt, by when the program may have made a call or returned.
pub(crate) fn put_leaf(
    locations: &mut Locations,
    leaf: LocationId,
    is_precise: bool,
    calls: &mut Vec<Call>,
) {
    let shares_function = |this: &mut Locations, index: usize| {
        calls
            .get(index)
            .is_some_and(|call| is_one_function(this, call.location, leaf))
    };
    let replaced = match calls.first() {
        None => 0,
        Some(_) if shares_function(locations, 0) => 1,
        Some(_) if !is_precise => 0,
        Some(_) if shares_function(locations, 1) => 2,
        Some(later) if calls_directly(locations, later.location, leaf) => 0,
        Some(_) => {
            (2..=MAX_LATER_CALLS)
                .find(|&index| shares_function(locations, index))
                .unwrap_or(0)
                + 1
        }
    };
    calls.splice(
        ..replaced,
        [Call {
            location: leaf,
            is_return: false,
        }],
    );
}

/// On PowerPC, the entry after an interrupted instruction is the link register. It holds the caller only until
/// the function makes a call of its own, and the next entry repeats it once the function has a frame.
pub(crate) fn drop_stale_link(locations: &mut Locations, calls: &mut Vec<Call>) {
    const SP: u16 = 1;
    let [
        leaf,
        link @ Call {
            is_return: true, ..
        },
        ref rest @ ..,
    ] = calls[..]
    else {
        return;
    };
    let rule = locations
        .in_binary(leaf.location)
        .filter(|(binary, _)| binary.is_powerpc());
    let rule = rule.and_then(|(binary, address)| binary.unwind_rule(address)?);
    let is_in_leaf = is_one_function(locations, leaf.location, link.location);
    let is_garbage =
        locations.map(leaf.location).is_some() && locations.map(link.location).is_none();
    let stale = match rule.map(|rule| (rule.is_frameless(SP), rule.has_saved_return_address())) {
        Some((true, is_saved)) => (is_saved && is_in_leaf).then_some(1),
        Some((false, true)) => Some(1),
        // It has a frame but has not saved the link register, so the next entry is an older one.
        Some((false, false)) => (!rest.is_empty()).then_some(2),
        None => (is_in_leaf || is_garbage || rest.first() == Some(&link)).then_some(1),
    };
    stale.into_iter().for_each(|index| _ = calls.remove(index));
}

fn is_one_function(locations: &mut Locations, a: LocationId, b: LocationId) -> bool {
    let mut start = |location| {
        let function = locations.function(location);
        Some((
            locations.map(location)?.dso,
            function.name?,
            function
                .file_address
                .zip(function.offset)
                .map(|(at, offset)| at - offset),
        ))
    };
    a == b || start(a).is_some_and(|known| start(b) == Some(known))
}

fn calls_directly(locations: &Locations, caller: LocationId, callee: LocationId) -> bool {
    let both = locations.in_binary(caller).zip(locations.in_binary(callee));
    both.is_some_and(|((binary, from), (other, to))| {
        std::ptr::eq(binary, other) && binary.calls_directly(from, to)
    })
}
