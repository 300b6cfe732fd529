//! Numbers that are equal only for addresses in one function, or in one file. Samples are grouped by them, so that a
//! large program has as many groups as it has sampled functions, and not one for each address in each process.

use super::{
    address_cache::AddressCache,
    locations::{Locations, Space},
};
use crate::recording::row::Row;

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
        let (maps, found) = (&locations.recording.maps, locations.find_map(space, ip));
        let map = found.map(|map| &maps.all[map as usize]);
        let key = match map.and_then(|map| Some((map, map.dso?, &maps.dsos[map.dso? as usize]))) {
            None => NOWHERE,
            Some((_, _, dso)) if dso.is_one_function() || locations.view_of(space, found) != 0 => {
                LOCATION | u64::from(locations.locate(space, ip))
            }
            // An address stands for its function while another thread reads the symbols.
            Some((_, _, dso))
                if dso
                    .binary
                    .as_ref()
                    .is_some_and(|binary| binary.is_loading()) =>
            {
                return LOCATION | u64::from(locations.locate(space, ip));
            }
            Some((map, index, dso)) => {
                let in_binary = map.address_in_binary(dso, ip);
                let symbol = in_binary.and_then(|(binary, address)| binary.symbol_at(address));
                u64::from(index) << 32 | u64::from(symbol.map_or(NO_SYMBOL, |symbol| symbol.index))
            }
        };
        self.functions.put(space, ip, key);
        key
    }
}
