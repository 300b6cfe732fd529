//! What a recording says about the CPU: its model, its caches, and what its PMUs can do.

use super::bytes::Reader;

pub struct Cache {
    pub level: u32,
    pub line_size: u32,
    pub sets: u32,
    pub ways: u32,
    /// `Data`, `Instruction` or `Unified`.
    pub kind: String,
    pub bytes: Option<u64>,
    /// The CPUs that share it, as in `0-3,8`.
    pub cpus: String,
}

impl Cache {
    pub(crate) fn parse(reader: &mut Reader) -> Option<Self> {
        let (level, line_size, sets, ways) =
            (reader.u32()?, reader.u32()?, reader.u32()?, reader.u32()?);
        let (kind, size, cpus) = (reader.string()?, reader.string()?, reader.string()?);
        let kibibytes = size
            .strip_suffix('K')
            .and_then(|digits| digits.parse::<u32>().ok());
        let bytes = kibibytes.map(|kibibytes| u64::from(kibibytes) << 10);
        Some(Self {
            level,
            line_size,
            sets,
            ways,
            kind,
            bytes,
            cpus,
        })
    }
}

/// A file of a PMU's `caps` folder in sysfs.
pub struct Capability {
    pub pmu: std::sync::Arc<str>,
    pub name: String,
    pub value: String,
}

impl Capability {
    /// The capabilities of one PMU. Its name follows them, except for the one called `cpu`.
    pub(crate) fn parse_all(reader: &mut Reader, is_named: bool) -> Option<Vec<Self>> {
        let pairs = reader.list(|pair| Some((pair.string()?, pair.string()?)))?;
        let pmu: std::sync::Arc<str> = if is_named {
            reader.string()?.into()
        } else {
            "cpu".into()
        };
        Some(
            pairs
                .into_iter()
                .map(|(name, value)| Self {
                    pmu: pmu.clone(),
                    name,
                    value,
                })
                .collect(),
        )
    }
}

/// An x86 CPU.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub struct Model {
    pub family: u32,
    pub number: u32,
}

impl Model {
    /// Reads an id such as `AuthenticAMD,25,17,1`.
    pub(crate) fn parse(cpu_id: &str) -> Option<Self> {
        let mut numbers = cpu_id.split(',').skip(1).map(|digits| digits.parse().ok());
        Some(Self {
            family: numbers.next()??,
            number: numbers.next()??,
        })
    }

    /// How many calls its LBR holds. Only Haswell and Broadwell have call stacks of fewer than 32.
    pub fn call_stack_depth(self) -> usize {
        if self.family == 6 && [60, 61, 63, 69, 70, 71, 79, 86].contains(&self.number) {
            16
        } else {
            32
        }
    }
}
