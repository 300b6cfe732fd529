//! Memory in which no address has a name, such as a heap. It has too many addresses to look each one up, so one
//! location stands for all of a mapping.

use std::ops::Range;

use foldhash::HashMap;

use super::locations::{LocationId, Locations, Space};
use crate::state::dso::DsoKind;

const RECENT: usize = 8;

#[derive(Default)]
pub struct NamelessMemory {
    /// The latest answers, each with the addresses that it holds for.
    recent: Vec<(Space, Range<u64>, Option<LocationId>)>,
    oldest: usize,
    /// By mapping. Addresses in none have a location too.
    by_map: HashMap<Option<u32>, LocationId>,
}

impl NamelessMemory {
    /// `None` if the user address may have a name.
    #[inline]
    pub(super) fn location(
        &mut self,
        locations: &mut Locations,
        space: Space,
        address: u64,
    ) -> Option<LocationId> {
        match self
            .recent
            .iter()
            .find(|(known, extent, _)| *known == space && extent.contains(&address))
        {
            Some((.., answer)) => *answer,
            None => self.look_up(locations, space, address),
        }
    }

    #[inline(never)]
    fn look_up(
        &mut self,
        locations: &mut Locations,
        space: Space,
        address: u64,
    ) -> Option<LocationId> {
        let maps = &locations.recording.maps;
        let is_anonymous = |map| {
            maps.dso_of(map)
                .is_some_and(|dso| dso.kind == DsoKind::Anonymous)
        };
        // A file's zero-filled data continues in the anonymous memory right after it.
        let before = |map: u32| {
            maps.find(
                space.version(),
                maps.all[map as usize].range.start.wrapping_sub(1),
            )
        };
        let map = maps.find(space.version(), address);
        let is_nameless =
            map.is_none_or(|map| is_anonymous(map) && before(map).is_none_or(is_anonymous));
        let answer = is_nameless.then(|| {
            *self
                .by_map
                .entry(map)
                .or_insert_with(|| locations.remember(space, address, map))
        });
        let entry = (space, maps.extent(address), answer);
        if self.recent.len() < RECENT {
            self.recent.push(entry);
        } else {
            self.recent[self.oldest] = entry;
            self.oldest = (self.oldest + 1) % RECENT;
        }
        answer
    }
}
