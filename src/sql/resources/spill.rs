//! The private folder into which queries spill.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Write},
    path::{Path, PathBuf},
    pin::Pin,
    sync::{Arc, Mutex, PoisonError},
};

use datafusion::{
    error::Result,
    execution::{SpillFile, SpillWriter, TempFileFactory},
};
use futures::{Stream, stream};
use prost::bytes::Bytes;
use tempfile::{NamedTempFile, TempPath};

use crate::{
    error::{Error, ErrorKind},
    scratch::{Scratch, ScratchKind},
};

const BUFFER_BYTES: usize = 128 << 10;

/// Made on the first spill, so that most runs touch no disk. The open file holds the folder's lock.
#[derive(Default)]
pub struct SpillFolder(Mutex<Option<(PathBuf, File, Scratch)>>);

fn no_room(cause: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    let advice = "set TMPDIR to a folder with room, or raise --memory-limit";
    let message = format!("cannot spill to {}: {cause}; {advice}", folder.display());
    io::Error::other(Error::of_kind(ErrorKind::Resources, message))
}

impl TempFileFactory for SpillFolder {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        let mut folder = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (path, ..) = match &mut *folder {
            Some(made) => made,
            unmade => unmade.insert(
                Scratch::create(&std::env::temp_dir(), ScratchKind::Spill, 0o700)
                    .map_err(no_room)?,
            ),
        };
        Ok(Arc::new(Spilled(
            NamedTempFile::new_in(path)
                .map_err(no_room)?
                .into_temp_path(),
        )))
    }
}

/// It is open only while it is written or read, since a query may have thousands.
struct Spilled(TempPath);

impl SpillFile for Spilled {
    fn path(&self) -> Option<&Path> {
        Some(&self.0)
    }

    fn size(&self) -> Option<u64> {
        Some(self.0.metadata().ok()?.len())
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        let file = File::open(&self.0)?;
        let parts = std::iter::from_fn(move || {
            let mut part = Vec::with_capacity(BUFFER_BYTES);
            match (&file).take(BUFFER_BYTES as u64).read_to_end(&mut part) {
                Ok(0) => None,
                Ok(_) => Some(Ok(part.into())),
                Err(error) => Some(Err(error.into())),
            }
        });
        Ok(Box::pin(stream::iter(parts)))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        let file = File::options()
            .append(true)
            .open(&self.0)
            .map_err(no_room)?;
        Ok(Box::new(Spilling(BufWriter::with_capacity(
            BUFFER_BYTES,
            file,
        ))))
    }
}

struct Spilling(BufWriter<File>);

impl Write for Spilling {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(no_room)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().map_err(no_room)
    }
}

impl SpillWriter for Spilling {
    fn finish(&mut self) -> Result<()> {
        Ok(self.flush()?)
    }
}
