//! What a recording tells of the cores that wrote a trace.

use foldhash::HashMap;

use super::packets::Event;

/// The meanings that a core gives to the codes of its data source packets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum SourceCodes {
    Arm,
    AmpereOne,
    Hip12,
}

impl SourceCodes {
    pub fn name(self) -> &'static str {
        ["Arm", "AmpereOne", "HIP12"][self as usize]
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Core {
    pub midr: Option<u64>,
    pub(crate) pmu_type: Option<u64>,
    least_interval: Option<u64>,
    /// The events that it can filter by, and so also reports.
    filters: u64,
}

impl Core {
    #[inline]
    pub fn source_codes(self) -> Option<SourceCodes> {
        let midr = self.midr?;
        match (midr >> 24 & 0xff, midr >> 4 & 0xfff) {
            // Neoverse N1, N2, V1, V2 and V3, some Cortex cores, and NVIDIA's Olympus.
            (0x41, 0xd0c | 0xd49 | 0xd40 | 0xd4f | 0xd84)
            | (0x41, 0xd44 | 0xd4b..=0xd4e | 0xd81 | 0xd82 | 0xd85 | 0xd87 | 0xd89)
            | (0x4e, 0x010) => Some(SourceCodes::Arm),
            (0xc0, 0xac4) => Some(SourceCodes::AmpereOne),
            (0x48, 0xd06) => Some(SourceCodes::Hip12),
            _ => None,
        }
    }

    pub(super) fn reports(self, event: Event) -> bool {
        self.filters >> event as u32 & 1 == 1
    }

    /// The interval that the driver sets for this period: a multiple of 256 below 2³², and no less than the core allows.
    pub fn interval(self, period: u64) -> Option<u64> {
        const MASK: u64 = 0xffff_ff00;
        match self.least_interval {
            Some(least) if period < least => Some(least),
            _ => Some(period.min(MASK) & MASK).filter(|&interval| interval > 0),
        }
    }
}

/// The words of the AUXTRACE_INFO record.
pub struct Cores {
    /// The type of the trace's first PMU.
    pub(crate) pmu_type: u64,
    by_cpu: HashMap<u64, Core>,
    /// The core that all CPUs have, if they are alike.
    common: Core,
}

impl Cores {
    /// `cpu_id` is the recording's, which the first version goes by.
    pub fn parse(words: &[u64], cpu_id: Option<&str>) -> Option<Self> {
        const CPU_MAGIC: u64 = 0x1010_1010_1010_1010;
        if let [pmu_type, _is_per_cpu] = *words {
            let midr =
                cpu_id.and_then(|id| u64::from_str_radix(id.trim_start_matches("0x"), 16).ok());
            return Some(Self {
                pmu_type,
                by_cpu: HashMap::default(),
                common: Core {
                    midr,
                    ..Core::default()
                },
            });
        }
        let [_version, header_words, pmu_type, ..] = *words else {
            return None;
        };
        let (mut rest, mut by_cpu) = (
            words.get(header_words.try_into().ok()?..)?,
            HashMap::default(),
        );
        while let [CPU_MAGIC, cpu, count, later @ ..] = rest
            && let Some((own, after)) = usize::try_from(*count)
                .ok()
                .and_then(|count| later.split_at_checked(count))
        {
            let [midr, pmu_type, least_interval, filters] =
                [0, 1, 2, 3].map(|place| own.get(place).copied());
            if pmu_type != Some(u64::MAX) {
                by_cpu.insert(
                    *cpu,
                    Core {
                        midr,
                        pmu_type,
                        least_interval,
                        filters: filters.unwrap_or(0),
                    },
                );
            }
            rest = after;
        }
        let first = by_cpu
            .iter()
            .min_by_key(|(cpu, _)| **cpu)
            .map(|(_, core)| *core);
        let is_like = |a: &Core, b: &Core| {
            (a.source_codes(), a.least_interval, a.filters)
                == (b.source_codes(), b.least_interval, b.filters)
        };
        let common = first.filter(|first| by_cpu.values().all(|core| is_like(core, first)));
        Some(Self {
            pmu_type,
            by_cpu,
            common: common.unwrap_or_default(),
        })
    }

    /// Without a CPU, for the stream of a thread.
    pub fn of(&self, cpu: Option<u32>) -> Core {
        cpu.and_then(|cpu| self.by_cpu.get(&cpu.into()))
            .copied()
            .unwrap_or(self.common)
    }
}
