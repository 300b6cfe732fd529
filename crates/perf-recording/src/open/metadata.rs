//! The events and features of a recording, from its header or, in a pipe, from its records.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use crate::{
    error::{Result, fail},
    format::{
        abi,
        attr::Attr,
        bytes::{Endian, text},
        events::EventLayouts,
        features::Features,
        header::Header,
        ibs,
        record::Record,
        sample::Layout,
        tracing::{TraceFormat, TracingData},
        uapi::*,
    },
    symbols::kernel::lists::ThisMachine,
};

/// `perf record -e '*:*'` records some 3,000.
const MAX_EVENTS: usize = 32_768;

#[derive(Default)]
pub struct Event {
    /// Unique within the recording.
    pub name: String,
    pub samples: u64,
    pub format: Option<Arc<TraceFormat>>,
    pub is_off_cpu: bool,
    /// The group's name, and the index of its leader.
    pub group: Option<(Arc<str>, usize)>,
    pub unit: Option<String>,
    pub scale: Option<f64>,
    pub pmu: Pmu,
}

/// What the PMU that counts an event can do.
#[derive(Clone, Default)]
pub struct Pmu {
    pub name: Option<Arc<str>>,
    /// How many calls its LBR holds.
    pub call_stack_depth: usize,
    /// How many counters it logs with a branch, and the bits of each.
    pub branch_counters: Option<(u32, u32)>,
    pub ibs: ibs::Generation,
}

/// Values by PMU and name. Without a PMU, the first one that has such a capability.
type Capabilities<'a> = HashMap<(Option<&'a str>, &'a str), &'a str>;

fn capabilities(features: &Features) -> Capabilities<'_> {
    let last_first = features.capabilities.iter().rev();
    last_first
        .flat_map(|it| [Some(&*it.pmu), None].map(|pmu| ((pmu, &*it.name), &*it.value)))
        .collect()
}

impl Pmu {
    fn new(pmu_type: Option<u32>, features: &Features, capabilities: &Capabilities) -> Self {
        let name = pmu_type
            .and_then(|pmu_type| features.pmu_names.get(&pmu_type))
            .map(String::as_str);
        let number = |capability| capabilities.get(&(name, capability))?.parse::<u32>().ok();
        let has_ibs = |capability| capabilities.contains_key(&(Some("ibs_op"), capability));
        let model = features.cpu_model().unwrap_or_default();
        let depth = number("branches").filter(|&depth| depth > 0);
        let fits = |&(count, width): &(u32, u32)| (1..64).contains(&width) && count <= 64 / width;
        Self {
            name: name.map(Into::into),
            call_stack_depth: depth.map_or(model.call_stack_depth(), |depth| depth as usize),
            branch_counters: number("branch_counter_nr")
                .zip(number("branch_counter_width"))
                .filter(fits),
            ibs: ibs::Generation {
                model,
                is_extended: has_ibs("zen4_ibs_extensions"),
                has_page_sizes: has_ibs("dtlb_pgsize"),
            },
        }
    }
}

#[derive(Default)]
pub struct Metadata {
    pub endian: Endian,
    pub is_pipe: bool,
    /// Whether every record has a time. If not, file order decides what a sample sees.
    pub is_timed: bool,
    pub(crate) has_off_cpu: bool,
    pub layouts: EventLayouts,
    pub events: Vec<Event>,
    pub features: Features,
    /// Bytes in a cache line.
    pub line_size: u64,
    syscall_names: OnceLock<Vec<Option<&'static str>>>,
}

/// The event of an ATTR record, and the bytes of its ids.
fn announced(record: Record<'_>) -> Option<(Attr, &[u8])> {
    let body = Some(record)
        .filter(|record| record.kind == PERF_RECORD_HEADER_ATTR)?
        .body()
        .rest;
    Attr::parse(body, record.endian).map(|(attr, size)| (attr, &body[size..]))
}

impl Metadata {
    pub(crate) fn new(header: Header) -> Result<Self> {
        let mut metadata = Self {
            endian: header.endian,
            is_pipe: header.is_pipe,
            ..Self::default()
        };
        for (attr, ids) in header.attrs {
            metadata.add_event(attr, ids)?;
        }
        for (bit, bytes) in header.features {
            metadata.features.add(bit, bytes, header.endian);
        }
        metadata.is_timed = metadata.layouts.all().iter().any(Layout::times_all_records);
        Ok(metadata)
    }

    fn add_event(&mut self, attr: Attr, ids: impl IntoIterator<Item = u64>) -> Result<()> {
        if self.events.len() == MAX_EVENTS {
            fail!("it declares more than the limit of {MAX_EVENTS} events; record fewer");
        }
        self.layouts.add(attr, ids);
        self.events.push(Event::default());
        Ok(())
    }

