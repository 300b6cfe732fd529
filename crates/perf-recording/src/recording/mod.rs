//! One opened recording. Opening walks the records once; after that, everything here is immutable.

pub mod deferred;
mod leader;
mod narrow;
mod on_cpu;
pub mod order;
pub mod retire_latency;
pub mod row;
mod select;
mod traced;

use std::{
    collections::BTreeMap,
    ops::Range,
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock, atomic::AtomicU8},
};

use foldhash::{HashMap, HashSet};

use self::{
    deferred::Deferred,
    leader::Deltas,
    on_cpu::OnCpu,
    row::{Row, Selection},
};
use crate::{
    error::{Error, ErrorKind, Result},
    format::{
        compression::COMPRESSED_KINDS,
        events::Trailer,
        header::Header,
        record::{Body, CpuMode, Kinds, Record},
        sample::{Field, OffCpu, Sample},
    },
    locks::locked,
    open::{
        chunk::{Chunk, widest},
        context::OpenContext,
        damage::Damage,
        data::Data,
        inflate::inflate,
        metadata::{Event, Metadata},
        moment::{Moment, moment},
        stamp::Stamp,
        traces::Traces,
        untimed::FileClock,
        walk,
        walk::Survey,
    },
    state::{history, losses::LossTotals, maps::Maps, tasks::Tasks},
};

/// Ids of different recordings lie this far apart.
pub const IDS_PER_RECORDING: u64 = 1 << 40;

/// The kernel may map this much around each byte that is touched.
pub(crate) const REVISITED_BLOCK: usize = 2 << 20;

pub struct Recording {
    pub path: PathBuf,
    pub metadata: Metadata,
    pub chunks: Vec<Chunk>,
    pub tasks: Tasks,
    pub maps: Maps,
    pub cgroups: HashMap<u64, String>,
    pub losses: LossTotals,
    pub damage: Damage,
    pub traces: Traces,
    pub is_compressed: bool,
    /// The times of the first and last sample.
    pub sample_span: Option<(u64, u64)>,
    /// The times of the first and last record of any kind.
    pub record_span: Option<(u64, u64)>,
    pub environment: OpenContext,
    /// Set if only the rows from this time on count.
    pub window_start: Option<u64>,
    data: Data,
    file_clock: FileClock,
    deltas: Deltas,
    deferred: OnceLock<Deferred>,
    on_cpu: OnceLock<OnCpu>,
    pub(crate) contention: OnceLock<Contention>,
    /// The spans of time in which records may be missing.
    pub(crate) hidden: OnceLock<Vec<Range<u64>>>,
    /// From each time on, how many threads were running.
    pub(crate) parallelism: OnceLock<Vec<(u64, Option<u32>)>>,
    /// By event, whether the CPU measures its retire latency.
    timed_events: OnceLock<Vec<bool>>,
    /// Warnings that queries raised, and whether each has been handed out.
    warnings: Mutex<BTreeMap<String, bool>>,
    sources_read: Mutex<HashSet<PathBuf>>,
}

/// What a walk over the records has found.
pub(crate) struct Parts {
    pub data: Data,
    pub metadata: Metadata,
    pub survey: Survey,
    pub is_compressed: bool,
}

/// What the resolver has found out about contended memory.
pub(crate) struct Contention {
    pub blocks: HashSet<u64>,
    /// Two bits for each sample, since the c2c queries ask about it several times.
    pub verdicts: Vec<AtomicU8>,
}

impl Recording {
    /// Opens a file, a `--threads` folder, or standard input for `-`.
    pub fn open(path: &Path, environment: &OpenContext) -> Result<Self> {
        let anchored = crate::open::stamp::anchored(path);
        Data::open(&anchored, &environment.progress)
            .and_then(|data| Self::read(&anchored, data, environment))
            .map_err(|error| error.or_kind(ErrorKind::Recording).about(path.display()))
    }

    pub(crate) fn read(path: &Path, mut data: Data, environment: &OpenContext) -> Result<Self> {
        let header = Header::parse(data.first_file())?;
        let mut damage = Damage::new(header.shortfall);
        let (records, is_folder) = (header.records.clone(), header.is_directory);
        let mut metadata = Metadata::new(header)?;
        data.locate_records(records, is_folder)?;

        let mut survey = walk::survey(&data, &mut metadata, environment)?;
        let is_compressed = survey
            .chunks
            .iter()
            .any(|chunk| chunk.kinds.intersects(COMPRESSED_KINDS));
        if is_compressed {
            damage.absorb(std::mem::take(&mut survey.damage));
            inflate(
                &mut data,
                &survey.chunks,
                metadata.endian,
                &mut damage,
                environment,
            )?;
            survey = walk::survey(&data, &mut metadata, environment)?;
        }
        damage.absorb(std::mem::take(&mut survey.damage));
        survey.damage = damage;
        let parts = Parts {
            data,
            metadata,
            survey,
            is_compressed,
        };
        Self::assemble(path, parts, environment)
    }

