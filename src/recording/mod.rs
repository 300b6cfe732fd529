//! One opened recording. Opening walks the records once; after that, everything here is immutable.

mod chain;
mod copies;
pub mod counters;
mod damage;
mod data;
mod describe;
pub mod dso;
mod dumps;
mod frames;
mod gaps;
mod generated;
mod history;
mod identity;
mod kernel_symbols;
pub mod last_waits;
mod latency;
mod leader;
mod leaf;
mod linker;
pub mod loss;
pub mod maps;
mod memory;
pub mod metadata;
mod moved_code;
mod order;
mod resolver;
mod row;
pub mod sched;
mod soundness;
mod stack_end;
mod stacks;
mod stamp;
mod switched;
pub mod syscalls;
pub mod tasks;
mod untimed;
mod walk;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use foldhash::HashMap;

pub use damage::Damage;
pub use data::{is_part_of_recording, is_recording_file, is_recording_folder};
pub use frames::Frame;
pub use order::{Batch, Untimed};
pub use resolver::{LocationId, NameId, Resolver, Source};
pub use row::{Row, Selection};
pub use stack_end::StackEnd;
pub use stamp::Stamp;
pub use walk::Chunk;

use crate::{
    error::Result,
    format::{compression::COMPRESSED_KINDS, header::Header, record::Kinds},
    progress::Progress,
    symbols::SymbolStore,
};

/// Ids of different recordings lie this far apart.
pub const IDS_PER_RECORDING: u64 = 1 << 40;

/// What recordings that are open together have in common.
#[derive(Clone)]
pub struct Environment {
    pub symbols: Arc<SymbolStore>,
    pub progress: Arc<Progress>,
    /// The unit of parallel work. Results never depend on it.
    pub chunk_bytes: usize,
}

impl Default for Environment {
    fn default() -> Self {
        Self { symbols: Arc::default(), progress: Arc::default(), chunk_bytes: 1 << 20 }
    }
}

pub struct Recording {
    pub path: PathBuf,
    pub metadata: metadata::Metadata,
    pub chunks: Vec<Chunk>,
    pub tasks: tasks::Tasks,
    pub maps: maps::Maps,
    pub cgroups: HashMap<u64, String>,
    pub losses: loss::Totals,
    pub damage: Damage,
    pub is_compressed: bool,
    /// The times of the first and last sample.
    pub sample_span: Option<(u64, u64)>,
    /// The times of the first and last record of any kind.
    pub record_span: Option<(u64, u64)>,
    pub environment: Environment,
    data: data::Data,
    file_clock: untimed::FileClock,
    deltas: leader::Deltas,
    deferred: OnceLock<chain::Deferred>,
    /// By event, whether the CPU measures its retire latency.
    timed_events: OnceLock<Vec<bool>>,
    /// Warnings that queries raised, and whether each has been handed out.
    warnings: Mutex<BTreeMap<String, bool>>,
}

impl Recording {
    /// Opens a file, a `--threads` folder, or standard input for `-`.
    pub fn open(path: &Path, environment: &Environment) -> Result<Self> {
        Self::read(path, environment).map_err(|error| error.about(path.display()))
    }

    fn read(path: &Path, environment: &Environment) -> Result<Self> {
        let progress = &environment.progress;
        let mut data = data::Data::open(path, progress)?;
        let header = Header::parse(data.first_file())?;
        let mut damage = Damage::new(header.shortfall);
        let (records, is_folder) = (header.records.clone(), header.is_directory);
        let mut metadata = metadata::Metadata::new(header)?;
        data.locate_records(records, is_folder)?;

        let mut survey = walk::survey(&data, &mut metadata, environment)?;
        let is_compressed = survey.chunks.iter().any(|chunk| chunk.kinds.intersects(COMPRESSED_KINDS));
        if is_compressed {
            damage.absorb(std::mem::take(&mut survey.damage));
            data.inflate(&survey.chunks, metadata.endian, &mut damage, progress)?;
            survey = walk::survey(&data, &mut metadata, environment)?;
        }
        damage.absorb(std::mem::take(&mut survey.damage));
        metadata.finish(survey.kept_records(metadata.endian))?;
        let record_span = survey.chunks.iter().filter_map(Chunk::span).reduce(walk::widest);
        let history = history::replay(path, &survey, &metadata, data.whereabouts(record_span), environment)?;

        let mut recording = Self {
            path: path.into(),
            record_span,
            sample_span: survey.sample_span,
            chunks: survey.chunks,
            tasks: history.tasks,
            maps: history.maps,
            cgroups: history.cgroups,
            losses: history.losses,
            file_clock: history.file_clock,
            environment: environment.clone(),
            deltas: leader::Deltas::default(),
            deferred: OnceLock::new(),
            timed_events: OnceLock::new(),
            warnings: Mutex::default(),
            metadata,
            damage,
            is_compressed,
            data,
        };
        recording.compute_deltas()?;
        for &(event, count) in recording.chunks.iter().flat_map(|chunk| &chunk.samples) {
            recording.metadata.events[usize::from(event)].samples += u64::from(count);
        }
        Ok(recording)
    }

    /// The files as they were when they were opened.
    pub fn stamps(&self) -> &[Stamp] {
        &self.data.stamps
    }

    /// The bytes that were read, before any decompression.
    pub fn size(&self) -> u64 {
        self.data.size
    }

    /// Equal for recordings with the same content, whatever their names.
    pub fn digest(&self) -> Result<String> {
        self.data.digest(&self.environment.progress)
    }

    /// The time of the first sample, or of the first record if there is no sample.
    pub fn start_time(&self) -> Option<u64> {
        self.sample_span.or(self.record_span).map(|span| span.0)
    }

    /// The rows of these kinds, in file order.
    pub fn rows_of(&self, kinds: Kinds) -> impl Iterator<Item = Row> {
        let selection = Selection::of(kinds);
        let chunks = self.chunks.iter().filter(move |chunk| chunk.kinds.intersects(kinds));
        chunks.flat_map(move |chunk| self.rows(chunk, &selection))
    }

    pub fn sample_count(&self) -> u64 {
        self.metadata.events.iter().map(|event| event.samples).sum()
    }

    /// Notes something that the user should hear once.
    pub fn warn(&self, message: String) {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).entry(message).or_insert(false);
    }

    pub fn take_warnings(&self) -> Vec<String> {
        let mut warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        let fresh =
            warnings.iter_mut().filter_map(|(text, told)| (!std::mem::replace(told, true)).then_some(text));
        fresh.cloned().collect()
    }
}
