//! A file that appears whole or not at all: it is written beside its target, and then renamed.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use crate::{
    error::{Error, Result, fail},
    recording::is_recording_file,
    scratch::Scratch,
};

pub struct Export {
    pub out: BufWriter<File>,
    target: PathBuf,
    /// `None` for a pipe or a device, which is written directly.
    draft: Option<(PathBuf, Scratch)>,
}

impl Export {
    /// With `is_appending`, the new file starts with the content of the old one.
    pub fn create(path: &Path, is_appending: bool) -> Result<Self> {
        let unwritable = |error: io::Error| Error::file("write", path, error);
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file())
            || path.starts_with("/dev/fd")
            || path == Path::new("/dev/stdout")
        {
            let file = File::options().append(true).open(path).map_err(unwritable)?;
            return Ok(Self { out: BufWriter::new(file), target: path.into(), draft: None });
        }
        // A link keeps pointing at its file, and a file that may not be written stays.
        let target = if existing.is_some() { path.canonicalize().map_err(unwritable)? } else { path.into() };
        if existing.is_some() {
            File::options().append(true).open(&target).map_err(unwritable)?;
            if is_recording_file(&target).unwrap_or(false) {
                fail!(
                    "{} is a recording, which an export never overwrites; choose another name",
                    path.display()
                );
            }
        }
        let folder =
            target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        if !folder.is_dir() {
            fail!("cannot write {}: there is no folder {}", path.display(), folder.display());
        }
        let permissions = existing.as_ref().map_or(Permissions::from_mode(0o666), fs::Metadata::permissions);
        let draft = tempfile::Builder::new()
            .prefix(".perf-sql-")
            .permissions(permissions.clone())
            .tempfile_in(folder);
        let (mut file, draft) =
            draft.and_then(|draft| draft.keep().map_err(|error| error.error)).map_err(unwritable)?;
        let scratch = Scratch::new(&draft);
        if existing.is_some() {
            file.set_permissions(permissions).map_err(unwritable)?;
        }
        if is_appending {
            io::copy(&mut File::open(&target).map_err(unwritable)?, &mut file).map_err(unwritable)?;
        }
        Ok(Self { out: BufWriter::with_capacity(1 << 16, file), target, draft: Some((draft, scratch)) })
    }

    pub fn commit(self) -> Result<()> {
        let file = self.out.into_inner().map_err(io::IntoInnerError::into_error)?;
        let Some((draft, scratch)) = self.draft else { return Ok(()) };
        // After a crash, a rename that reached the disk before the data would have replaced a file by nothing.
        if self.target.exists() {
            file.sync_data()?;
        }
        Ok(Scratch::keep_all_after(vec![scratch], || fs::rename(draft, &self.target))?)
    }
}
