//! A row is a small handle on a record. Fields are read through it only when a column needs them.

use std::ops::RangeInclusive;

use super::{Chunk, Recording, metadata::Event};
use crate::format::{
    events::Trailer,
    record::{Body, Kinds, Mode, Record, kind, real_time},
    sample::{Field, OffCpu, Sample},
};

/// A point in the order in which records take effect: by time, then by position.
pub type Moment = u128;

#[inline(always)]
pub(super) fn moment(is_timed: bool, stamp: u64, position: u64) -> Moment {
    let stamp = if is_timed && stamp != u64::MAX { stamp } else { 0 };
    Moment::from(stamp) << 64 | Moment::from(position)
}

/// The time field of a record other than a sample.
pub(super) fn stamp_of(record: Record, trailer: &Trailer) -> u64 {
    if trailer.time != 0
        || !matches!(record.kind, kind::FORK | kind::EXIT | kind::THROTTLE | kind::UNTHROTTLE)
    {
        return trailer.time;
    }
    match record.parse() {
        Some((Body::Fork(task) | Body::Exit(task), _)) => task.time,
        Some((Body::Throttle { time, .. }, _)) => time,
        _ => 0,
    }
}

const NO_EVENT: u16 = u16::MAX;

#[derive(Debug, Clone, Copy)]
pub struct Row {
    pub position: u64,
    pub(super) stamp: u64,
    /// For tables with several rows per sample: which frame or branch.
    pub item: u32,
    pub(super) event: u16,
    /// The event whose layout the record has. Under leader sampling it is the leader.
    pub(super) owner: u16,
    size: u16,
    segment: u16,
    /// Which counter of a leader's sample.
    pub(super) member: u16,
    pub is_sample: bool,
    pub(super) is_off_cpu: bool,
    /// A sample's pid, tid and mode, which most columns need.
    task: Option<(i32, i32)>,
    mode: Option<Mode>,
}

impl Row {
    #[inline(always)]
    pub fn time(&self) -> Option<u64> {
        real_time(self.stamp)
    }

    #[inline(always)]
    pub fn event_index(&self) -> Option<usize> {
        (self.event != NO_EVENT).then_some(self.event.into())
    }

    /// Unique within the recording, and rising in file order: each counter takes a word of its record.
    #[inline(always)]
    pub fn id(&self) -> u64 {
        self.position / 8 + u64::from(self.member)
    }
}

/// Which records become rows.
#[derive(Debug, Clone)]
pub struct Selection {
    pub kinds: Kinds,
    /// By event, whether its samples are wanted.
    pub events: Option<Vec<bool>>,
    /// Whether a leader's sample gives one row per counter that moved.
    pub by_member: bool,
    /// Chunks outside this range are skipped. Rows outside it may still come.
    pub times: RangeInclusive<u64>,
}

impl Selection {
    pub fn of(kinds: Kinds) -> Self {
        Self { kinds, events: None, by_member: true, times: 0..=u64::MAX }
    }

    pub fn samples() -> Self {
        Self::of(Kinds::of(&[kind::SAMPLE]))
    }

    #[inline(always)]
    fn wants_event(&self, event: u16) -> bool {
        self.events.as_ref().is_none_or(|wanted| wanted[usize::from(event)])
    }

    pub fn may_match(&self, chunk: &Chunk) -> bool {
        let in_range = chunk
            .span()
            .is_some_and(|(first, last)| first <= *self.times.end() && *self.times.start() <= last);
        let has_samples = self.kinds.contains(kind::SAMPLE)
            && (!self.by_member || chunk.samples.iter().any(|(event, _)| self.wants_event(*event)));
        let has_rows = has_samples || chunk.kinds.intersects(self.kinds.without(kind::SAMPLE));
        has_rows && (in_range || chunk.untimed.intersects(self.kinds))
    }
}

