//! The hardware trace of a recording: its streams, and for Arm SPE their chunks, which join those of the file's records.

use std::{collections::BTreeMap, ops::Range};

use foldhash::HashMap;
use rayon::prelude::*;

use super::{
    chunk::{Chunk, Content, TracePart, widest},
    context::OpenContext,
    data::Data,
    metadata::Metadata,
    moment::moment,
    spe_stream::{Seam, Splitter},
    walk::Survey,
};
use crate::{
    error::{Error, Result},
    format::{
        aux::{TraceBuffer, TraceClock, TraceInfo, TraceKind},
        record::Body,
        spe::cores::{Core, Cores},
        traced::Traced,
        uapi::PERF_RECORD_AUX,
    },
};

/// The trace of one CPU, or under `--per-thread` of one thread.
#[derive(Default)]
pub struct Stream {
    pub cpu: Option<u32>,
    /// In the stream of a CPU, only the first thread that was asked for.
    pub tid: Option<i32>,
    pub bytes: u64,
    pub decoded: Option<Decoded>,
}

pub struct Decoded {
    pub event: u16,
    pub core: Core,
    /// The layout of its samples.
    pub(crate) owner: u16,
    pub records: u64,
    /// Records that were corrupt, or never ended.
    pub dropped: u64,
}

#[derive(Default)]
pub struct Traces {
    pub kind: Option<TraceKind>,
    pub streams: Vec<Stream>,
    pub(crate) clock: Option<TraceClock>,
}

/// The bytes after an AUXTRACE record.
struct Buffer {
    segment: u16,
    range: Range<usize>,
    /// Where they lie in their stream.
    offset: u64,
}

/// What the kept records say of one stream.
#[derive(Default)]
struct Pieces {
    buffers: Vec<Buffer>,
    /// The offsets at which the CPU broke off in the middle of a record.
    breaks: Vec<u64>,
}

impl Traces {
    /// Finds the streams, and adds the chunks of those that can be decoded to `survey`.
    pub(crate) fn find(
        data: &mut Data,
        metadata: &mut Metadata,
        survey: &mut Survey,
        environment: &OpenContext,
    ) -> Result<Self> {
        let records = || {
            survey
                .kept_records(metadata.endian)
                .map(|(record, _)| record)
        };
        let (info, clock) = (
            records().find_map(TraceInfo::parse),
            records().find_map(TraceClock::parse),
        );
        let (streams, pieces) = streams_of(data, metadata, survey);
        let mut traces = Self {
            kind: info.as_ref().map(|info| info.kind),
            streams,
            clock,
        };
        let of_spe = info.filter(|info| info.kind == TraceKind::ArmSpe);
        if let Some(cores) =
            of_spe.and_then(|info| Cores::parse(&info.words, metadata.features.cpu_id.as_deref()))
        {
            // A file that is cut has lost its features.
            metadata
                .features
                .arch
                .get_or_insert_with(|| "aarch64".into());
            traces.add_layouts(&cores, metadata)?;
            traces.add_chunks(&pieces, data, metadata, survey, environment)?;
        }
        Ok(traces)
    }

    fn add_layouts(&mut self, cores: &Cores, metadata: &mut Metadata) -> Result<()> {
        let mut owners = HashMap::default();
        for stream in &mut self.streams {
            let (core, layouts) = (cores.of(stream.cpu), metadata.layouts.all());
            let of_type = |pmu_type| {
                layouts
                    .iter()
                    .position(|layout| u64::from(layout.attr.kind) == pmu_type)
            };
            let Some(event) = core
                .pmu_type
                .and_then(of_type)
                .or_else(|| of_type(cores.pmu_type))
            else {
                continue;
            };
            let owner = owners.entry(stream.cpu).or_insert_with(|| {
                metadata.layouts.add_stream(
                    event,
                    Traced {
                        cpu: stream.cpu,
                        core,
                    },
                )
            });
            let owner = owner
                .ok_or_else(|| Error::new("its trace is of more than the limit of 32,767 CPUs"))?;
            stream.decoded = Some(Decoded {
                event: event as u16,
                core,
                owner,
                records: 0,
                dropped: 0,
            });
        }
        Ok(())
    }

