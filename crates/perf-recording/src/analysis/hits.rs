//! The hits of some tracepoints in time order, for those who pair them.

use super::gaps::gaps;
use crate::{
    error::Result,
    progress::Progress,
    recording::{
        Recording,
        order::replay,
        row::{Row, Selection},
    },
};

/// Gives `visit` each sample of the events that have a role, with that role and the number of losses so far.
pub(crate) fn replay_hits<Role: Copy>(
    recording: &Recording,
    progress: &Progress,
    roles: &[Option<Role>],
    mut visit: impl FnMut(&Row, Role, u64) -> Result<()>,
) -> Result<()> {
    let selection = Selection {
        events: Some(roles.iter().map(Option::is_some).collect()),
        ..Selection::samples()
    };
    let (mut gaps, mut losses) = (gaps(recording), 0);
    replay(recording, progress, &selection, |row| {
        while gaps.next_before(row).is_some() {
            losses += 1;
        }
        let role = row.event_index().and_then(|event| roles[event]);
        role.map_or(Ok(()), |role| visit(row, role, losses))
    })
}
