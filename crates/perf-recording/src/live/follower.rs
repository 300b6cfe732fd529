//! The thread that reads a growing recording. It waits for no query, so perf's pipe never fills.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, Condvar, Mutex, PoisonError, Weak},
    time::Duration,
};

use super::{growing_file, intake::Intake};
use crate::{
    error::{Error, ErrorKind, Result, fail},
    format::header::{self, Extent},
    locks::locked,
    mapping::Mapping,
    open::{
        context::OpenContext,
        data::{Data, unreadable},
        stamp::{Stamp, anchored},
    },
    recording::Recording,
};

const READ_BYTES: usize = 1 << 20;
const POLL: Duration = Duration::from_millis(20);

#[derive(Default)]
struct State {
    intake: Option<Intake>,
    /// A finished file that came through a pipe. Its names and formats are at its end, so it is read as a whole.
    whole: Option<Arc<Recording>>,
    /// A file that was followed to its end.
    file: Option<File>,
    outcome: Option<Result<()>>,
}

struct Shared {
    path: PathBuf,
    environment: OpenContext,
    state: Mutex<State>,
    ended: Condvar,
}

/// Reads a recording until that ends, or until this is dropped.
pub struct Follower {
    name: PathBuf,
    shared: Arc<Shared>,
}

impl Follower {
    /// Follows a file, a named pipe, or standard input for `-`.
    pub fn open(path: &Path, environment: &OpenContext) -> Result<Self> {
        if path == Path::new("-") {
            return Self::of_stream(path, io::stdin(), environment);
        }
        let source = anchored(path);
        Self::start(path, environment, move |shared| {
            let file = File::open(source).map_err(unreadable)?;
            match file.metadata()?.is_file() {
                true => read_file(file, shared),
                false => read_stream(file, shared),
            }
        })
    }

    pub fn of_stream(
        name: &Path,
        stream: impl Read + Send + 'static,
        environment: &OpenContext,
    ) -> Result<Self> {
        Self::start(name, environment, |shared| read_stream(stream, shared))
    }

    fn start(
        name: &Path,
        environment: &OpenContext,
        read: impl FnOnce(&Weak<Shared>) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let shared = Arc::new(Shared {
            path: anchored(name),
            environment: environment.clone(),
            state: Mutex::default(),
            ended: Condvar::new(),
        });
        let weak = Arc::downgrade(&shared);
        std::thread::Builder::new().spawn(move || {
            let outcome = read(&weak);
            if let Some(shared) = weak.upgrade() {
                locked(&shared.state).outcome = Some(outcome);
                shared.ended.notify_all();
            }
        })?;
        Ok(Self {
            name: name.into(),
            shared,
        })
    }

    pub fn name(&self) -> &Path {
        &self.name
    }

    /// Waits at most so long for the recording to end, and tells whether it has.
    pub fn wait(&self, timeout: Duration) -> bool {
        let state = locked(&self.shared.state);
        let waited = self
            .shared
            .ended
            .wait_timeout_while(state, timeout, |state| state.outcome.is_none());
        waited
            .unwrap_or_else(PoisonError::into_inner)
            .0
            .outcome
            .is_some()
    }

    /// What has come so far. `None` until that holds a record with a time, or has ended.
    pub fn recording(&self) -> Result<Option<Arc<Recording>>> {
        self.shared.recording().map_err(|error| {
            error
                .or_kind(ErrorKind::Recording)
                .about(self.name.display())
        })
    }
}

impl Shared {
    fn recording(&self) -> Result<Option<Arc<Recording>>> {
        let mut state = locked(&self.state);
        let has_ended = state.outcome.clone().transpose()?.is_some();
        let file = state.file.as_ref().map(|file| -> Result<_> {
            Ok((
                Mapping::new(file)?,
                Stamp::new(&self.path, &file.metadata()?),
            ))
        });
        let (bytes, stamp) = file.transpose()?.unzip();
        let Some(intake) = &mut state.intake else {
            return Ok(state.whole.clone());
        };
        let mut parts = intake.parts(bytes.as_deref())?;
        drop(state);
        let has_rows = parts
            .survey
            .chunks
            .iter()
            .any(|chunk| chunk.span().is_some() || !chunk.samples.is_empty());
        if !has_rows && !has_ended {
            return Ok(None);
        }
        parts.data.size = bytes.map_or(parts.data.size, |file| file.len() as u64);
        parts.data.stamps.extend(stamp);
        Ok(Some(Arc::new(Recording::assemble(
            &self.path,
            parts,
            &self.environment,
        )?)))
    }
}

fn alive(shared: &Weak<Shared>) -> Result<Arc<Shared>> {
    shared
        .upgrade()
        .ok_or_else(|| Error::of_kind(ErrorKind::Cancelled, "cancelled"))
}