    fn add_chunks(
        &mut self,
        pieces: &[Pieces],
        data: &mut Data,
        metadata: &Metadata,
        survey: &mut Survey,
        environment: &OpenContext,
    ) -> Result<()> {
        let (streams, clock) = (&self.streams, self.clock);
        let splitter = |stream: usize, is_run| {
            let part = TracePart {
                stream: stream as u32,
                is_run,
                context: None,
            };
            Some(Splitter::new(
                streams[stream].decoded.as_ref()?.event,
                part,
                clock,
                environment.chunk_bytes,
            ))
        };
        let read = |(stream, pieces)| {
            Some(
                split(splitter(stream, true)?, pieces, data, environment)
                    .map(|done| (stream, done)),
            )
        };
        let mut all = pieces
            .par_iter()
            .enumerate()
            .filter_map(read)
            .collect::<Result<Vec<_>>>()?;

        // A row's bytes lie in one piece, so the few records that were cut get a segment of their own.
        let joined = Vec::from_iter(all.iter().flat_map(|(_, done)| &done.joined).copied());
        if !joined.is_empty() {
            let (segment, mut start) = (data.add_made(&joined)?, 0);
            for index in 0..all.len() {
                let (stream, end) = (all[index].0, start + all[index].1.joined.len());
                all.extend(splitter(stream, false).map(|mut splitter| {
                    splitter.add(
                        segment,
                        &joined,
                        std::mem::replace(&mut start, end)..end,
                        Seam::Restarts,
                    );
                    (stream, splitter)
                }));
            }
        }
        for (stream, done) in all {
            if let Some(decoded) = &mut self.streams[stream].decoded {
                decoded.dropped += done.dropped;
            }
            for (tid, (stamp, segment, at)) in done.tids {
                let position = data.segments[usize::from(segment)].base + at as u64;
                survey.mention(
                    (if tid == 0 { 0 } else { -1 }, tid),
                    moment(metadata.is_timed, stamp, position),
                );
            }
            survey.sample_span = done
                .chunks
                .iter()
                .filter_map(|chunk| chunk.span())
                .chain(survey.sample_span)
                .reduce(widest);
            survey.chunks.extend(done.chunks);
        }
        // A trace's chunks lie within the chunk that ends with their AUXTRACE record, and start after it does.
        survey
            .chunks
            .sort_by_key(|chunk| (chunk.segment, chunk.range.start));
        Ok(())
    }

    fn decoded(&self) -> impl Iterator<Item = &Decoded> {
        self.streams
            .iter()
            .filter_map(|stream| stream.decoded.as_ref())
    }

    pub fn damage(&self) -> Option<String> {
        let dropped: u64 = self.decoded().map(|decoded| decoded.dropped).sum();
        (dropped > 0).then(|| {
            format!("{dropped} of its trace's records are corrupt or cut, and are left out")
        })
    }

    /// What of the trace cannot be read, and what to do. `name` is the recording's.
    pub fn warning(&self, name: &str) -> Option<String> {
        if self
            .streams
            .iter()
            .any(|stream| stream.decoded.is_none() && stream.bytes > 0)
        {
            let options = match self.kind {
                Some(TraceKind::IntelPt) => "=i100usg",
                Some(TraceKind::CoreSight) => "=i100000il",
                Some(TraceKind::IntelBts) => "=b",
                Some(TraceKind::ArmSpe) => "=M",
                _ => "",
            };
            let kind = self.kind.and_then(TraceKind::name).unwrap_or("hardware");
            return Some(format!(
                "its {kind} trace is not decoded; make samples of it with perf inject --itrace{options} -i {name} -o decoded.data"
            ));
        }
        let advice = "the data sources of its cores are not known, so levels come from event bits, which may not show \
            contention; the table traces has their MIDR, and spe.data_source their codes";
        self.decoded()
            .any(|decoded| decoded.core.source_codes().is_none())
            .then(|| advice.into())
    }

