//! The functions that a recording's samples fell in, and the types that they touched.

use std::sync::Arc;

use foldhash::HashSet;

use super::listing::{Listing, SourceCache};
use crate::{
    error::Result,
    open::chunk::Chunk,
    progress::Progress,
    recording::{Recording, row::Selection},
    resolve::{
        instructions::{function_id, type_id},
        locations::{LocationId, Locations},
        resolver::Resolver,
    },
    symbols::types::{data_types::DataType, layout::Field},
};

/// The ids that a query can use, or `None` for all.
pub type Wanted<'a> = Option<&'a HashSet<u64>>;

/// Passes over the samples, and gives `visit` the first location of each wanted id. It ends when it has met them all.
fn first_of_each(
    recording: &Recording,
    progress: &Progress,
    wanted: Wanted,
    with_branches: bool,
    id_of: impl Fn(&mut Resolver, LocationId) -> Option<u64>,
    mut visit: impl FnMut(&mut Locations, LocationId) -> Result<()>,
) -> Result<()> {
    let (mut resolver, selection) = (Resolver::new(recording, "", 0), Selection::samples());
    let (mut ids, mut is_seen) = (HashSet::default(), Vec::new());
    let chunks = recording.chunks.iter().filter(|it| selection.may_match(it));
    for rows in chunks.flat_map(|it| recording.row_batches(it, &selection, Chunk::RECORDS_IN_CACHE))
    {
        progress.check()?;
        if wanted.is_some_and(|wanted| wanted.len() == ids.len()) {
            break;
        }
        let mut places = Vec::new();
        for row in &rows {
            places.extend(resolver.location(row));
            if let Some(sample) = recording.sample(row).filter(|_| with_branches) {
                let branches = (0..sample.branch_count()).filter_map(|depth| sample.branch(depth));
                places.extend(branches.map(|branch| resolver.location_of(row, branch.from)));
            }
        }
        for place in places {
            is_seen.resize(is_seen.len().max(place as usize + 1), false);
            if !std::mem::replace(&mut is_seen[place as usize], true)
                && let Some(id) = id_of(&mut resolver, place)
                && wanted.is_none_or(|wanted| wanted.contains(&id))
                && ids.insert(id)
            {
                visit(&mut resolver.locations, place)?;
            }
        }
        if resolver.is_full() {
            resolver.make_room();
            is_seen.clear();
        }
    }
    Ok(())
}

/// The functions that have a sample, or a branch in a sample's branch stack, and whose code can be had.
pub fn list_functions(
    recording: &Recording,
    progress: &Progress,
    wanted: Wanted,
    emit: &mut dyn FnMut(Listing) -> Result<()>,
) -> Result<()> {
    let sources = SourceCache::default();
    let id_of = |resolver: &mut Resolver, place| function_id(&resolver.locations, place);
    first_of_each(
        recording,
        progress,
        wanted,
        true,
        id_of,
        |locations, place| {
            match Listing::at(locations, place, &sources) {
                Some(Ok(listing)) => return emit(listing),
                Some(Err(cause)) if wanted.is_some() => {
                    let dso = locations.dso(place).map_or("", |dso| &dso.name);
                    recording.warn(format!("the code of {dso} cannot be shown: {cause}"));
                }
                _ => {}
            }
            Ok(())
        },
    )
}

/// The members and holes of the types that the instructions of samples touch.
pub fn list_fields(
    recording: &Recording,
    progress: &Progress,
    wanted: Wanted,
    emit: &mut dyn FnMut((Arc<DataType>, Field)) -> Result<()>,
) -> Result<()> {
    let id_of =
        |resolver: &mut Resolver, place| Some(type_id(&resolver.data_access(place)?.data_type));
    first_of_each(
        recording,
        progress,
        wanted,
        false,
        id_of,
        |locations, place| {
            let Some((binary, address)) = locations.in_binary(place) else {
                return Ok(());
            };
            for access in binary.data_access(address).into_iter() {
                for field in binary.fields(&access.data_type) {
                    emit((Arc::clone(&access.data_type), field))?;
                }
            }
            Ok(())
        },
    )
}