    pub(crate) fn assemble(path: &Path, parts: Parts, environment: &OpenContext) -> Result<Self> {
        let Parts {
            mut data,
            mut metadata,
            mut survey,
            is_compressed,
        } = parts;
        metadata.finish(survey.kept_records(metadata.endian))?;
        let traces = Traces::find(&mut data, &mut metadata, &mut survey, environment)?;
        let window_start = environment.window.map(|window| survey.window_start(window));
        let window_start = window_start.transpose()?.flatten();
        if let Some(start) = window_start {
            survey.forget_before(start, &data, &metadata);
        }
        let record_span = survey.chunks.iter().filter_map(Chunk::span).reduce(widest);
        let history = history::replay(
            path,
            &survey,
            &metadata,
            data.storage(record_span),
            environment,
        )?;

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
            deltas: Deltas::default(),
            deferred: OnceLock::new(),
            on_cpu: OnceLock::new(),
            traces,
            contention: OnceLock::new(),
            hidden: OnceLock::new(),
            parallelism: OnceLock::new(),
            timed_events: OnceLock::new(),
            warnings: Mutex::default(),
            sources_read: Mutex::default(),
            metadata,
            damage: survey.damage,
            window_start: None,
            is_compressed,
            data,
        };
        leader::compute_deltas(&mut recording, survey.counters)?;
        if let Some(start) = window_start {
            recording.begin_at(start);
        }
        recording.traces.count_records(&recording.chunks);
        for &(event, count) in recording.chunks.iter().flat_map(|chunk| &chunk.samples) {
            recording.metadata.events[usize::from(event)].samples += u64::from(count);
        }
        if recording.is_cut() {
            return Err(Error::of_kind(
                ErrorKind::Changed,
                "it was cut short while it was being read",
            ));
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
        let chunks = self
            .chunks
            .iter()
            .filter(move |chunk| chunk.kinds.intersects(kinds));
        chunks.flat_map(move |chunk| self.rows(chunk, &selection))
    }

    /// Whether a process generated code.
    pub fn has_runtimes(&self) -> bool {
        !self.maps.runtimes.is_empty()
    }

    pub fn sample_count(&self) -> u64 {
        self.metadata.events.iter().map(|event| event.samples).sum()
    }

    /// Notes something that the user should hear once.
    pub fn warn(&self, message: String) {
        locked(&self.warnings).entry(message).or_insert(false);
    }

    pub(crate) fn note_source(&self, path: &Path) {
        locked(&self.sources_read).insert(path.into());
    }

    /// The source files whose text queries have been given.
    pub fn sources_read(&self) -> Vec<PathBuf> {
        locked(&self.sources_read).iter().cloned().collect()
    }

    pub fn take_warnings(&self) -> Vec<String> {
        let mut warnings = locked(&self.warnings);
        let fresh = warnings
            .iter_mut()
            .filter_map(|(text, told)| (!std::mem::replace(told, true)).then_some(text));
        fresh.cloned().collect()
    }

    /// Whether a file was cut short under a read, which then saw zeros.
    pub fn is_cut(&self) -> bool {
        self.data.is_cut()
    }

    /// Where its rows lie.
    pub(crate) fn positions(&self) -> Range<u64> {
        let (first, last) = (self.data.segments.first(), self.data.segments.last());
        first.map_or(0, |first| first.base)
            ..last.map_or(0, |last| last.base + last.bytes.len() as u64)
    }

    /// How many of the first `rows` may be read again at once, long after their chunks were.
    pub fn revisit(&self, rows: &[Row]) -> usize {
        const MAX_BLOCKS: usize = 8;
        let blocks = rows
            .chunk_by(|a, b| {
                a.position / REVISITED_BLOCK as u64 == b.position / REVISITED_BLOCK as u64
            })
            .take(MAX_BLOCKS);
        blocks
            .inspect(|_| self.data.touch(REVISITED_BLOCK))
            .map(<[_]>::len)
            .sum()
    }

    /// Gives back the pages that reading touched.
    pub fn release_pages(&self) {
        self.data.release();
    }

    #[inline(always)]
    fn bytes(&self, row: &Row) -> &[u8] {
        let segment = &self.data.segments[usize::from(row.segment)];
        &segment.bytes[(row.position - segment.base) as usize..][..row.size.into()]
    }

    /// Asks the CPU for a record's head, and for its end, where a tracepoint's payload lies.
    #[inline(always)]
    pub(crate) fn prefetch(&self, row: &Row) {
        let bytes = self.bytes(row);
        for at in [
            0,
            bytes.len().saturating_sub(64),
            bytes.len().saturating_sub(1),
        ] {
            crate::format::bytes::prefetch(bytes, at);
        }
    }

