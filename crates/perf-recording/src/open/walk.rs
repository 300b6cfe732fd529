//! The one pass over all records that opening makes. It notes chunks, and keeps the records that change state.
//!
//! Threads start at guessed record boundaries. A guess counts only if the walk before it ends exactly there.

use std::{ops::Range, sync::Arc};

use foldhash::HashMap;
use rayon::prelude::*;

use super::{
    chunk::{Chunk, MAX_CHUNK_RECORDS, widest},
    context::OpenContext,
    damage::Damage,
    data::Data,
    metadata::Metadata,
    moment::{Moment, moment, stamp_of},
    plausibility::RecordCheck,
};
use crate::{
    error::Result,
    format::{
        bytes::{Endian, prefetch_after},
        events::Counter,
        record::{Body, Kinds, Record, real_time},
        sample::{Field, Sample},
        uapi::*,
    },
};

const CHUNKS_PER_STRETCH: usize = 8;
const RECENT_TASKS: usize = 64;
const KEPT: Kinds = {
    Kinds::of(&[
        PERF_RECORD_MMAP,
        PERF_RECORD_MMAP2,
        PERF_RECORD_COMM,
        PERF_RECORD_FORK,
        PERF_RECORD_EXIT,
        PERF_RECORD_KSYMBOL,
        PERF_RECORD_CGROUP,
        PERF_RECORD_LOST,
        PERF_RECORD_LOST_SAMPLES,
        PERF_RECORD_HEADER_ATTR,
        PERF_RECORD_HEADER_EVENT_TYPE,
        PERF_RECORD_HEADER_TRACING_DATA,
        PERF_RECORD_HEADER_BUILD_ID,
        PERF_RECORD_EVENT_UPDATE,
        PERF_RECORD_HEADER_FEATURE,
        PERF_RECORD_AUXTRACE_INFO,
        PERF_RECORD_AUXTRACE,
        PERF_RECORD_TIME_CONV,
    ])
};

/// A copy of a record that changes state, so that replaying it touches no page of the file.
#[derive(Clone)]
pub struct StateRecord {
    pub stamp: u64,
    pub position: u64,
    bytes: Arc<[u8]>,
}

impl StateRecord {
    pub fn record(&self, endian: Endian) -> Option<Record<'_>> {
        Record::at(&self.bytes, 0, endian)
    }
}

#[derive(Clone, Default)]
pub struct Survey {
    pub chunks: Vec<Chunk>,
    pub kept: Vec<StateRecord>,
    /// When each pid and tid is first seen in a record that is not kept.
    pub mentions: HashMap<(i32, i32), Moment>,
    pub sample_span: Option<(u64, u64)>,
    pub damage: Damage,
    /// The last values of counters in the chunks that a window has left behind.
    pub counters: HashMap<Counter, u64>,
}

impl Survey {
    /// Each kept record in file order, with the payload that follows it.
    pub fn kept_records(&self, endian: Endian) -> impl Iterator<Item = (Record<'_>, &[u8])> {
        self.kept.iter().filter_map(move |kept| {
            kept.record(endian)
                .map(|record| (record, &kept.bytes[record.bytes.len()..]))
        })
    }

    #[inline(never)]
    pub(super) fn mention(&mut self, task: (i32, i32), at: Moment) {
        self.mentions
            .entry(task)
            .and_modify(|first| *first = at.min(*first))
            .or_insert(at);
    }

    pub(crate) fn append(&mut self, later: Self) {
        self.chunks.extend(later.chunks);
        self.kept.extend(later.kept);
        later
            .mentions
            .into_iter()
            .for_each(|(task, at)| self.mention(task, at));
        self.sample_span = self
            .sample_span
            .into_iter()
            .chain(later.sample_span)
            .reduce(widest);
        self.damage.absorb(later.damage);
    }
}

pub fn survey(data: &Data, metadata: &mut Metadata, environment: &OpenContext) -> Result<Survey> {
    if !metadata.is_pipe {
        return survey_segments(data, metadata, environment);
    }
    // A pipe announces its events in records, which nearly always come before the first sample.
    let first = &data.segments[0];
    let whole = Chunk {
        range: first.records.clone(),
        ..Chunk::default()
    };
    let records = whole
        .records(&first.bytes, metadata.endian)
        .map(|(_, record)| record);
    metadata.add_piped_events(records.take_while(|record| record.kind != PERF_RECORD_SAMPLE))?;
    let survey = survey_segments(data, metadata, environment)?;
    if metadata.add_piped_events(
        survey
            .kept_records(metadata.endian)
            .map(|(record, _)| record),
    )? {
        return survey_segments(data, metadata, environment);
    }
    Ok(survey)
}

