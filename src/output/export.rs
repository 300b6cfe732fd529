//! A file that appears whole or not at all: it is written beside its target, and then renamed.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter, IsTerminal},
    os::{
        fd::{AsFd, BorrowedFd, RawFd},
        unix::fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use perf_recording::open::data::is_part_of_recording;

use super::{Format, outlet::Outlet};
use crate::{
    error::{Error, Result, fail},
    scratch,
    scratch::{Scratch, ScratchKind},
    tables::{
        archive::layout::is_part_of_archive,
        catalog::{member::Member, open_tables::OpenTables},
    },
};

pub struct Export {
    pub out: BufWriter<Outlet<File>>,
    target: PathBuf,
    /// `None` for a stream, which is written directly.
    draft: Option<(PathBuf, Scratch)>,
}

/// A copy of the descriptor, if it is open on the file at `path`.
fn copy_if_open_on(descriptor: BorrowedFd, path: &Path) -> Option<File> {
    let copy = File::from(descriptor.try_clone_to_owned().ok()?);
    let (open, named) = (copy.metadata().ok()?, path.metadata().ok()?);
    ((open.dev(), open.ino()) == (named.dev(), named.ino())).then_some(copy)
}

pub fn is_standard_output(path: &Path) -> bool {
    copy_if_open_on(io::stdout().as_fd(), path).is_some()
}

fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

/// The number of the descriptor that `path` names through /proc, as /dev/fd/3 does.
fn descriptor_named(path: &Path) -> Option<RawFd> {
    const MAX_LINKS: usize = 40;
    let follow = |link: &PathBuf| Some(folder_of(link).join(link.read_link().ok()?));
    std::iter::successors(Some(path.into()), follow)
        .take(MAX_LINKS)
        .find_map(|step| {
            let folder = folder_of(&step).canonicalize().ok()?;
            step.file_name()?
                .to_str()?
                .parse()
                .ok()
                .filter(|_| folder.starts_with("/proc") && folder.ends_with("fd"))
        })
}

/// The stream at `path`, if it is one. An inherited one is shared with its other writers, and so is their position.
fn open_stream(path: &Path, existing: &fs::Metadata) -> Option<io::Result<File>> {
    let number = descriptor_named(path);
    // SAFETY: the number came from a name in a folder of descriptors, so it is not negative. It is only duplicated, which
    // fails if it is not open, and the copy is used only if it is the very file that the user named.
    let named = number
        .filter(|&number| number >= 0)
        .map(|number| unsafe { BorrowedFd::borrow_raw(number) });
    let (out, errors) = (io::stdout(), io::stderr());
    let inherited = named
        .into_iter()
        .chain([out.as_fd(), errors.as_fd()])
        .find_map(|open| copy_if_open_on(open, path));
    inherited.map(Ok).or_else(|| {
        (number.is_some() || !existing.is_file()).then(|| File::options().append(true).open(path))
    })
}

impl Export {
    /// With `is_appending`, the new file starts with the content of the old one.
    pub fn of_result(
        path: &Path,
        format: Format,
        is_appending: bool,
        open: &OpenTables,
    ) -> Result<Self> {
        let mut stamps = open.members.iter().flat_map(Member::stamps);
        if path
            .metadata()
            .is_ok_and(|file| stamps.any(|stamp| stamp.is_same_file(&file)))
        {
            fail!(
                "{} is part of an open recording, which an export never overwrites; choose another name",
                path.display()
            );
        }
        let export = Self::create(path, is_appending)?;
        if export.is_terminal() && format.is_binary() {
            fail!(
                "{} is a terminal, and the format is binary; name a file",
                path.display()
            );
        }
        Ok(export)
    }

    /// Writes on at the end of a file that an export has just made, without copying it first.
    pub fn continuing(path: &Path) -> Result<Self> {
        let unwritable = |error: io::Error| Error::file("write", path, error);
        let stream = open_stream(path, &fs::metadata(path).map_err(unwritable)?);
        let file = stream
            .unwrap_or_else(|| File::options().append(true).open(path))
            .map_err(unwritable)?;
        Ok(Self {
            out: BufWriter::new(Outlet(file)),
            target: path.into(),
            draft: None,
        })
    }

    fn create(path: &Path, is_appending: bool) -> Result<Self> {
        let unwritable = |error: io::Error| Error::file("write", path, error);
        let existing = fs::metadata(path).ok();
        // A link keeps pointing at its file.
        let target = path.canonicalize().unwrap_or_else(|_| path.into());
        if existing.as_ref().is_some_and(fs::Metadata::is_file)
            && (is_part_of_recording(&target) || is_part_of_archive(&target))
        {
            fail!(
                "{} belongs to a recording or an archive, which an export never overwrites; choose another name",
                path.display()
            );
        }
        if let Some(stream) = existing
            .as_ref()
            .and_then(|existing| open_stream(path, existing))
        {
            return Ok(Self {
                out: BufWriter::new(Outlet(stream.map_err(unwritable)?)),
                target,
                draft: None,
            });
        }
        if existing.is_some() {
            // A file that may not be written stays.
            File::options()
                .append(true)
                .open(&target)
                .map_err(unwritable)?;
        }
        let folder = folder_of(&target);
        if !folder.is_dir() {
            fail!(
                "cannot write {}: there is no folder {}",
                path.display(),
                folder.display()
            );
        }
        scratch::remove_abandoned(folder, ScratchKind::Draft);
        let permissions = existing
            .as_ref()
            .map_or(Permissions::from_mode(0o666), fs::Metadata::permissions);
        let (draft, mut file, scratch) =
            Scratch::create(folder, ScratchKind::Draft, permissions.mode()).map_err(unwritable)?;
        if existing.is_some() {
            file.set_permissions(permissions).map_err(unwritable)?;
        }
        if is_appending {
            io::copy(&mut File::open(&target).map_err(unwritable)?, &mut file)
                .map_err(unwritable)?;
        }
        Ok(Self {
            out: BufWriter::with_capacity(1 << 16, Outlet(file)),
            target,
            draft: Some((draft, scratch)),
        })
    }

    pub fn is_terminal(&self) -> bool {
        self.out.get_ref().0.is_terminal()
    }

    pub fn commit(self) -> Result<()> {
        let Outlet(file) = self
            .out
            .into_inner()
            .map_err(io::IntoInnerError::into_error)?;
        let Some((draft, scratch)) = self.draft else {
            return Ok(());
        };
        // After a crash, a rename that reached the disk before the data would have replaced a file by nothing.
        if self.target.exists() {
            file.sync_data()?;
        }
        Ok(Scratch::keep_all_after(vec![scratch], || {
            fs::rename(draft, &self.target)
        })?)
    }
}
