//! The events of a recording, and how a record is matched to its event.

use foldhash::HashMap;

use super::{
    attr::{Attr, Flag},
    bytes::Reader,
    record::{FIRST_USER_KIND, HEADER_SIZE, Record},
    sample::{Field, Layout, Sample},
    traced::Traced,
    usual::{Head, UsualLayout, UsualSample},
};

const TRAILER_FIELDS: [Field; 6] = [
    Field::Tid,
    Field::Time,
    Field::Id,
    Field::StreamId,
    Field::Cpu,
    Field::Identifier,
];

const LOW_IDS: usize = 1024;

#[derive(Default)]
pub struct EventLayouts {
    /// Those of the events, and after them those of the streams of a trace.
    layouts: Vec<Layout>,
    usual: Vec<Option<UsualLayout>>,
    /// Where a sample tells its event, if there are several.
    id_at: Option<usize>,
    by_id: HashMap<u64, u32>,
    /// The same by the low bits of the id, which tell apart the ids that a kernel hands out in a row.
    by_low_bits: Vec<Option<(u64, u32)>>,
}

/// What the kernel appends to records other than samples.
#[derive(Default, Clone, Copy)]
pub struct Trailer {
    pub event: Option<u32>,
    pub task: Option<(i32, i32)>,
    pub time: u64,
    pub cpu: Option<u32>,
}

/// What tells one counter from another under leader sampling.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Counter {
    id: Option<u64>,
    pub(crate) event: Option<u32>,
    pub(crate) tid: Option<i32>,
}

impl EventLayouts {
    pub fn add(&mut self, attr: Attr, ids: impl IntoIterator<Item = u64>) {
        let event = self.layouts.len() as u32;
        self.by_low_bits.resize(LOW_IDS, None);
        for id in ids {
            self.by_id.insert(id, event);
            self.by_low_bits[id as usize % LOW_IDS] = Some((id, event));
        }
        let had_counters = self
            .layouts
            .first()
            .is_some_and(|first| first.may_have_branch_counters);
        let has_counters = had_counters || attr.logs_branch_counters();
        let layout = Layout::new(attr);
        self.usual.push(UsualLayout::of(&layout));
        self.id_at = self.layouts.first().and_then(|first| {
            first
                .fixed_offset(Field::Identifier)
                .or(first.fixed_offset(Field::Id))
        });
        self.layouts.push(layout);
        let changed = if had_counters == has_counters {
            event as usize
        } else {
            0
        };
        self.layouts[changed..]
            .iter_mut()
            .for_each(|layout| layout.may_have_branch_counters = has_counters);
    }

    #[inline]
    pub fn all(&self) -> &[Layout] {
        &self.layouts[..self.usual.len()]
    }

    /// That of an event or of a stream.
    #[inline(always)]
    pub(crate) fn of(&self, owner: u16) -> &Layout {
        &self.layouts[usize::from(owner)]
    }

    /// Adds the layout of a stream of `event`, once all events are known. `None` if there are too many.
    pub(crate) fn add_stream(&mut self, event: usize, traced: Traced) -> Option<u16> {
        let owner = u16::try_from(self.layouts.len())
            .ok()
            .filter(|&owner| owner < u16::MAX)?;
        let attr = &self.layouts[event].attr;
        let period = attr
            .fixed_period()
            .and_then(|period| traced.core.interval(period));
        self.layouts.push(Layout::of_stream(attr, period, traced));
        self.layouts[event].claim_traced_fields();
        Some(owner)
    }

    #[inline(always)]
    pub fn with_id(&self, id: u64) -> Option<u32> {
        match self.by_low_bits.get(id as usize % LOW_IDS) {
            Some(&Some((known, event))) if known == id => Some(event),
            _ => self.with_rare_id(id),
        }
    }

    #[cold]
    fn with_rare_id(&self, id: u64) -> Option<u32> {
        let is_first = id == 0 || self.all().len() == 1;
        self.by_id
            .get(&id)
            .copied()
            .or((is_first && !self.layouts.is_empty()).then_some(0))
    }