pub(crate) fn survey_segments(
    data: &Data,
    metadata: &Metadata,
    environment: &OpenContext,
) -> Result<Survey> {
    let stretch_bytes = environment.chunk_bytes * CHUNKS_PER_STRETCH;
    let mut stretches = Vec::new();
    for (index, segment) in data.segments.iter().enumerate() {
        let Range { start, end } = segment.records;
        environment.progress.expect(segment.records.len() as u64);
        stretches.extend(
            (start..end)
                .step_by(stretch_bytes)
                .map(|from| (index, from..end.min(from + stretch_bytes))),
        );
    }
    let walker = |segment| Walker::new(data, segment, metadata, environment);
    let guess = |(segment, range): &(usize, Range<usize>)| {
        let walker = walker(*segment);
        let is_first = range.start == data.segments[*segment].records.start;
        let start = if is_first {
            Some(range.start)
        } else {
            walker.inspector.resume(range.start, range.end)
        };
        data.touch(start.unwrap_or(range.end) - range.start);
        environment.progress.advance(range.len() as u64)?;
        start
            .map(|start| Ok((start, walker.walk(start..range.end)?)))
            .transpose()
    };
    let guesses: Vec<_> = match &stretches[..] {
        [only] => vec![guess(only)?],
        many => many
            .par_iter()
            .with_max_len(1)
            .map(guess)
            .collect::<Result<_>>()?,
    };

    let (mut survey, mut reached) = (Survey::default(), (usize::MAX, 0, None));
    for (index, ((segment, range), guess)) in stretches.iter().zip(guesses).enumerate() {
        let (from, mut lost_at) = if reached.0 == *segment {
            (reached.1, reached.2)
        } else {
            (range.start, None)
        };
        let mut end = from.max(range.end);
        // While records have not resumed, a stretch's own guess is the first place where they do.
        let walked = match guess {
            Some((start, walked)) if start == from || lost_at.is_some() => Some((start, walked)),
            _ if lost_at.is_some() || from >= range.end => None,
            _ => Some((from, walker(*segment).walk(from..range.end)?)),
        };
        if let Some((start, walked)) = walked {
            if let Some(at) = lost_at {
                walker(*segment).note_damage(&mut survey.damage, at..start);
            }
            (end, lost_at) = (walked.end, walked.lost_at);
            survey.append(walked.survey);
        }
        if let Some(at) = lost_at.filter(|_| {
            stretches
                .get(index + 1)
                .is_none_or(|next| next.0 != *segment)
        }) {
            walker(*segment).note_damage(&mut survey.damage, at..range.end);
        }
        reached = (*segment, end, lost_at);
    }
    Ok(survey)
}

struct Walked {
    survey: Survey,
    /// The offset after its last record, which may lie beyond the stretch.
    end: usize,
    /// Where damage began that lasts beyond the stretch.
    lost_at: Option<usize>,
}

struct Walker<'a> {
    data: &'a Data,
    environment: &'a OpenContext,
    inspector: RecordCheck<'a>,
    base: u64,
    is_timed: bool,
    survey: Survey,
    chunk: Chunk,
    /// The current chunk's samples, by event.
    counts: Vec<u32>,
    /// By the low bits of the tid, a task and a time by which it has been mentioned.
    mentioned: [Option<((i32, i32), u64)>; RECENT_TASKS],
}

impl<'a> Walker<'a> {
    fn new(
        data: &'a Data,
        index: usize,
        metadata: &'a Metadata,
        environment: &'a OpenContext,
    ) -> Self {
        let segment = &data.segments[index];
        let bytes = &segment.bytes[..segment.records.end];
        Self {
            data,
            environment,
            inspector: RecordCheck {
                bytes,
                endian: metadata.endian,
                events: &metadata.layouts,
            },
            base: segment.base,
            is_timed: metadata.is_timed,
            survey: Survey::default(),
            chunk: Chunk {
                segment: index as u16,
                ..Chunk::default()
            },
            counts: vec![0; metadata.layouts.all().len()],
            mentioned: [None; _],
        }
    }

    fn note_damage(&self, damage: &mut Damage, range: Range<usize>) {
        let cause = self
            .inspector
            .cause(range.start, range.end == self.inspector.bytes.len());
        damage.skip(cause, self.base + range.start as u64, range.len());
    }

    /// Reads the records that start in `range`.
    fn walk(mut self, range: Range<usize>) -> Result<Walked> {
        let RecordCheck {
            bytes,
            endian,
            events,
        } = self.inspector;
        let (mut at, mut lost_at) = (range.start, None);
        self.chunk.range = at..at;
        while at < range.end {
            let record = Record::at(bytes, at, endian)
                .inspect(|record| prefetch_after(bytes, at, record.bytes.len()));
            let sample = record.filter(|record| record.kind == PERF_RECORD_SAMPLE);
            let sample = sample.and_then(|record| events.sample(record));
            let is_exact = |(_, sample): &(_, Sample)| {
                sample.bytes.len().is_multiple_of(8)
                    && sample.implied_size() == Some(sample.bytes.len())
            };
            if let Some((event, sample)) = sample.filter(is_exact) {
                self.add_sample(at, event, sample);
                at = self.add_usual_samples(at + sample.bytes.len(), range.end);
            } else if let Some(record) = self.inspector.sound(at) {
                match sample {
                    Some((event, sample)) => self.add_sample(at, event, sample),
                    None => self.add_other(at, record),
                }
                at += record.stride();
                // The chunks of a trace go between those of records, in file order.
                if record.kind == PERF_RECORD_AUXTRACE {
                    self.close_chunk(at, at)?;
                }
            } else {
                let resumed = self.inspector.resume(at + 1, range.end);
                self.close_chunk(at, resumed.unwrap_or(range.end))?;
                let mut damage = Damage::default();
                match resumed {
                    Some(next) => self.note_damage(&mut damage, at..next),
                    None => lost_at = Some(at),
                }
                self.survey.damage.absorb(damage);
                at = resumed.unwrap_or(range.end);
                continue;
            }
            if self.chunk.record_count >= MAX_CHUNK_RECORDS
                || at - self.chunk.range.start >= self.environment.chunk_bytes
            {
                self.close_chunk(at, at)?;
            }
        }
        self.close_chunk(at, at)?;
        Ok(Walked {
            survey: self.survey,
            end: at,
            lost_at,
        })
    }