    #[inline(always)]
    pub fn record(&self, row: &Row) -> Option<Record<'_>> {
        Record::at(self.bytes(row), 0, self.metadata.endian).filter(|_| !self.is_traced(row))
    }

    /// Whether the row is a sample of a hardware trace, and so no record of the file.
    #[inline(always)]
    pub fn is_traced(&self, row: &Row) -> bool {
        row.is_sample && usize::from(row.owner) >= self.metadata.events.len()
    }

    /// The records that follow a row's in the file, none of which need be sound.
    pub(crate) fn records_after(&self, row: &Row) -> impl Iterator<Item = Record<'_>> {
        let segment = &self.data.segments[usize::from(row.segment)];
        let mut next = (row.position - segment.base) as usize + usize::from(row.size);
        std::iter::from_fn(move || {
            let record = Record::at(
                &segment.bytes[..segment.records.end],
                next,
                self.metadata.endian,
            )?;
            next = next.saturating_add(record.stride());
            Some(record)
        })
    }

    pub fn body(&self, row: &Row) -> Option<Body<'_>> {
        Some(self.record(row)?.parse()?.0)
    }

    pub fn trailer(&self, row: &Row) -> Trailer {
        self.record(row)
            .map(|record| self.metadata.layouts.trailer(record))
            .unwrap_or_default()
    }

    #[inline(always)]
    pub fn sample(&self, row: &Row) -> Option<Sample<'_>> {
        if !row.is_sample {
            return None;
        }
        Some(Sample {
            bytes: self.bytes(row),
            layout: self.metadata.layouts.of(row.owner),
        })
    }

    #[inline(always)]
    pub fn field(&self, row: &Row, field: Field) -> Option<u64> {
        self.sample(row)?.word(field)
    }

    #[inline(always)]
    pub fn event(&self, row: &Row) -> Option<&Event> {
        self.metadata.events.get(usize::from(row.event))
    }

    #[inline(always)]
    pub(crate) fn moment(&self, row: &Row) -> Moment {
        if matches!(row.stamp, 0 | u64::MAX) && row.is_sample {
            return self.file_clock.moment_at(row.position);
        }
        moment(self.metadata.is_timed, row.stamp, row.position)
    }

    #[inline(always)]
    pub(crate) fn off_cpu(&self, row: &Row) -> Option<OffCpu<'_>> {
        if row.is_off_cpu {
            self.parse_off_cpu(row)
        } else {
            None
        }
    }

    #[cold]
    fn parse_off_cpu(&self, row: &Row) -> Option<OffCpu<'_>> {
        OffCpu::parse(self.sample(row)?.raw()?, self.metadata.endian)
    }

    /// Pid and tid.
    #[inline(always)]
    pub fn task(&self, row: &Row) -> Option<(i32, i32)> {
        if row.is_sample {
            row.task
        } else {
            self.task_of_other(row)
        }
    }

    fn task_of_other(&self, row: &Row) -> Option<(i32, i32)> {
        self.body(row)?.task().or_else(|| self.trailer(row).task)
    }

    #[inline(always)]
    pub fn cpu(&self, row: &Row) -> Option<u32> {
        match self.sample(row) {
            // Off-CPU totals claim CPU 0.
            Some(_) if row.is_off_cpu && row.time().is_none() => None,
            Some(sample) => sample.cpu(),
            None => self.trailer(row).cpu,
        }
    }

    #[inline(always)]
    pub fn mode(&self, row: &Row) -> Option<CpuMode> {
        row.mode
    }

    #[inline(always)]
    pub fn ip(&self, row: &Row) -> Option<u64> {
        match self.off_cpu(row) {
            Some(blocked) => self.metadata.endian.u64(blocked.callchain, 8),
            None => self.field(row, Field::Ip),
        }
    }

    #[inline(always)]
    pub fn period(&self, row: &Row) -> Option<u64> {
        let sample = self.sample(row)?;
        if sample.layout.has(Field::Read) {
            return self.deltas.period(row);
        }
        match self.off_cpu(row) {
            Some(blocked) => Some(blocked.period),
            None => sample
                .word(Field::Period)
                .or_else(|| sample.layout.attr.fixed_period()),
        }
    }

    /// Whether the sample was taken by an interrupt, which comes only after the instruction that caused it.
    #[inline]
    pub fn has_skid(&self, row: &Row) -> bool {
        self.sample(row).is_some_and(|sample| {
            sample.layout.attr.interrupts()
                && !sample.is_precise()
                && !sample.layout.has(Field::DataSource)
        })
    }

    pub fn cgroup_id(&self, row: &Row) -> Option<u64> {
        self.off_cpu(row)
            .map_or_else(|| self.field(row, Field::Cgroup), |blocked| blocked.cgroup)
            .filter(|&id| id != 0)
    }

    /// A tracepoint's payload. The other members of a leader's sample have none of their own.
    #[inline(always)]
    pub fn payload(&self, row: &Row) -> Option<&[u8]> {
        self.sample(row).filter(|_| row.owner == row.event)?.raw()
    }
}
