//! The private folder into which queries spill.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Write},
    path::Path,
    pin::Pin,
    sync::{Arc, Mutex, PoisonError},
};

use datafusion::{
    error::Result,
    execution::{
        DiskManager, SpillFile, SpillWriter, TempFileFactory, disk_manager::DiskManagerMode,
    },
};
use futures::Stream;
use prost::bytes::Bytes;

use crate::{
    error::{Error, ErrorKind},
    scratch::{Scratch, ScratchKind},
};

/// Made on the first spill, so that most runs touch no disk.
#[derive(Default)]
pub struct SpillFolder(Mutex<Option<(Arc<DiskManager>, Scratch, File)>>);

fn no_room(cause: impl Display) -> Error {
    let folder = std::env::temp_dir();
    Error::of_kind(
        ErrorKind::Resources,
        format!(
            "cannot spill to {}: {cause}; set TMPDIR to a folder with room, or raise --memory-limit",
            folder.display()
        ),
    )
}

impl TempFileFactory for SpillFolder {
    fn create_temp_file(&self, description: &str) -> Result<Arc<dyn SpillFile>> {
        let mut folder = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (disk, ..) = match &mut *folder {
            Some(made) => made,
            unmade => {
                let (path, lock, scratch) =
                    Scratch::create(&std::env::temp_dir(), ScratchKind::Spill, 0o700)
                        .map_err(no_room)?;
                let disk = DiskManager::builder()
                    .with_mode(DiskManagerMode::Directories(vec![path]))
                    .with_max_temp_directory_size(u64::MAX);
                unmade.insert((
                    Arc::new(disk.build().map_err(|error| no_room(Error::from(error)))?),
                    scratch,
                    lock,
                ))
            }
        };
        Ok(Arc::new(Explaining(
            disk.create_tmp_file(description)
                .map_err(|error| no_room(Error::from(error)))?,
        )))
    }
}

/// A spill file or its writer, with errors that name the folder.
struct Explaining<T>(T);

impl SpillFile for Explaining<Arc<dyn SpillFile>> {
    fn path(&self) -> Option<&Path> {
        self.0.path()
    }

    fn size(&self) -> Option<u64> {
        self.0.size()
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        self.0.read_stream()
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(Explaining(
            self.0
                .open_writer()
                .map_err(|error| no_room(Error::from(error)))?,
        )))
    }
}

impl Write for Explaining<Box<dyn SpillWriter>> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .write(bytes)
            .map_err(|error| io::Error::other(no_room(error)))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0
            .flush()
            .map_err(|error| io::Error::other(no_room(error)))
    }
}

impl SpillWriter for Explaining<Box<dyn SpillWriter>> {
    fn finish(&mut self) -> Result<()> {
        Ok(self
            .0
            .finish()
            .map_err(|error| no_room(Error::from(error)))?)
    }
}
