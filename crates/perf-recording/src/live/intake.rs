//! From bytes as they come to whole records, walked once and kept for as long as the window needs them.

use std::io::Write;

use super::spool::Spool;
use crate::{
    error::{Result, fail},
    format::{
        compression::{COMPRESSED_KINDS, Inflater},
        header::Header,
        record::{HEADER_SIZE, Record},
    },
    open::{
        context::OpenContext,
        damage::Damage,
        data::{Data, no_room},
        metadata::Metadata,
        plausibility::RecordCheck,
        walk::{Survey, survey_segments},
    },
    recording::Parts,
};

/// Less than a stretch of the walk, which then needs no other thread, and so waits for no query.
const BYTES_PER_WALK: usize = 2 << 20;
/// More than any AUX buffer or tracing data that follows a record.
const MAX_STRIDE: usize = 1 << 30;
/// Damage is held back only for so long, in the hope that records resume in what comes next.
const MAX_DAMAGE_HELD: usize = 256 << 10;

pub(super) struct Intake {
    environment: OpenContext,
    /// The bytes before the first record.
    pub head: Vec<u8>,
    metadata: Metadata,
    spool: Spool,
    survey: Survey,
    /// Set by the first compressed record, with whether the stream is still sound.
    inflater: Option<(Inflater, bool)>,
    /// Bytes taken, in all and since the last walk.
    pub taken: u64,
    unwalked: usize,
    /// Kept records are looked through again once there are so many.
    forgets_at: usize,
}

/// What starts at some offset of the bytes that have come.
enum Next<'a> {
    Whole(Record<'a>),
    Unfinished,
    Damage,
}

impl Intake {
    pub fn new(head: Vec<u8>, environment: &OpenContext) -> Result<Self> {
        let header = Header::parse(&head)?;
        if header.is_directory {
            fail!("a recording of --threads cannot be followed; record without it");
        }
        Ok(Self {
            // Cancelling a query must not stop the reading.
            environment: OpenContext {
                progress: Default::default(),
                ..environment.clone()
            },
            metadata: Metadata::new(header)?,
            spool: Spool::new(head.len() as u64)?,
            survey: Survey::default(),
            inflater: None,
            taken: head.len() as u64,
            unwalked: 0,
            forgets_at: 0,
            head,
        })
    }