impl Recording {
    /// The selected rows of `chunk`, in file order.
    pub fn rows(&self, chunk: &Chunk, selection: &Selection) -> Vec<Row> {
        let (segment, layouts) = (&self.data.segments[usize::from(chunk.segment)], &self.metadata.layouts);
        let mut rows = Vec::with_capacity(chunk.record_count as usize);
        self.data.touch(chunk.range.len());
        for (at, record) in chunk.records(&segment.bytes, self.metadata.endian) {
            if !selection.kinds.contains(record.kind) {
                continue;
            }
            let (position, size) = (segment.base + at as u64, record.bytes.len() as u16);
            let is_sample = record.kind == kind::SAMPLE;
            let row = |stamp, event| Row {
                position,
                stamp,
                item: 0,
                event,
                owner: event,
                size,
                segment: chunk.segment,
                member: 0,
                is_sample,
                is_off_cpu: false,
                task: None,
                mode: None,
            };
            if !is_sample {
                let trailer = layouts.trailer(record);
                rows.push(row(
                    stamp_of(record, &trailer),
                    trailer.event.map_or(NO_EVENT, |event| event as u16),
                ));
            } else if let Some((event, sample)) = layouts.sample(record) {
                let mut row = Row {
                    task: sample.task(),
                    mode: record.mode(),
                    ..row(sample.word(Field::Time).unwrap_or(0), event as u16)
                };
                row.is_off_cpu = self.metadata.events[event as usize].is_off_cpu;
                if let Some(blocked) = self.off_cpu(&row) {
                    (row.task, row.mode) = (Some((blocked.pid, blocked.tid)), Some(Mode::User));
                }
                if selection.by_member && sample.layout.has(Field::Read) {
                    rows.extend(
                        self.deltas.members(row).filter(|member| selection.wants_event(member.event)),
                    );
                } else if selection.wants_event(row.event) {
                    rows.push(row);
                }
            }
        }
        rows
    }

    /// How many of the first `rows` may be read again at once, long after their chunks were.
    pub fn revisit(&self, rows: &[Row]) -> usize {
        /// The kernel may map this much around each byte that is touched.
        const BLOCK: usize = 2 << 20;
        const MAX_BLOCKS: usize = 8;
        let blocks =
            rows.chunk_by(|a, b| a.position / BLOCK as u64 == b.position / BLOCK as u64).take(MAX_BLOCKS);
        blocks.inspect(|_| self.data.touch(BLOCK)).map(<[_]>::len).sum()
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

    #[inline(always)]
    pub fn record(&self, row: &Row) -> Option<Record<'_>> {
        Record::at(self.bytes(row), 0, self.metadata.endian)
    }

    /// The records that follow a row's in the file, none of which need be sound.
    pub(super) fn records_after(&self, row: &Row) -> impl Iterator<Item = Record<'_>> {
        let segment = &self.data.segments[usize::from(row.segment)];
        let mut next = (row.position - segment.base) as usize + usize::from(row.size);
        std::iter::from_fn(move || {
            let record = Record::at(&segment.bytes[..segment.records.end], next, self.metadata.endian)?;
            next = next.saturating_add(record.stride());
            Some(record)
        })
    }

    pub fn body(&self, row: &Row) -> Option<Body<'_>> {
        Some(self.record(row)?.parse()?.0)
    }

    pub fn trailer(&self, row: &Row) -> Trailer {
        self.record(row).map(|record| self.metadata.layouts.trailer(record)).unwrap_or_default()
    }

    #[inline(always)]
    pub fn sample(&self, row: &Row) -> Option<Sample<'_>> {
        row.is_sample.then(|| Sample {
            bytes: self.bytes(row),
            layout: &self.metadata.layouts.all()[usize::from(row.owner)],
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
    pub(super) fn moment(&self, row: &Row) -> Moment {
        if matches!(row.stamp, 0 | u64::MAX) && row.is_sample {
            return self.file_clock.moment_at(row.position);
        }
        moment(self.metadata.is_timed, row.stamp, row.position)
    }

    #[inline(always)]
    pub(super) fn off_cpu(&self, row: &Row) -> Option<OffCpu<'_>> {
        if row.is_off_cpu { self.parse_off_cpu(row) } else { None }
    }

    #[cold]
    fn parse_off_cpu(&self, row: &Row) -> Option<OffCpu<'_>> {
        OffCpu::parse(self.sample(row)?.raw()?, self.metadata.endian)
    }

    /// Pid and tid.
    #[inline(always)]
    pub fn task(&self, row: &Row) -> Option<(i32, i32)> {
        if row.is_sample { row.task } else { self.task_of_other(row) }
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
    pub fn mode(&self, row: &Row) -> Option<Mode> {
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
            None => sample.word(Field::Period).or_else(|| sample.layout.attr.fixed_period()),
        }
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