    /// A SAMPLE record's event and fields.
    #[inline(always)]
    pub fn sample<'a>(&'a self, record: Record<'a>) -> Option<(u32, Sample<'a>)> {
        let event = match self.id_at {
            Some(at) => self.with_id(record.endian.u64(record.bytes, at)?)?,
            None => 0,
        };
        let layout = self.layouts.get(event as usize)?;
        Some((
            event,
            Sample {
                bytes: record.bytes,
                layout,
            },
        ))
    }

    /// The record at `at`, if it is a sample of the usual kind.
    #[inline(always)]
    pub(crate) fn usual_sample(&self, bytes: &[u8], at: usize) -> Option<UsualSample> {
        let head = Head::of_sample(bytes, at)?;
        let Some(id_at) = self.id_at else {
            return (*self.usual.first()?)?.read(0, head);
        };
        let event = self.with_id(head.word(id_at))?;
        let sample = (*self.usual.get(event as usize)?)?.read(event, head)?;
        (id_at < sample.size.into()).then_some(sample)
    }

    /// The counters that a sample of `leader` reads, each with its value.
    pub(crate) fn counters(
        &self,
        leader: u32,
        sample: Sample,
    ) -> impl Iterator<Item = (Counter, u64)> {
        // Each thread has its own copy of an inherited counter, under the one id.
        let task = sample
            .task()
            .filter(|_| sample.layout.attr.has(Flag::Inherit));
        (leader..)
            .zip(sample.readings())
            .map(move |(member, reading)| {
                let event = reading.id.map_or(Some(member), |id| self.with_id(id));
                let counter = Counter {
                    id: reading.id,
                    event: event.filter(|&event| (event as usize) < self.all().len()),
                    tid: task.map(|task| task.1),
                };
                (counter, reading.value)
            })
    }

    pub fn trailer(&self, record: Record) -> Trailer {
        self.read_trailer(record).unwrap_or_default()
    }

    fn read_trailer(&self, record: Record) -> Option<Trailer> {
        let first = self
            .layouts
            .first()
            .filter(|first| first.attr.has(Flag::SampleIdAll))?;
        if record.kind >= FIRST_USER_KIND {
            return None;
        }
        let room = record
            .parse()?
            .1
            .len()
            .min(record.bytes.len() - HEADER_SIZE);
        let last_words = |count: usize| {
            (count * 8 <= room).then(|| &record.bytes[record.bytes.len() - count * 8..])
        };
        let id_from_end = if first.has(Field::Identifier) {
            Some(1)
        } else {
            first.has(Field::Id).then(|| {
                1 + usize::from(first.has(Field::StreamId)) + usize::from(first.has(Field::Cpu))
            })
        };
        let id = id_from_end.and_then(|count| record.endian.u64(last_words(count)?, 0));
        let event = id.and_then(|id| self.with_id(id));
        let layout = &self.layouts[event.unwrap_or(0) as usize];
        let fields = TRAILER_FIELDS.iter().filter(|&&field| layout.has(field));
        let bytes = last_words(fields.clone().count())?;
        // Records that perf makes up at start-up have a trailer of zeros, which says nothing.
        if bytes.iter().all(|&byte| byte == 0) {
            return None;
        }
        let only_event = (self.all().len() == 1).then_some(0);
        let mut trailer = Trailer {
            event: event.filter(|_| id != Some(0)).or(only_event),
            ..Trailer::default()
        };
        for (field, word) in fields.zip(bytes.chunks_exact(8)) {
            let mut word = Reader::new(word, record.endian);
            match field {
                Field::Tid => trailer.task = Some((word.i32()?, word.i32()?)),
                Field::Time => trailer.time = word.u64()?,
                Field::Cpu => trailer.cpu = word.u32().filter(|&cpu| cpu != u32::MAX),
                _ => {}
            }
        }
        if trailer.time == 0 && layout.has(Field::Time) {
            trailer = Trailer {
                event: trailer.event,
                ..Trailer::default()
            };
        }
        Some(trailer)
    }
}
