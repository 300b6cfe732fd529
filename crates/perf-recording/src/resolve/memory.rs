//! What a sample's data address points at.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::{
    locations::{LocationId, Locations},
    nameless::NamelessMemory,
};
use crate::{
    format::{record::CpuMode, sample::Field},
    recording::row::Row,
    state::dso::DsoKind,
};

/// Hashed ids stay below this, which leaves room for the recording's base.
pub(crate) const HASH_MASK: u64 = u64::MAX >> 2;
const PAGE: u64 = 4096;

/// The data address, unless the CPU gave none.
#[inline(always)]
pub fn data_address(locations: &Locations, row: &Row) -> Option<u64> {
    locations
        .recording
        .field(row, Field::Addr)
        .filter(|&address| address != 0)
}

/// The kernel reads user memory too, so the process's maps come first in either mode.
#[inline]
fn locate_data(locations: &mut Locations, row: &Row, address: u64) -> Option<LocationId> {
    locations
        .recording
        .mode(row)
        .filter(|mode| matches!(mode, CpuMode::User | CpuMode::Kernel))?;
    let space = locations.user_space(row).for_data();
    Some(locations.known(space, address).unwrap_or_else(|| {
        let (maps, kernel) = (
            &locations.recording.maps,
            locations.kernel_space(row).version(),
        );
        let in_kernel = || {
            maps.find_in_kernel(kernel, address)
                .filter(|_| address >> 63 == 1)
        };
        locations.remember(
            space,
            address,
            maps.find(space.version(), address).or_else(in_kernel),
        )
    }))
}

/// The location to ask for a symbol. Static data can lie outside the mapping of its binary.
#[inline]
pub fn data_owner(
    locations: &mut Locations,
    nameless: &mut NamelessMemory,
    row: &Row,
) -> Option<LocationId> {
    let address = data_address(locations, row)?;
    let has_maps = matches!(
        locations.recording.mode(row),
        Some(CpuMode::User | CpuMode::Kernel)
    );
    if has_maps && address >> 63 == 0 {
        let space = locations.user_space(row).for_data();
        if let Some(whole) = nameless.location(locations, space, address) {
            return Some(whole);
        }
    }
    owner_by_address(locations, row, address)
}

fn owner_by_address(locations: &mut Locations, row: &Row, address: u64) -> Option<LocationId> {
    let location = locate_data(locations, row, address)?;
    let maps = &locations.recording.maps;
    let space = locations.user_space(row).for_data();
    let owner = match (locations.map(location), locations.dso(location)) {
        // The kernel's mapping ends with its code.
        (None, _) if address >> 63 == 1 => maps.kernel_map(),
        // Zero-filled data continues in anonymous memory right after the file's last page.
        (Some(map), Some(dso)) if dso.kind == DsoKind::Anonymous => {
            maps.find(space.version(), map.range.start.wrapping_sub(1))
        }
        _ => None,
    };
    let extended = owner.map(|map| locations.location_in(map, address));
    Some(
        extended
            .filter(|&extended| locations.function(extended).name.is_some())
            .unwrap_or(location),
    )
}

/// The mapping that holds the data address.
pub fn data_map(locations: &mut Locations, row: &Row) -> Option<u32> {
    let address = data_address(locations, row)?;
    let page = locate_data(locations, row, address & !(PAGE - 1))?;
    locations.get(page).map
}

/// The location to ask for the symbol at `address`, even in a recording that has only the mappings of code.
pub fn static_owner(locations: &mut Locations, row: &Row, address: u64) -> Option<LocationId> {
    let (space, owner) = (
        locations.user_space(row).for_data(),
        owner_by_address(locations, row, address)?,
    );
    if locations.map(owner).is_some() || address >> 63 == 1 {
        return Some(owner);
    }
    // A binary's data lies after its code, at the distance that its segments say.
    let code = locations
        .recording
        .maps
        .find_before(space.version(), address);
    Some(locations.location_in(code?, address))
}

/// The member of a static object that the data address lies in.
pub fn data_field(
    locations: &mut Locations,
    nameless: &mut NamelessMemory,
    row: &Row,
) -> Option<String> {
    let owner = data_owner(locations, nameless, row)?;
    locations.function(owner).name?;
    let (binary, address) = locations
        .in_binary(owner)
        .filter(|(binary, _)| binary.is_file())?;
    binary.field_at(address)
}

/// A number for the byte at the data address: equal for the same memory, whoever maps it where,
/// and aligned like the address.
#[inline(always)]
pub fn memory_id(locations: &mut Locations, row: &Row) -> Option<u64> {
    Some(memory_id_at(locations, row, data_address(locations, row)?))
}

/// The same for any address of the sample's process.
#[inline(always)]
pub fn memory_id_at(locations: &mut Locations, row: &Row, address: u64) -> u64 {
    let common = if locations.recording.maps.may_be_common(address) {
        common_memory(locations, row, address)
    } else {
        None
    };
    let (identity, offset) = if let Some(common) = common {
        common
    } else {
        let is_guest = matches!(
            locations.recording.mode(row),
            Some(CpuMode::GuestKernel | CpuMode::GuestUser)
        );
        let threads = &locations.recording.tasks.threads;
        let thread = locations
            .tasks
            .task(row)
            .and_then(|task| task.thread)
            .filter(|_| address >> 63 == 0 || is_guest);
        (
            (
                address >> 62,
                thread.map_or(u64::MAX, |thread| threads[thread as usize].process.into()),
                0,
            ),
            address,
        )
    };
    (FixedState::default().hash_one(identity) & !(PAGE - 1)).wrapping_add(offset) & HASH_MASK
}

/// What identifies the shared object at `address`, and the offset into it. Kinds 0 to 3 are private memory.
#[inline(never)]
fn common_memory(
    locations: &mut Locations,
    row: &Row,
    address: u64,
) -> Option<((u64, u64, u64), u64)> {
    let page = locate_data(locations, row, address & !(PAGE - 1))?;
    let map = locations
        .map(page)
        .filter(|map| locations.recording.maps.is_common(map))?;
    let identity = match map.inode {
        Some(file) => (
            4,
            u64::from(file.major) << 32 | u64::from(file.minor),
            file.number,
        ),
        None if locations.dso(page)?.kind == DsoKind::File => (5, map.dso?.into(), 0),
        // Shared anonymous memory without an inode is common only to those who inherited the mapping.
        None => (6, map.pid as u64, map.range.start),
    };
    Some((
        identity,
        address
            .wrapping_sub(map.range.start)
            .wrapping_add(map.page_offset),
    ))
}
