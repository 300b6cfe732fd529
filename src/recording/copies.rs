//! Each process maps a binary at an address of its own. Work on its code is done for one of those copies.

use foldhash::HashMap;

use super::{LocationId, Resolver, dso::DsoKind};

#[derive(Default)]
pub(super) struct Copies {
    /// By dso, page offset and length, which are all that decide what a mapping holds.
    first_maps: HashMap<(Option<u32>, u64, u64), u32>,
    /// By location.
    firsts: Vec<Option<LocationId>>,
}

impl Resolver<'_> {
    /// The same byte of the same file, in the first mapping of it that was asked about.
    #[inline]
    pub(super) fn first_copy(&mut self, location: LocationId) -> LocationId {
        self.copies.firsts.get(location as usize).copied().flatten().unwrap_or_else(|| {
            let first = self.find_first_copy(location).unwrap_or(location);
            self.copies.firsts.resize(self.locations.len(), None);
            self.copies.firsts[location as usize] = Some(first);
            first
        })
    }

    fn find_first_copy(&mut self, location: LocationId) -> Option<LocationId> {
        self.dso(location).filter(|dso| matches!(dso.kind, DsoKind::File | DsoKind::Vdso { .. }))?;
        // What a runtime names differs from process to process.
        let (map, place) =
            (self.map(location)?, Some(self.locations[location as usize]).filter(|it| it.view == 0)?);
        let content = (map.dso, map.page_offset, map.range.end - map.range.start);
        let first = *self.copies.first_maps.entry(content).or_insert(place.map?);
        let start = self.recording.maps.all[first as usize].range.start;
        Some(self.location_in(first, start.wrapping_add(place.address.wrapping_sub(map.range.start))))
    }
}