fn begin(shared: &Weak<Shared>, head: Vec<u8>) -> Result<()> {
    let shared = alive(shared)?;
    locked(&shared.state).intake = Some(Intake::new(head, &shared.environment)?);
    Ok(())
}

fn with_intake<T: Default>(
    shared: &Weak<Shared>,
    work: impl FnOnce(&mut Intake) -> Result<T>,
) -> Result<T> {
    let shared = alive(shared)?;
    let outcome = locked(&shared.state).intake.as_mut().map(work);
    Ok(outcome.transpose()?.unwrap_or_default())
}

/// Takes records and damage from the start of `bytes`, and leaves what may still become a record.
fn take_all(intake: &mut Intake, bytes: &mut Vec<u8>) -> Result<()> {
    let mut at = 0;
    loop {
        let (length, is_damaged) = intake.take_records(&bytes[at..])?;
        at += length;
        let skipped = if is_damaged {
            intake.take_damage(&bytes[at..])?
        } else {
            0
        };
        at += skipped;
        if skipped == 0 {
            bytes.drain(..at);
            return Ok(());
        }
    }
}

fn read_stream(mut stream: impl Read, shared: &Weak<Shared>) -> Result<()> {
    let mut head = Vec::new();
    stream.by_ref().take(16).read_to_end(&mut head)?;
    header::byte_order(&head)?;
    if !Extent::of(&head)?.is_some_and(|extent| extent.is_pipe) {
        let shared = alive(shared)?;
        let data = Data::spooled(head.chain(stream), &Default::default())?;
        locked(&shared.state).whole =
            Some(Recording::read(&shared.path, data, &shared.environment)?.into());
        return Ok(());
    }
    begin(shared, head)?;
    let (mut buffer, mut pending) = (vec![0; READ_BYTES], Vec::new());
    loop {
        match stream.read(&mut buffer) {
            Ok(0) => return with_intake(shared, |intake| intake.finish(&pending)),
            Ok(length) => pending.extend_from_slice(&buffer[..length]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(error.into()),
        }
        with_intake(shared, |intake| take_all(intake, &mut pending))?;
    }
}

/// Waits for a file's header, and gives the bytes before its records.
fn head_of(file: &File, shared: &Weak<Shared>) -> Result<Vec<u8>> {
    /// The attrs and ids of the most events on the most CPUs that anyone records.
    const MAX_HEAD_BYTES: u64 = 1 << 30;
    loop {
        let (extent, length) = (growing_file::extent(file)?, file.metadata()?.len());
        if let Some(extent) = extent.filter(|extent| extent.start <= length.min(MAX_HEAD_BYTES)) {
            let mut head = vec![0; extent.start as usize];
            file.read_exact_at(&mut head, 0)?;
            return Ok(head);
        }
        if growing_file::is_abandoned(file) {
            fail!("it has no whole header, and nothing writes to it; check that perf record runs");
        }
        alive(shared)?;
        std::thread::sleep(POLL);
    }
}

fn read_file(file: File, shared: &Weak<Shared>) -> Result<()> {
    let head = head_of(&file, shared)?;
    let (mut offset, mut buffer, mut pending) =
        (head.len() as u64, vec![0; READ_BYTES], Vec::new());
    begin(shared, head)?;
    loop {
        let (is_abandoned, extent) = (
            growing_file::is_abandoned(&file),
            growing_file::extent(&file)?,
        );
        let size = file.metadata()?.len();
        if size < offset - pending.len() as u64 || extent.is_none() {
            return Err(Error::of_kind(
                ErrorKind::Changed,
                "it was written anew while it was being read",
            ));
        }
        let end = extent
            .and_then(|extent| extent.end)
            .or(is_abandoned.then_some(size));
        let room = end.map_or(READ_BYTES, |end| {
            end.saturating_sub(offset).min(READ_BYTES as u64) as usize
        });
        let length = file.read_at(&mut buffer[..room], offset)?;
        pending.extend_from_slice(&buffer[..length]);
        offset += length as u64;
        if let Some(end) = end {
            pending.truncate(
                pending
                    .len()
                    .saturating_sub(offset.saturating_sub(end) as usize),
            );
            with_intake(shared, |intake| take_all(intake, &mut pending))?;
            if length == 0 {
                with_intake(shared, |intake| intake.finish(&pending))?;
                locked(&alive(shared)?.state).file = Some(file);
                return Ok(());
            }
            continue;
        }
        let (taken, is_damaged) = with_intake(shared, |intake| intake.take_records(&pending))?;
        pending.drain(..taken);
        // perf writes its features after the records, and only then says where those end. So this is read again.
        if is_damaged {
            offset -= std::mem::take(&mut pending).len() as u64;
        }
        if is_damaged || length < READ_BYTES {
            std::thread::sleep(POLL);
        }
    }
}
