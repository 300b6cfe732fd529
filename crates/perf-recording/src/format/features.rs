//! Feature sections: what perf noted about the machine and the session.

use std::{
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use foldhash::HashMap;

use super::{
    bytes::{Endian, Reader, path, text},
    hardware::{Cache, Capability, Model},
    record::Record,
    tracing::TracingData,
    uapi::*,
};

/// The kernel allows 8192 CPUs; lists that name higher ones are false.
pub const MAX_CPUS: u32 = 1 << 16;

const MAX_BUILDS_OF_PATH: usize = 256;

/// A feature that Android's simpleperf adds.
const SIMPLEPERF_META_INFO: u64 = 129;

#[derive(Default)]
pub struct Features {
    pub hostname: Option<String>,
    pub kernel_release: Option<String>,
    pub perf_version: Option<String>,
    pub arch: Option<String>,
    pub cpu_description: Option<String>,
    pub cpu_id: Option<String>,
    pub cpus_available: Option<u32>,
    pub cpus_online: Option<u32>,
    pub memory_kib: Option<u64>,
    pub command_line: Option<String>,
    /// By path. One has several if it led to different files, as in containers.
    pub build_ids: HashMap<PathBuf, Vec<Vec<u8>>>,
    /// Each event's name and first id, in attr order.
    pub event_names: Vec<(String, Option<u64>)>,
    /// Core and socket, by CPU number.
    pub cpu_places: Vec<(i32, i32)>,
    pub node_of_cpu: HashMap<u32, u32>,
    pub pmu_of_cpu: HashMap<u32, usize>,
    pub hybrid_pmus: Vec<String>,
    pub pmu_names: HashMap<u32, String>,
    pub groups: Vec<Group>,
    pub memory_nodes: MemoryNodes,
    pub caches: Vec<Cache>,
    pub capabilities: Vec<Capability>,
    /// Wall time minus the recording's clock.
    pub wall_offset: Option<i64>,
    pub is_stat: bool,
    pub tracing: TracingData,
    line_size: Option<u32>,
    first_cache_line_size: Option<u32>,
    elf_machine: Option<u32>,
}

pub struct Group {
    pub name: String,
    pub leader: u32,
    pub size: u32,
}

/// Which NUMA node holds each block of physical memory.
#[derive(Default)]
pub struct MemoryNodes {
    block_size: u64,
    bitmaps: Vec<(u64, Vec<u64>)>,
}

impl MemoryNodes {
    pub fn node_of(&self, physical_address: u64) -> Option<u64> {
        let block = physical_address.checked_div(self.block_size)?;
        let holds = |words: &[u64]| {
            words
                .get((block / 64) as usize)
                .is_some_and(|word| word >> (block % 64) & 1 == 1)
        };
        self.bitmaps
            .iter()
            .find(|(_, words)| holds(words))
            .map(|(node, _)| *node)
    }
}

impl Features {
    /// Takes in one section. One that is malformed leaves its facts unknown.
    pub fn add(&mut self, bit: u64, bytes: &[u8], endian: Endian) -> Option<()> {
        let reader = &mut Reader::new(bytes, endian);
        let nonempty = |reader: &mut Reader| reader.string().filter(|text| !text.is_empty());
        match bit {
            HEADER_TRACING_DATA => self.tracing = TracingData::parse(bytes),
            HEADER_BUILD_ID => {
                while let Some(record) = Record::at(reader.rest, 0, endian) {
                    self.add_build_id(record);
                    reader.take(record.bytes.len())?;
                }
            }
            HEADER_HOSTNAME => self.hostname = nonempty(reader),
            HEADER_OSRELEASE => self.kernel_release = nonempty(reader),
            HEADER_VERSION => self.perf_version = nonempty(reader),
            HEADER_ARCH => self.arch = nonempty(reader),
            HEADER_NRCPUS => (self.cpus_available, self.cpus_online) = (reader.u32(), reader.u32()),
            HEADER_CPUDESC => self.cpu_description = nonempty(reader),
            HEADER_CPUID => self.cpu_id = nonempty(reader),
            HEADER_TOTAL_MEM => self.memory_kib = reader.u64(),
            HEADER_CMDLINE => self.command_line = Some(reader.list(Reader::string)?.join(" ")),
            HEADER_EVENT_DESC => self.event_names = event_names(reader)?,
            HEADER_CPU_TOPOLOGY => {
                reader.list(Reader::sized32)?;
                reader.list(Reader::sized32)?;
                let cpus = 0..self.cpus_available?;
                self.cpu_places = cpus
                    .map(|_| Some((reader.i32()?, reader.i32()?)))
                    .collect::<Option<_>>()?;
            }
            HEADER_NUMA_TOPOLOGY => {
                let nodes =
                    reader.list(|node| Some((node.u32()?, node.take(16)?, node.string()?)))?;
                let cpus = nodes
                    .iter()
                    .flat_map(|(node, _, list)| cpu_list(list).map(|cpu| (cpu, *node)));
                self.node_of_cpu = cpus.take(MAX_CPUS as usize).collect();
            }
            HEADER_PMU_MAPPINGS => {
                self.pmu_names = reader
                    .list(|pmu| Some((pmu.u32()?, pmu.string()?)))?
                    .into_iter()
                    .collect()
            }
            HEADER_GROUP_DESC => {
                self.groups = reader.list(|group| {
                    Some(Group {
                        name: group.string()?,
                        leader: group.u32()?,
                        size: group.u32()?,
                    })
                })?;
            }
            HEADER_STAT => self.is_stat = true,
            HEADER_CACHE => {
                self.first_cache_line_size = endian.u32(bytes, 12);
                let _version = reader.u32()?;
                self.caches = reader.list(Cache::parse)?;
            }
            HEADER_MEM_TOPOLOGY => self.memory_nodes = memory_nodes(reader)?,
            HEADER_CPU_PMU_CAPS => self
                .capabilities
                .extend(Capability::parse_all(reader, false)?),
            HEADER_CLOCK_DATA => {
                let (wall, clock) = (endian.u64(bytes, 8)?, endian.u64(bytes, 16)?);
                self.wall_offset = (wall != 0).then_some(wall.wrapping_sub(clock) as i64);
            }
            HEADER_HYBRID_TOPOLOGY => {
                let (names, lists): (_, Vec<_>) = reader
                    .list(|pmu| Some((pmu.string()?, pmu.string()?)))?
                    .into_iter()
                    .unzip();
                let cpus = lists
                    .iter()
                    .enumerate()
                    .flat_map(|(pmu, list)| cpu_list(list).map(move |cpu| (cpu, pmu)));
                self.pmu_of_cpu = cpus.take(MAX_CPUS as usize).collect();
                self.hybrid_pmus = names;
            }
            HEADER_PMU_CAPS => {
                let pmus = reader.list(|pmu| Capability::parse_all(pmu, true))?;
                self.capabilities.extend(pmus.into_iter().flatten());
            }
            HEADER_E_MACHINE => self.elf_machine = reader.u32(),
            HEADER_CLN_SIZE => self.line_size = reader.u32(),
            SIMPLEPERF_META_INFO => self.add_simpleperf_info(reader)?,
            _ => {}
        }
        Some(())
    }

    pub fn add_build_id(&mut self, record: Record) -> Option<()> {
        const HOST: i32 = -1;
        let mut body = record.body();
        let (pid, id) = (body.i32()?, body.take(24)?);
        let length = if record.has_misc(PERF_RECORD_MISC_BUILD_ID_SIZE) {
            id[20].min(20)
        } else {
            20
        };
        // `perf inject -b` marks some of the host's files as a guest's.
        let is_guest = matches!(
            record.misc & PERF_RECORD_MISC_CPUMODE_MASK,
            PERF_RECORD_MISC_GUEST_KERNEL | PERF_RECORD_MISC_GUEST_USER
        ) && pid != HOST;
        let id = &id[..length as usize];
        if !is_guest && id.iter().any(|&byte| byte != 0) {
            let known = self.build_ids.entry(path(body.rest).into()).or_default();
            if known.len() < MAX_BUILDS_OF_PATH && !known.iter().any(|known| known == id) {
                known.push(id.into());
            }
        }
        Some(())
    }

    /// The build id that the header gives for a path, unless it gives several.
    pub fn build_id_of(&self, path: impl AsRef<Path>) -> Option<&[u8]> {
        match &self.build_ids.get(path.as_ref())?[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    /// simpleperf keeps event names among its key-value pairs, as lines of `name,type,config`.
    fn add_simpleperf_info(&mut self, reader: &mut Reader) -> Option<()> {
        loop {
            let (key, value) = (reader.terminated()?, text(reader.terminated()?));
            if key == b"event_type_info" {
                let names = value.lines().filter_map(|line| line.split(',').next());
                self.event_names = names.map(|name| (name.to_owned(), None)).collect();
            }
        }
    }

    pub fn is_powerpc(&self) -> bool {
        self.machine().is_some_and(|name| name.starts_with("ppc"))
    }

    pub fn cpu_model(&self) -> Option<Model> {
        Model::parse(self.cpu_id.as_ref()?)
    }

    /// Whether a word of perf's command line starts with `option`.
    pub fn was_run_with(&self, option: &str) -> bool {
        let words = self.command_line.iter().flat_map(|line| line.split(' '));
        words
            .take_while(|&word| word != "--")
            .any(|word| word.starts_with(option))
    }

    pub fn cache_line_size(&self) -> u64 {
        let sizes = [self.line_size, self.first_cache_line_size]
            .into_iter()
            .flatten();
        sizes
            .map(u64::from)
            .find(|size| size.is_power_of_two() && (16..=4096).contains(size))
            .unwrap_or(64)
    }

    /// The architecture as `uname -m` names it.
    pub fn machine(&self) -> Option<&str> {
        match (self.arch.as_deref(), self.elf_machine) {
            (Some("arm64"), _) | (None, Some(183)) => Some("aarch64"),
            (None, Some(62)) => Some("x86_64"),
            (arch, _) => arch,
        }
    }
}

fn event_names(reader: &mut Reader) -> Option<Vec<(String, Option<u64>)>> {
    let (count, attr_size) = (reader.u32()?, reader.u32()?);
    let event = |_| {
        reader.take(attr_size as usize)?;
        let (id_count, name) = (reader.u32()?, reader.string()?);
        Some((
            name,
            reader.endian.u64(reader.word_bytes(id_count.into())?, 0),
        ))
    };
    (0..count).map(event).collect()
}

fn memory_nodes(reader: &mut Reader) -> Option<MemoryNodes> {
    const MAX_NODES: u64 = 1024;
    let (_version, block_size, count) = (reader.u64()?, reader.u64()?, reader.u64()?);
    let node = |_| {
        let (node, _size, bits) = (reader.u64()?, reader.u64()?, reader.u64()?);
        Some((
            node,
            reader
                .endian
                .words(reader.word_bytes(bits.div_ceil(64))?)
                .collect(),
        ))
    };
    Some(MemoryNodes {
        block_size,
        bitmaps: (0..count.min(MAX_NODES)).map(node).collect::<Option<_>>()?,
    })
}

/// The CPUs of a list such as `0-3,8`.
fn cpu_list(list: &str) -> impl Iterator<Item = u32> {
    let range = |part: &str| -> Option<RangeInclusive<u32>> {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(
            first.trim().parse().ok()?
                ..=last.trim().parse().ok().filter(|&last| last < MAX_CPUS)?,
        )
    };
    list.split(',').filter_map(range).flatten()
}