    /// Counts the records that are left in `chunks`.
    pub(crate) fn count_records(&mut self, chunks: &[Chunk]) {
        for chunk in chunks {
            if let Content::Trace(part) = chunk.content
                && let Some(decoded) = &mut self.streams[part.stream as usize].decoded
            {
                decoded.records += chunk
                    .samples
                    .iter()
                    .map(|&(_, count)| u64::from(count))
                    .sum::<u64>();
            }
        }
    }
}

fn streams_of(data: &Data, metadata: &Metadata, survey: &Survey) -> (Vec<Stream>, Vec<Pieces>) {
    let (mut streams, mut breaks) = (
        BTreeMap::<u32, (Stream, Pieces)>::new(),
        HashMap::<_, Vec<u64>>::default(),
    );
    for (kept, record) in survey
        .kept
        .iter()
        .filter_map(|kept| Some((kept, kept.record(metadata.endian)?)))
    {
        if let Some(buffer) = TraceBuffer::parse(record)
            && let Some((segment, at)) = data.place_of(kept.position)
        {
            let (stream, pieces) = streams.entry(buffer.stream).or_default();
            (stream.cpu, stream.tid, stream.bytes) = (
                buffer.cpu,
                stream.tid.or(buffer.tid),
                stream.bytes + buffer.size,
            );
            pieces.buffers.push(Buffer {
                segment,
                range: at + record.bytes.len()..at + record.stride(),
                offset: buffer.offset,
            });
        } else if record.kind == PERF_RECORD_AUX
            && let Some((Body::Aux { offset, size, .. }, _)) = record.parse()
        {
            let trailer = metadata.layouts.trailer(record);
            for owner in [(trailer.cpu, None), (None, trailer.task.map(|task| task.1))] {
                breaks
                    .entry(owner)
                    .or_default()
                    .push(offset.wrapping_add(size));
            }
        }
    }
    for (stream, pieces) in streams.values_mut() {
        pieces.breaks = breaks
            .remove(&(stream.cpu, stream.tid.filter(|_| stream.cpu.is_none())))
            .unwrap_or_default();
        pieces.breaks.sort_unstable();
    }
    streams.into_values().unzip()
}

/// Gives the splitter each byte of a stream once, without the zeros that fill up its buffers.
fn split(
    mut splitter: Splitter,
    pieces: &Pieces,
    data: &Data,
    environment: &OpenContext,
) -> Result<Splitter> {
    let (mut end, mut before) = (0u64, &[][..]);
    for (
        index,
        Buffer {
            segment,
            range,
            offset,
        },
    ) in pieces.buffers.iter().enumerate()
    {
        environment.progress.check()?;
        let until_next = pieces
            .buffers
            .get(index + 1)
            .map(|next| next.offset.wrapping_sub(*offset));
        let unpadded = until_next
            .filter(|&length| length.checked_next_multiple_of(8) == Some(range.len() as u64));
        let (bytes, length) = (
            &data.segments[usize::from(*segment)].bytes,
            unpadded.map_or(range.len(), |length| length as usize),
        );
        let own = &bytes[range.start..][..length];
        // Snapshots of a ring buffer may repeat what the one before had.
        let repeated = end
            .checked_sub(*offset)
            .and_then(|count| own.get(..count.try_into().ok()?))
            .filter(|start| before.ends_with(start));
        let mut seam = match repeated {
            _ if pieces.breaks.binary_search(offset).is_ok() && *offset == end => Seam::Restarts,
            Some(_) => Seam::Continues,
            None if *offset == 0 => Seam::Restarts,
            None => Seam::AfterGap,
        };
        let mut start = repeated.map_or(0, <[u8]>::len);
        let later = &pieces.breaks[pieces
            .breaks
            .partition_point(|&at| at <= offset.saturating_add(start as u64))..];
        let inner = later
            .iter()
            .map_while(|at| usize::try_from(at - offset).ok().filter(|&at| at < length));
        for stop in inner.chain([length]) {
            splitter.add(
                *segment,
                bytes,
                range.start + start..range.start + stop,
                seam,
            );
            (start, seam) = (stop, Seam::Restarts);
        }
        data.touch(length);
        (end, before) = (offset.wrapping_add(length as u64), own);
    }
    splitter.finish();
    Ok(splitter)
}
