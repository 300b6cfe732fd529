//! The hits of some tracepoints in time order, for those who pair them.

use super::gaps::gaps;
use crate::{
    error::Result,
    format::tracing::{TraceField, TraceFormat},
    progress::Progress,
    recording::{
        Recording,
        order::replay,
        row::{Row, Selection},
    },
};

/// By event, what `role` makes of its format.
pub(crate) fn roles<'a, Role>(
    recording: &'a Recording,
    role: impl Fn(&'a TraceFormat) -> Option<Role>,
) -> Vec<Option<Role>> {
    let events = recording.metadata.events.iter();
    events.map(|event| role(event.format.as_ref()?)).collect()
}

/// The samples of the events that have a role.
pub(crate) fn selection_of<Role>(roles: &[Option<Role>]) -> Selection {
    Selection {
        events: Some(roles.iter().map(Option::is_some).collect()),
        ..Selection::samples()
    }
}

/// Gives `visit` each sample of the events that have a role, with that role and the number of losses so far.
pub(crate) fn replay_hits<Role: Copy>(
    recording: &Recording,
    progress: &Progress,
    roles: &[Option<Role>],
    mut visit: impl FnMut(&Row, Role, u64) -> Result<()>,
) -> Result<()> {
    if roles.iter().all(Option::is_none) {
        return Ok(());
    }
    let selection = selection_of(roles);
    let (mut gaps, mut losses) = (gaps(recording), 0);
    replay(recording, progress, &selection, |row| {
        while gaps.next_before(row).is_some() {
            losses += 1;
        }
        let role = row.event_index().and_then(|event| roles[event]);
        role.map_or(Ok(()), |role| visit(row, role, losses))
    })
}

/// A field of a hit by its name, with the payload to read it from.
pub fn field_of<'a>(
    recording: &'a Recording,
    hit: &Row,
    name: &str,
) -> Option<(&'a TraceField, &'a [u8])> {
    let field = recording.event(hit)?.format.as_ref()?.field(name)?;
    Some((field, recording.payload(hit)?))
}

pub fn integer_of(recording: &Recording, hit: &Row, name: &str) -> Option<u64> {
    field_of(recording, hit, name).and_then(|(field, payload)| field.integer(payload))
}
