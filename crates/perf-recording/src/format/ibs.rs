//! The registers of AMD's Instruction-Based Sampling, which `perf record -R` keeps in a sample's RAW field.
//!
//! Each reading is `None` where the CPU does not vouch for it.

use super::{bytes::Endian, hardware::Model};

/// What decides the meaning of some bits.
#[derive(Clone, Copy, Default)]
pub struct Generation {
    pub model: Model,
    /// The capability `zen4_ibs_extensions`.
    pub is_extended: bool,
    /// The capability `dtlb_pgsize`.
    pub has_page_sizes: bool,
}

impl Generation {
    /// Errata 1238, 1293 and 1347 concern the first Zen 3 servers.
    fn has_errata(self) -> bool {
        self.model.family == 0x19 && self.model.number < 0x10
    }

    fn needs_physical_fetch_address(self) -> bool {
        matches!((self.model.family, self.model.number), (0x1a, 0x50..=0x5f | 0x80..=0xaf | 0xc0..=0xcf) | (0x1b.., _))
    }
}

const PAGE_SIZES: [u64; 3] = [4 << 10, 2 << 20, 1 << 30];

/// The registers follow 32 bits of capabilities.
#[derive(Clone, Copy)]
struct IbsRegisters<'a>(&'a [u8]);

impl IbsRegisters<'_> {
    fn word(self, index: usize) -> Option<u64> {
        Endian::Little.u64(self.0, 4 + 8 * index)
    }

    fn bits(self, index: usize, first: u32, width: u32) -> Option<u64> {
        Some(Endian::Little.bit_field(self.word(index)?, first, width))
    }

    fn flag(self, index: usize, bit: u32) -> Option<bool> {
        Some(self.bits(index, bit, 1)? == 1)
    }
}

/// A sample of the PMU `ibs_op`.
#[derive(Clone, Copy)]
pub struct Op<'a> {
    registers: IbsRegisters<'a>,
    generation: Generation,
}

impl<'a> Op<'a> {
    pub const CONTROL: usize = 0;
    const RIP: usize = 1;
    pub const DATA: usize = 2;
    pub const DATA2: usize = 3;
    pub const DATA3: usize = 4;
    const LINEAR_ADDRESS: usize = 5;
    const PHYSICAL_ADDRESS: usize = 6;
    const BRANCH_TARGET: usize = 7;

    pub fn new(raw: &'a [u8], generation: Generation) -> Self {
        Self {
            registers: IbsRegisters(raw),
            generation,
        }
    }

    pub fn register(self, index: usize) -> Option<u64> {
        self.registers.word(index)
    }

    pub fn flag(self, register: usize, bit: u32) -> Option<bool> {
        self.registers.flag(register, bit)
    }

    fn only_if(self, register: usize, bit: u32) -> Option<Self> {
        self.flag(register, bit)?.then_some(self)
    }

    pub fn rip(self) -> Option<u64> {
        self.register(Self::RIP)
            .filter(|_| self.flag(Self::DATA, 38) == Some(false))
    }

    pub fn completion_to_retire(self) -> Option<u64> {
        self.registers.bits(Self::DATA, 0, 16)
    }

    pub fn tag_to_retire(self) -> Option<u64> {
        self.registers.bits(Self::DATA, 16, 16)
    }

    pub fn branch_flag(self, bit: u32) -> Option<bool> {
        self.only_if(Self::DATA, 37)?.flag(Self::DATA, bit)
    }

    pub fn branch_target(self) -> Option<u64> {
        self.only_if(Self::DATA, 37)?
            .register(Self::BRANCH_TARGET)
            .filter(|&address| address != 0)
    }

    fn if_memory(self) -> Option<Self> {
        self.only_if(Self::DATA3, 0)
            .or(self.only_if(Self::DATA3, 1))
    }

    pub fn memory_flag(self, bit: u32) -> Option<bool> {
        self.if_memory()?.flag(Self::DATA3, bit)
    }

    /// Erratum 1293: after a prefetch or a miss without a buffer, what lies beyond L1 is misreported.
    fn if_beyond_l1_is_known(self) -> Option<Self> {
        let is_affected = self.flag(Self::DATA3, 16)? || self.flag(Self::DATA3, 21)?;
        self.if_memory()
            .filter(|_| !(is_affected && self.generation.has_errata()))
    }

    pub fn l2_miss(self) -> Option<bool> {
        self.if_beyond_l1_is_known()?.flag(Self::DATA3, 20)
    }

    pub fn open_requests(self) -> Option<u64> {
        self.if_beyond_l1_is_known()?
            .registers
            .bits(Self::DATA3, 26, 6)
    }

    pub fn remote_node(self) -> Option<bool> {
        self.data_source().and(self.flag(Self::DATA2, 4))
    }