    /// Adds the usual samples that follow each other from `at` on, until the chunk is full. Gives the offset after them.
    #[inline(never)]
    fn add_usual_samples(&mut self, mut at: usize, end: usize) -> usize {
        let RecordCheck { bytes, events, .. } = self.inspector;
        let end = end.min(self.chunk.range.start + self.environment.chunk_bytes);
        let (mut records, mut span) = (self.chunk.record_count, (u64::MAX, 0));
        while at < end
            && records < MAX_CHUNK_RECORDS
            && let Some(sample) = events.usual_sample(bytes, at)
            && sample.is_exact(bytes, at)
            && let Some(time) = real_time(sample.stamp)
        {
            prefetch_after(bytes, at, sample.size.into());
            (records, span) = (records + 1, widest(span, (time, time)));
            self.counts[usize::from(sample.event)] += 1;
            self.mention(Some(sample.task), time, at);
            at += usize::from(sample.size);
        }
        if std::mem::replace(&mut self.chunk.record_count, records) < records {
            for known in [&mut self.chunk.span, &mut self.survey.sample_span] {
                *known = Some(widest(known.unwrap_or(span), span));
            }
        }
        at
    }

    fn close_chunk(&mut self, end: usize, next_start: usize) -> Result<()> {
        let next = Chunk {
            segment: self.chunk.segment,
            range: next_start..next_start,
            ..Chunk::default()
        };
        let mut chunk = std::mem::replace(&mut self.chunk, next);
        if chunk.record_count > 0 {
            chunk.range.end = end;
            let counts = self.counts.iter_mut().map(std::mem::take).enumerate();
            chunk.samples = counts
                .filter(|(_, count)| *count > 0)
                .map(|(event, count)| (event as u16, count))
                .collect();
            self.data.touch(chunk.range.len());
            self.survey.chunks.push(chunk);
        }
        self.environment.progress.check()
    }

    #[inline(always)]
    fn mention(&mut self, task: Option<(i32, i32)>, stamp: u64, at: usize) {
        let Some(task) = task else { return };
        let recent = &mut self.mentioned[task.1 as usize % RECENT_TASKS];
        if !recent.is_some_and(|(known, since)| known == task && since <= stamp) {
            *recent = Some((task, stamp));
            let at = moment(self.is_timed, stamp, self.base + at as u64);
            self.survey.mention(task, at);
        }
    }

    #[inline(always)]
    fn add_sample(&mut self, at: usize, event: u32, sample: Sample) {
        let stamp = sample.word(Field::Time).unwrap_or(0);
        self.chunk.count(PERF_RECORD_SAMPLE, stamp);
        self.counts[event as usize] += 1;
        self.mention(sample.task(), stamp, at);
        if let Some(time) = real_time(stamp) {
            let span = &mut self.survey.sample_span;
            *span = Some(widest(span.unwrap_or((time, time)), (time, time)));
        }
    }

    fn add_other(&mut self, at: usize, record: Record) {
        let trailer = self.inspector.events.trailer(record);
        let stamp = stamp_of(record, &trailer);
        self.chunk.count(record.kind, stamp);
        let ends_in_partial_record = || matches!(record.parse(), Some((Body::Aux { flags, .. }, _)) if flags & PERF_AUX_FLAG_PARTIAL != 0);
        if KEPT.contains(record.kind)
            || (record.kind == PERF_RECORD_AUX && ends_in_partial_record())
        {
            // A trace is read where it lies.
            let size = if record.kind == PERF_RECORD_AUXTRACE {
                record.bytes.len()
            } else {
                record.stride()
            };
            let bytes = self.inspector.bytes[at..at + size].into();
            self.survey.kept.push(StateRecord {
                stamp,
                position: self.base + at as u64,
                bytes,
            });
        } else if matches!(
            record.kind,
            PERF_RECORD_SWITCH | PERF_RECORD_SWITCH_CPU_WIDE | PERF_RECORD_CALLCHAIN_DEFERRED
        ) {
            self.mention(trailer.task.filter(|task| task.1 != -1), stamp, at);
        }
    }
}