    /// Takes the ATTR records that are not yet known, and tells whether there were any.
    pub(crate) fn add_piped_events<'a>(
        &mut self,
        records: impl Iterator<Item = Record<'a>>,
    ) -> Result<bool> {
        let known = self.events.len();
        let mut unknown = records
            .filter(|record| announced(*record).is_some())
            .skip(known);
        unknown.try_for_each(|record| self.add_piped_event(record))?;
        Ok(self.events.len() > known)
    }

    /// Takes a record if it announces an event.
    pub(crate) fn add_piped_event(&mut self, record: Record) -> Result<()> {
        if let Some((attr, ids)) = announced(record) {
            self.add_event(attr, record.endian.words(ids))?;
            self.is_timed |= self
                .layouts
                .all()
                .last()
                .is_some_and(Layout::times_all_records);
        }
        Ok(())
    }

    /// Applies the records that carry metadata, and names the events.
    pub(crate) fn finish<'a>(
        &mut self,
        records: impl Iterator<Item = (Record<'a>, &'a [u8])>,
    ) -> Result<()> {
        if self.events.is_empty() && self.is_pipe {
            fail!(
                "the stream ends before it declares an event; check that perf record ran, and record again"
            );
        }
        let mut names_by_config = HashMap::default();
        for (record, payload) in records {
            self.apply(record, payload, &mut names_by_config);
        }
        self.assign_groups();
        self.line_size = self.features.cache_line_size();
        for (index, (name, id)) in self.features.event_names.iter().enumerate() {
            let index = id
                .and_then(|id| self.layouts.with_id(id))
                .map_or(index, |event| event as usize);
            if let Some(event) = self
                .events
                .get_mut(index)
                .filter(|event| event.name.is_empty())
            {
                event.name.clone_from(name);
            }
        }
        let capabilities = capabilities(&self.features);
        let (mut uses, mut pmus) = (HashMap::<String, usize>::default(), HashMap::default());
        for (event, layout) in self.events.iter_mut().zip(self.layouts.all()) {
            let attr = &layout.attr;
            event.format = self
                .features
                .tracing
                .formats
                .get(&attr.config)
                .filter(|_| attr.is_tracepoint())
                .cloned();
            if event.name.is_empty() {
                let traced = event
                    .format
                    .as_ref()
                    .map(|format| format!("{}:{}", format.system, format.name));
                let announced = || names_by_config.get(&attr.config).cloned();
                event.name = traced
                    .or_else(announced)
                    .unwrap_or_else(|| attr.generic_name());
            }
            event.pmu = pmus
                .entry(attr.pmu_type())
                .or_insert_with_key(|pmu| Pmu::new(*pmu, &self.features, &capabilities))
                .clone();
            event.is_off_cpu = event.name.starts_with("offcpu-time");
            self.has_off_cpu |= event.is_off_cpu;
            // Two events of one name would be added up by every query that groups by event.
            let count = *uses
                .entry(event.name.clone())
                .and_modify(|count| *count += 1)
                .or_insert(1);
            if count > 1 {
                event.name += &format!(" #{count}");
            }
        }
        Ok(())
    }

    fn apply(
        &mut self,
        record: Record,
        payload: &[u8],
        names_by_config: &mut HashMap<u64, String>,
    ) -> Option<()> {
        let mut body = record.body();
        match record.kind {
            PERF_RECORD_HEADER_FEATURE => self.features.add(body.u64()?, body.rest, self.endian)?,
            PERF_RECORD_HEADER_BUILD_ID => self.features.add_build_id(record)?,
            PERF_RECORD_HEADER_TRACING_DATA => self.features.tracing = TracingData::parse(payload),
            PERF_RECORD_HEADER_EVENT_TYPE => {
                _ = names_by_config.insert(body.u64()?, text(body.rest).into_owned())
            }
            PERF_RECORD_EVENT_UPDATE => {
                let (what, id) = (body.u64()?, body.u64()?);
                let event = &mut self.events[self.layouts.with_id(id)? as usize];
                match what {
                    PERF_EVENT_UPDATE__UNIT => {
                        event.unit =
                            Some(text(body.rest).into_owned()).filter(|unit| !unit.is_empty())
                    }
                    PERF_EVENT_UPDATE__SCALE => event.scale = Some(f64::from_bits(body.u64()?)),
                    PERF_EVENT_UPDATE__NAME => event.name = text(body.rest).into_owned(),
                    _ => {}
                }
            }
            _ => {}
        }
        Some(())
    }

    fn assign_groups(&mut self) {
        let mut first_free = 0;
        for group in &self.features.groups {
            let (name, leader) = (Arc::<str>::from(&*group.name), group.leader as usize);
            let end = leader
                .saturating_add(group.size as usize)
                .min(self.events.len());
            for event in self
                .events
                .get_mut(leader.max(first_free)..end)
                .unwrap_or_default()
            {
                event.group = Some((Arc::clone(&name), leader));
            }
            first_free = first_free.max(end);
        }
    }

    /// Whether the recording names this machine and its running kernel. Unknown when it names none.
    pub fn is_local(&self) -> Option<bool> {
        let (this, features) = (ThisMachine::get(), &self.features);
        features.hostname.as_ref()?;
        Some(features.hostname == this.hostname && features.kernel_release == this.release)
    }

    #[inline]
    pub fn syscall_name(&self, number: i64, is_32_bit: bool) -> Option<&'static str> {
        if is_32_bit {
            return abi::syscall_name(self.features.machine().map(abi::compat), number);
        }
        let look_up = |number| abi::syscall_name(self.features.machine(), number);
        let usual = self
            .syscall_names
            .get_or_init(|| (0..1024).map(look_up).collect());
        usual
            .get(number as usize)
            .copied()
            .unwrap_or_else(|| look_up(number))
    }

    /// The format of the tracepoint `system:name`, if it was recorded.
    pub fn format(&self, system: &str, name: &str) -> Option<&TraceFormat> {
        let mut formats = self
            .events
            .iter()
            .filter_map(|event| event.format.as_deref());
        formats.find(|format| format.system == system && format.name == name)
    }
}