    pub fn data_source(self) -> Option<&'static str> {
        let registers = self.if_beyond_l1_is_known()?.registers;
        let (low, high) = (
            registers.bits(Self::DATA2, 0, 3)?,
            registers.bits(Self::DATA2, 6, 2)?,
        );
        let is_extended = self.generation.is_extended;
        Some(
            match (if is_extended { high << 3 | low } else { low }, is_extended) {
                (1, true) => "cache of this CCX",
                (2, true) => "cache of another CCX",
                (2, false) => "cache of this node",
                (3, _) => "DRAM",
                (4, false) | (5, true) => "cache of another node",
                (6, true) => "slow DIMM",
                (7, _) => "IO",
                (8, true) => "extension memory",
                (12, true) => "memory of another processor type",
                _ => return None,
            },
        )
    }

    /// The state of a line that another cache supplied.
    pub fn line_state(self) -> Option<&'static str> {
        let source = self.data_source()?;
        let is_told = source.starts_with("cache")
            && (self.generation.is_extended || source.ends_with("this node"));
        is_told.then_some(if self.flag(Self::DATA2, 5)? {
            "owned"
        } else {
            "modified"
        })
    }

    pub fn width(self) -> Option<u64> {
        Some(1 << self.registers.bits(Self::DATA3, 22, 4)?.checked_sub(1)?)
    }

    /// Only a load that misses is timed.
    pub fn miss_latency(self) -> Option<u64> {
        self.only_if(Self::DATA3, 0)?
            .only_if(Self::DATA3, 7)?
            .registers
            .bits(Self::DATA3, 32, 16)
    }

    fn if_translated(self) -> Option<Self> {
        self.only_if(Self::DATA3, 18)
    }

    pub fn tlb_flag(self, bit: u32) -> Option<bool> {
        if self.generation.has_page_sizes {
            self.if_translated()?
        } else {
            self
        }
        .memory_flag(bit)
    }

    pub fn tlb_refill_latency(self) -> Option<u64> {
        let op = if self.generation.is_extended {
            self.if_translated()?
        } else {
            self
        };
        op.registers
            .bits(Self::DATA3, 48, 16)
            .filter(|&cycles| cycles != 0)
    }

    /// Older CPUs tell the size only of a page that a TLB held.
    pub fn page_size(self) -> Option<u64> {
        let flag = |bit| self.if_translated()?.flag(Self::DATA3, bit);
        let index = match (flag(2)?, flag(3)?) {
            (false, _) => self.registers.bits(Self::DATA3, 4, 2)?,
            _ if self.generation.has_page_sizes => self.registers.bits(Self::DATA3, 4, 2)?,
            (true, false) => u64::from(flag(6)?) | u64::from(flag(19)?) << 1,
            (true, true) => return None,
        };
        PAGE_SIZES.get(index as usize).copied()
    }

    pub fn linear_address(self) -> Option<u64> {
        self.only_if(Self::DATA3, 17)?
            .register(Self::LINEAR_ADDRESS)
    }

    pub fn physical_address(self) -> Option<u64> {
        let op = if self.generation.is_extended {
            self.only_if(Self::DATA3, 17)?
        } else {
            self
        };
        op.if_translated()?
            .register(Self::PHYSICAL_ADDRESS)
            .filter(|&address| address != 0)
    }
}

/// A sample of the PMU `ibs_fetch`.
#[derive(Clone, Copy)]
pub struct Fetch<'a> {
    registers: IbsRegisters<'a>,
    generation: Generation,
}

impl<'a> Fetch<'a> {
    const CONTROL: usize = 0;
    const LINEAR_ADDRESS: usize = 1;
    const PHYSICAL_ADDRESS: usize = 2;
    const EXTENDED_CONTROL: usize = 3;

    pub fn new(raw: &'a [u8], generation: Generation) -> Self {
        Self {
            registers: IbsRegisters(raw),
            generation,
        }
    }

    pub fn control(self) -> Option<u64> {
        self.registers.word(Self::CONTROL)
    }

    pub fn is_complete(self) -> Option<bool> {
        self.registers.flag(Self::CONTROL, 50)
    }

    fn if_translated(self) -> Option<IbsRegisters<'a>> {
        self.registers
            .flag(Self::CONTROL, 52)?
            .then_some(self.registers)
    }

    fn status(self) -> Option<IbsRegisters<'a>> {
        if self.generation.needs_physical_fetch_address() {
            self.if_translated()
        } else {
            Some(self.registers)
        }
    }

    pub fn flag(self, bit: u32) -> Option<bool> {
        self.status()?.flag(Self::CONTROL, bit)
    }

    pub fn extended_flag(self, bit: u32) -> Option<bool> {
        self.flag(bit).filter(|_| self.generation.is_extended)
    }

    pub fn latency(self) -> Option<u64> {
        self.status()?
            .bits(Self::CONTROL, 32, 16)
            .filter(|&cycles| cycles != 0)
    }

    pub fn l1_miss(self) -> Option<bool> {
        self.flag(51).filter(|_| !self.generation.has_errata())
    }

    pub fn l2_miss(self) -> Option<bool> {
        self.flag(58).filter(|_| self.is_complete() == Some(true))
    }

    pub fn page_size(self) -> Option<u64> {
        const BY_ERRATUM: [u64; 4] = [4 << 10, 16 << 10, 2 << 20, 1 << 30];
        let sizes: &[u64] = if self.generation.has_errata() {
            &BY_ERRATUM
        } else {
            &PAGE_SIZES
        };
        sizes
            .get(self.if_translated()?.bits(Self::CONTROL, 53, 2)? as usize)
            .copied()
    }

    pub fn tlb_refill_latency(self) -> Option<u64> {
        self.status()?
            .bits(Self::EXTENDED_CONTROL, 0, 16)
            .filter(|&cycles| cycles != 0)
    }

    pub fn linear_address(self) -> Option<u64> {
        self.registers.word(Self::LINEAR_ADDRESS)
    }

    pub fn physical_address(self) -> Option<u64> {
        self.if_translated()?
            .word(Self::PHYSICAL_ADDRESS)
            .filter(|&address| address != 0)
    }
}