    fn next<'a>(&self, bytes: &'a [u8], at: usize) -> Next<'a> {
        let endian = self.metadata.endian;
        let Some((kind, size)) = endian.u32(bytes, at).zip(endian.u16(bytes, at + 6)) else {
            return Next::Unfinished;
        };
        match Record::at(bytes, at, endian) {
            _ if !(1..1 << 16).contains(&kind) || usize::from(size) < HEADER_SIZE => Next::Damage,
            Some(record) if record.stride() > MAX_STRIDE => Next::Damage,
            Some(record) if record.stride() <= bytes.len() - at => Next::Whole(record),
            _ => Next::Unfinished,
        }
    }

    /// Takes the whole records at the start of `bytes`. Tells how many bytes those are, and whether damage follows.
    pub fn take_records(&mut self, bytes: &[u8]) -> Result<(usize, bool)> {
        let (mut at, mut written) = (0, 0);
        loop {
            let record = match self.next(bytes, at) {
                Next::Whole(record) => record,
                other => {
                    self.take_raw(&bytes[written..at])?;
                    return Ok((at, matches!(other, Next::Damage)));
                }
            };
            at += record.stride();
            if COMPRESSED_KINDS.contains(record.kind) {
                self.take_raw(&bytes[std::mem::replace(&mut written, at)..at])?;
                self.inflate(record)?;
            } else if self.metadata.is_pipe {
                self.metadata.add_piped_event(record)?;
            }
        }
    }

    /// Takes the damage at the start of `bytes` as far as it is known to reach, and tells how far that is.
    pub fn take_damage(&mut self, bytes: &[u8]) -> Result<usize> {
        let check = RecordCheck {
            bytes,
            endian: self.metadata.endian,
            events: &self.metadata.layouts,
        };
        let end = check
            .resume(1, bytes.len())
            .unwrap_or(bytes.len().saturating_sub(MAX_DAMAGE_HELD));
        self.take_raw(&bytes[..end]).map(|()| end)
    }

    /// Takes the last bytes, whatever they are.
    pub fn finish(&mut self, rest: &[u8]) -> Result<()> {
        self.take_raw(rest)?;
        self.walk()?;
        if let Some((inflater, true)) = self.inflater.as_ref().filter(|it| it.0.unfinished() > 0) {
            let cause = "its last compressed record is cut short";
            self.survey
                .damage
                .skip(cause, self.taken, inflater.unfinished());
        }
        Ok(())
    }

    fn take_raw(&mut self, bytes: &[u8]) -> Result<()> {
        self.spool.out.write_all(bytes).map_err(no_room)?;
        self.taken += bytes.len() as u64;
        self.unwalked += bytes.len();
        if self.unwalked >= BYTES_PER_WALK {
            self.walk()
        } else {
            Ok(())
        }
    }

    fn inflate(&mut self, record: Record) -> Result<()> {
        let (inflater, is_sound) = match &mut self.inflater {
            Some(known) => known,
            none => none.insert((Inflater::new()?, true)),
        };
        let mut records = Vec::new();
        *is_sound = *is_sound && inflater.inflate(record, &mut records)?;
        if !*is_sound {
            let (cause, size) = ("its compressed data is corrupt", record.bytes.len());
            self.survey
                .damage
                .skip(cause, self.taken - size as u64, size);
        }
        self.unwalked += records.len();
        self.spool.out.write_all(&records).map_err(no_room)
    }

    fn walk(&mut self) -> Result<()> {
        self.unwalked = 0;
        let Some(new) = self.spool.map_new()? else {
            return Ok(());
        };
        let new = Data::of_segments(vec![new], 0);
        let mut survey = survey_segments(&new, &self.metadata, &self.environment)?;
        new.release();
        let segment = (self.spool.segments.len() - 1) as u16;
        survey
            .chunks
            .iter_mut()
            .for_each(|chunk| chunk.segment = segment);
        self.survey.append(survey);
        let start = self
            .environment
            .window
            .map(|window| self.survey.window_start(window));
        if let Some(start) = start.transpose()?.flatten() {
            self.forget_before(start);
        }
        Ok(())
    }

    fn forget_before(&mut self, start: u64) {
        let (data, survey) = (self.data(), &mut self.survey);
        if survey.kept.len() + survey.mentions.len() < self.forgets_at {
            survey.drop_chunks_before(start, &data, &self.metadata);
        } else {
            survey.forget_before(start, &data, &self.metadata);
            self.forgets_at = 2 * (survey.kept.len() + survey.mentions.len());
        }
        let unused = survey.chunks.first().map_or(0, |chunk| chunk.segment);
        self.spool.segments.drain(..usize::from(unused));
        survey
            .chunks
            .iter_mut()
            .for_each(|chunk| chunk.segment -= unused);
    }

    fn data(&self) -> Data {
        Data::of_segments(self.spool.segments.clone(), self.taken)
    }

    /// All that has come, under the header at the start of `file`, which is the whole file once perf has finished it.
    pub fn parts(&mut self, file: Option<&[u8]>) -> Result<Parts> {
        self.walk()?;
        let (header, mut survey) = (
            Header::parse(file.unwrap_or(&self.head))?,
            self.survey.clone(),
        );
        let mut damage = Damage::new(header.shortfall.filter(|_| file.is_some()));
        damage.absorb(survey.damage);
        survey.damage = damage;
        let mut metadata = Metadata::new(header)?;
        if metadata.layouts.all().len() != self.metadata.layouts.all().len() && !metadata.is_pipe {
            fail!("its events changed while it was being read; run again");
        }
        if metadata.is_pipe {
            metadata.add_piped_events(
                survey
                    .kept_records(metadata.endian)
                    .map(|(record, _)| record),
            )?;
        }
        Ok(Parts {
            data: self.data(),
            metadata,
            survey,
            is_compressed: self.inflater.is_some(),
        })
    }
}
