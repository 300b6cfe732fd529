//! `perf_event_attr`: what an event counts and what its samples hold.

use super::{
    bytes::Endian,
    uapi::{
        PERF_COUNT_SW_TASK_CLOCK, PERF_SAMPLE_BRANCH_ANY, PERF_SAMPLE_BRANCH_CALL_STACK,
        PERF_SAMPLE_BRANCH_COUNTERS, PERF_SAMPLE_BRANCH_HW_INDEX, PERF_TYPE_BREAKPOINT,
        PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE, PERF_TYPE_SOFTWARE, PERF_TYPE_TRACEPOINT,
    },
};

const FIRST_VERSION_SIZE: usize = 64;

#[derive(Debug, Clone, Default)]
pub struct Attr {
    pub kind: u32,
    pub config: u64,
    /// `config1` to `config4`.
    pub more_config: [u64; 4],
    /// A frequency if [`Flag::Frequency`] is set, else a period.
    pub rate: u64,
    pub sample_type: u64,
    pub read_format: u64,
    pub branch_sample_type: u64,
    pub user_registers: u64,
    pub interrupt_registers: u64,
    pub clock_id: i32,
    pub max_stack: u16,
    pub endian: Endian,
    flags: u64,
}

/// The one-bit fields of an attr, by their place.
#[derive(Clone, Copy)]
pub enum Flag {
    Inherit = 1,
    ExcludeUser = 4,
    ExcludeKernel = 5,
    ExcludeHypervisor = 6,
    Frequency = 10,
    EnableOnExec = 12,
    SampleIdAll = 18,
    ExcludeHost = 19,
    ExcludeUserCallchain = 22,
    UseClockId = 25,
    ContextSwitch = 26,
    DeferCallchain = 38,
}

impl Attr {
    /// The attr at the start of `bytes`, and its length. Fields that the writer lacked are zero.
    pub fn parse(bytes: &[u8], endian: Endian) -> Option<(Self, usize)> {
        let size = match endian.u32(bytes, 4)? as usize {
            0 => FIRST_VERSION_SIZE,
            size if size < FIRST_VERSION_SIZE => return None,
            size => size,
        };
        let bytes = bytes.get(..size)?;
        let word = |at| endian.u64(bytes, at).unwrap_or(0);
        let attr = Self {
            kind: endian.u32(bytes, 0)?,
            config: word(8),
            more_config: [56, 64, 128, 136].map(word),
            rate: word(16),
            sample_type: word(24),
            read_format: word(32),
            flags: word(40),
            branch_sample_type: word(72),
            user_registers: word(80),
            clock_id: endian.i32(bytes, 92).unwrap_or(0),
            interrupt_registers: word(96),
            max_stack: endian.u16(bytes, 108).unwrap_or(0),
            endian,
        };
        Some((attr, size))
    }

    #[inline]
    pub fn has(&self, flag: Flag) -> bool {
        self.endian.bit_field(self.flags, flag as u32, 1) == 1
    }

    pub fn precise_level(&self) -> u64 {
        self.endian.bit_field(self.flags, 15, 2)
    }

    /// Whether it is a clock or a hardware counter, and not something that the kernel notes as it happens.
    pub fn interrupts(&self) -> bool {
        match self.kind {
            PERF_TYPE_SOFTWARE => self.config <= PERF_COUNT_SW_TASK_CLOCK,
            PERF_TYPE_TRACEPOINT | PERF_TYPE_BREAKPOINT => false,
            _ => true,
        }
    }

    pub fn is_tracepoint(&self) -> bool {
        self.kind == PERF_TYPE_TRACEPOINT
    }

    /// The period of a sample that carries none.
    #[inline]
    pub fn fixed_period(&self) -> Option<u64> {
        (!self.has(Flag::Frequency) && self.rate != 0).then_some(self.rate)
    }

    #[inline]
    pub fn branches_are_calls(&self) -> bool {
        self.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK != 0
    }

    /// Whether no kind of taken branch is left out, so that the code between two entries ran straight through.
    pub fn has_every_branch(&self) -> bool {
        self.branch_sample_type & PERF_SAMPLE_BRANCH_ANY != 0 && !self.branches_are_calls()
    }

    pub fn has_branch_index(&self) -> bool {
        self.branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX != 0
    }

    pub fn logs_branch_counters(&self) -> bool {
        self.branch_sample_type & PERF_SAMPLE_BRANCH_COUNTERS != 0
    }

    /// The type number of the PMU that counts it, where the attr names one.
    pub fn pmu_type(&self) -> Option<u32> {
        match self.kind {
            // On hybrid CPUs the upper half of the config selects the PMU.
            PERF_TYPE_HARDWARE | PERF_TYPE_HW_CACHE => {
                Some((self.config >> 32) as u32).filter(|&pmu| pmu != 0)
            }
            other => Some(other),
        }
    }

    pub fn kind_name(&self) -> Option<&'static str> {
        [
            "hardware",
            "software",
            "tracepoint",
            "cache",
            "raw",
            "breakpoint",
        ]
        .get(self.kind as usize)
        .copied()
    }

    /// A name for an event that the recording does not name.
    pub fn generic_name(&self) -> String {
        const HARDWARE: &str = "cycles instructions cache-references cache-misses branches branch-misses \
            bus-cycles stalled-cycles-frontend stalled-cycles-backend ref-cycles";
        const SOFTWARE: &str = "cpu-clock task-clock page-faults context-switches cpu-migrations minor-faults \
            major-faults alignment-faults emulation-faults dummy bpf-output cgroup-switches";
        let pick =
            |names: &str, index: u64| names.split(' ').nth(index as usize).map(str::to_owned);
        let known = match self.kind {
            PERF_TYPE_HARDWARE => pick(HARDWARE, self.config & 0xffff_ffff),
            PERF_TYPE_SOFTWARE => pick(SOFTWARE, self.config),
            PERF_TYPE_HW_CACHE => pick(
                "L1-dcache L1-icache LLC dTLB iTLB branch node",
                self.config & 0xff,
            )
            .and_then(|cache| {
                let missed = (self.config >> 16) & 0xff == 1;
                let access = if missed {
                    "load-misses store-misses prefetch-misses"
                } else {
                    "loads stores prefetches"
                };
                Some(format!(
                    "{cache}-{}",
                    pick(access, (self.config >> 8) & 0xff)?
                ))
            }),
            _ => None,
        };
        let name = known.unwrap_or_else(|| match self.kind_name() {
            Some(kind) => format!("{kind} {:#x}", self.config),
            None => format!("type {} {:#x}", self.kind, self.config),
        });
        let levels = [
            (Flag::ExcludeKernel, 'k'),
            (Flag::ExcludeUser, 'u'),
            (Flag::ExcludeHypervisor, 'h'),
        ];
        let mut modifiers: String = levels
            .iter()
            .filter(|level| !self.has(level.0))
            .map(|level| level.1)
            .collect();
        if modifiers.len() == levels.len() {
            modifiers.clear();
        }
        modifiers += &"p".repeat(self.precise_level() as usize);
        if modifiers.is_empty() {
            name
        } else {
            format!("{name}:{modifiers}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_attr_has_zeros_for_later_fields() {
        let mut bytes = [0xff; 128];
        bytes[..8].copy_from_slice(&[2, 0, 0, 0, 0, 0, 0, 0]);
        let (attr, size) = Attr::parse(&bytes, Endian::Little).unwrap();
        assert_eq!(
            (size, attr.is_tracepoint(), attr.branch_sample_type),
            (64, true, 0)
        );
        assert!(Attr::parse(&bytes[..63], Endian::Little).is_none());
    }
}
