//! An archive is no more readable than its recordings, or than the source files whose lines it holds.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use crate::tables::catalog::member::{Member, Source};

const OWNER: u32 = 0o700;
const GROUP: u32 = 0o070;

/// The permissions that a copy of the file may have, if the copy belongs to `group`.
fn allowed_by(path: &Path, group: u32) -> u32 {
    let Ok(path) = path.canonicalize() else {
        return OWNER;
    };
    let step = |step: &Path| {
        let Ok(found) = step.metadata() else {
            return OWNER;
        };
        // A folder lets those pass who may search it.
        let needed = if found.is_dir() { 0o1 } else { 0o4 };
        let (admits_group, admits_others) =
            (found.mode() & needed << 3 != 0, found.mode() & needed != 0);
        match (admits_group, admits_others) {
            (true, true) => 0o777,
            (true, false) if found.gid() == group => OWNER | GROUP,
            _ => OWNER,
        }
    };
    path.ancestors()
        .map(step)
        .fold(0o777, |all, next| all & next)
}

/// What came through a pipe counts as private.
pub fn allowed_for(members: &[Member], group: u32) -> u32 {
    let own = |member: &Member| {
        member
            .stamps()
            .iter()
            .map(|stamp| allowed_by(&stamp.path, group))
            .reduce(|all, next| all & next)
    };
    let sources = members.iter().flat_map(|member| match &member.source {
        Source::Raw(recording) => recording.sources_read(),
        Source::Archived(_) => Vec::new(),
    });
    let recordings = members.iter().map(|member| own(member).unwrap_or(OWNER));
    (recordings.chain(sources.map(|path| allowed_by(&path, group))))
        .fold(0o777, |all, next| all & next)
}

pub fn restrict(path: &Path, allowed: u32) -> io::Result<()> {
    let mode = path.metadata()?.mode();
    let kept = mode & (allowed | !0o777);
    if kept == mode {
        Ok(())
    } else {
        fs::set_permissions(path, Permissions::from_mode(kept))
    }
}
