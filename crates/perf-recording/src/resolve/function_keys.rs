//! Numbers that are equal only for addresses in one function, or in one file. Samples are grouped by them, so that a
//! large program has as many groups as it has sampled functions, and not one for each address in each process.

use foldhash::HashMap;

use super::{
    address_cache::AddressCache,
    locations::{LocationId, Locations, Space},
};
use crate::{recording::row::Row, symbols::binaries::binary::Binary};

/// Marks a key that is a location's id, and not the index of a file above that of a symbol.
const LOCATION: u64 = 1 << 63;
const NOWHERE: u64 = u64::MAX;
const NO_SYMBOL: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct FunctionKeys {
    functions: AddressCache<u64>,
    dsos: AddressCache<Option<u32>>,
}

impl FunctionKeys {
    /// The index of the file that holds the sample's ip.
    #[inline(always)]
    pub fn dso(&mut self, locations: &mut Locations, row: &Row) -> Option<u32> {
        let (space, ip) = locations.ip(row)?;
        self.dsos.get(space, ip).unwrap_or_else(|| {
            let map = locations.find_map(space, ip);
            let dso = map.and_then(|map| locations.recording.maps.all[map as usize].dso);
            self.dsos.put(space, ip, dso);
            dso
        })
    }

    /// Samples with equal keys have the same file and symbol. Those in one function may still have several keys.
    #[inline(always)]
    pub fn function(&mut self, locations: &mut Locations, row: &Row) -> Option<u64> {
        let (space, ip) = locations.ip(row)?;
        Some(match self.functions.get(space, ip) {
            Some(known) => known,
            None => self.find_function(locations, space, ip),
        })
    }

    #[inline(never)]
    fn find_function(&mut self, locations: &mut Locations, space: Space, ip: u64) -> u64 {
        let (key, is_final) = match symbol_of(locations, space, ip) {
            Found::Symbol(key, _) => (key, true),
            found => (
                LOCATION | u64::from(locations.locate(space, ip)),
                matches!(found, Found::Generated),
            ),
        };
        if is_final {
            self.functions.put(space, ip, key);
        }
        key
    }
}

/// For each function, one location that stands for all its addresses in stacks.
#[derive(Default)]
pub(super) struct Representatives {
    /// For interrupted instructions, and for return addresses.
    recent: [AddressCache<LocationId>; 2],
    by_symbol: HashMap<(u64, bool), LocationId>,
}

impl Representatives {
    /// For a return, `address` is the byte before it.
    #[inline(always)]
    pub fn locate(
        &mut self,
        locations: &mut Locations,
        space: Space,
        address: u64,
        is_return: bool,
    ) -> LocationId {
        match self.recent[usize::from(is_return)].get(space, address) {
            Some(known) => known,
            None => self.locate_anew(locations, space, address, is_return),
        }
    }

    #[inline(never)]
    fn locate_anew(
        &mut self,
        locations: &mut Locations,
        space: Space,
        address: u64,
        is_return: bool,
    ) -> LocationId {
        let location = match symbol_of(locations, space, address) {
            // Such a frame gets the name of the next byte.
            Found::Symbol(_, Some((binary, before)))
                if is_return && binary.is_unmarked_entry(before.wrapping_add(1)) =>
            {
                locations.locate(space, address)
            }
            Found::Symbol(key, _) => *self
                .by_symbol
                .entry((key, is_return))
                .or_insert_with(|| locations.locate(space, address)),
            Found::Generated | Found::Loading => locations.locate_code(space, address).0,
        };
        self.recent[usize::from(is_return)].put(space, address, location);
        location
    }
}

enum Found<'a> {
    /// A key for the file and the symbol. If a binary has the address but no symbol for it, those two.
    Symbol(u64, Option<(&'a Binary, u64)>),
    /// A runtime or the kernel may name it.
    Generated,
    /// Another thread is reading the symbols, and waiting for it would leave a core idle.
    Loading,
}

fn symbol_of<'a>(locations: &Locations<'a>, space: Space, address: u64) -> Found<'a> {
    let (maps, found) = (
        &locations.recording.maps,
        locations.find_map(space, address),
    );
    let map = found.map(|map| &maps.all[map as usize]);
    match map.and_then(|map| Some((map, map.dso?, &maps.dsos[map.dso? as usize]))) {
        None => Found::Symbol(NOWHERE, None),
        Some((_, _, dso)) if dso.is_one_function() || locations.view_of(space, found) != 0 => {
            Found::Generated
        }
        Some((_, _, dso))
            if dso
                .binary
                .as_ref()
                .is_some_and(|binary| binary.is_loading()) =>
        {
            Found::Loading
        }
        Some((map, index, dso)) => {
            let in_binary = map.address_in_binary(dso, address);
            let symbol = in_binary.and_then(|(binary, address)| binary.symbol_at(address));
            let key =
                u64::from(index) << 32 | u64::from(symbol.map_or(NO_SYMBOL, |symbol| symbol.index));
            Found::Symbol(key, in_binary.filter(|_| symbol.is_none()))
        }
    }
}
