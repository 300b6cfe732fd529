//! SAMPLE records, and the samples of a hardware trace, which read alike.

pub use super::layout::{Field, Layout};
use super::{
    attr::Attr,
    branch::Branch,
    bytes::{Endian, Reader, prefetch},
    layout::{ABSENT, MOVING},
    record::CpuMode,
    spe::packets::{Packet, SpeRecord},
    traced::branch_of,
    uapi::*,
};

/// One counter of a READ record or of a sample's READ field.
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    pub value: u64,
    pub id: Option<u64>,
    pub enabled: Option<u64>,
    pub running: Option<u64>,
}

/// The counters at the start of `bytes`, laid out as the attr's `read_format` says.
pub fn readings<'a>(bytes: &'a [u8], attr: &Attr) -> impl Iterator<Item = Reading> + use<'a> {
    let format = attr.read_format;
    let optional = move |reader: &mut Reader, bit: u64| {
        if format & bit != 0 {
            reader.u64()
        } else {
            None
        }
    };
    let mut reader = Reader::new(bytes, attr.endian);
    let (first, is_group) = (reader.u64(), format & PERF_FORMAT_GROUP != 0);
    let (enabled, running) = (
        optional(&mut reader, PERF_FORMAT_TOTAL_TIME_ENABLED),
        optional(&mut reader, PERF_FORMAT_TOTAL_TIME_RUNNING),
    );
    (0..if is_group { first.unwrap_or(0) } else { 1 }).map_while(move |_| {
        let value = if is_group { reader.u64()? } else { first? };
        let (id, _lost) = (
            optional(&mut reader, PERF_FORMAT_ID),
            optional(&mut reader, PERF_FORMAT_LOST),
        );
        Some(Reading {
            value,
            id,
            enabled,
            running,
        })
    })
}

#[derive(Clone, Copy)]
pub struct Registers<'a> {
    pub is_64_bit: bool,
    pub mask: u64,
    words: &'a [u8],
    endian: Endian,
}

impl Registers<'_> {
    /// The register with this number in the architecture's `perf_regs.h`.
    #[inline]
    pub fn get(&self, number: u32) -> Option<u64> {
        let before = (self.mask & ((1 << number) - 1)).count_ones() as usize;
        self.endian
            .u64(self.words, before * 8)
            .filter(|_| self.mask >> number & 1 == 1)
    }

    pub fn values(&self) -> Vec<u64> {
        self.endian.words(self.words).collect()
    }
}

#[derive(Clone, Copy)]
pub struct Sample<'a> {
    /// The record with its header.
    pub bytes: &'a [u8],
    pub layout: &'a Layout,
}

impl<'a> Sample<'a> {
    #[inline]
    pub fn endian(&self) -> Endian {
        self.layout.attr.endian
    }

    #[inline(always)]
    fn offset(&self, field: Field) -> Option<usize> {
        match self.layout.offsets[field as usize] {
            ABSENT => None,
            MOVING => self.moving_offset(field),
            at => Some(at as usize),
        }
    }

    fn moving_offset(&self, wanted: Field) -> Option<usize> {
        // An event that only claims the fields of a trace has no place for them.
        if !self.layout.tail.contains(&wanted) {
            return None;
        }
        let mut at = self.layout.tail_offset;
        for &field in self
            .layout
            .tail
            .iter()
            .take_while(|&&field| field != wanted)
        {
            at += self.field_length(field, at)?;
        }
        Some(at)
    }

    #[inline(always)]
    fn field_length(&self, field: Field, at: usize) -> Option<usize> {
        let attr = &self.layout.attr;
        // No count within a record exceeds its 16-bit size, which keeps the sums below from overflowing.
        let count = || {
            self.endian()
                .u64(self.bytes, at)
                .filter(|&count| count <= u16::MAX.into())
        };
        let registers = |mask: u64| {
            Some(if count()? == 0 {
                8
            } else {
                8 + 8 * u64::from(mask.count_ones())
            })
        };
        const TIMES: u64 = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
        const PER_COUNTER: u64 = PERF_FORMAT_ID | PERF_FORMAT_LOST;
        let bits = |mask: u64| u64::from((attr.read_format & mask).count_ones());
        let length = match field {
            Field::Callchain => 8 + 8 * count()?,
            Field::Raw => 4 + u64::from(self.endian().u32(self.bytes, at)?),
            Field::Read if bits(PERF_FORMAT_GROUP) == 1 => {
                8 * (1 + bits(TIMES) + count()? * (1 + bits(PER_COUNTER)))
            }
            Field::Read => 8 * (1 + bits(TIMES | PER_COUNTER)),
            Field::Branches => {
                let (head, count) = (8 + 8 * u64::from(attr.has_branch_index()), count()?);
                let has_counters = self.layout.may_have_branch_counters
                    && self.has_branch_counters(at + (head + 24 * count) as usize, count as usize);
                head + count * if has_counters { 32 } else { 24 }
            }
            Field::UserRegisters => registers(attr.user_registers)?,
            Field::InterruptRegisters => registers(attr.interrupt_registers)?,
            Field::UserStack if count()? == 0 => 8,
            Field::UserStack => 16 + count()?,
            Field::Aux => 8 + count()?,
            _ => 8,
        };
        length.try_into().ok()
    }

    /// Whether `count` counter words lie at `at`, which only the size of the record tells for sure.
    #[cold]
    fn has_branch_counters(&self, at: usize, count: usize) -> bool {
        let fills_record = |start: usize| {
            let later = self
                .layout
                .tail
                .iter()
                .skip_while(|&&field| field != Field::Branches)
                .skip(1);
            let mut later = later.filter(|&&field| field != Field::End);
            let end = later.try_fold(start, |at, &field| Some(at + self.field_length(field, at)?));
            end.map(|end| end.next_multiple_of(8)) == Some(self.bytes.len())
        };
        fills_record(at + 8 * count)
            || (self.layout.attr.logs_branch_counters() && !fills_record(at))
    }

    /// The size that the fields add up to.
    #[inline(always)]
    pub fn implied_size(&self) -> Option<usize> {
        let at = self.layout.tail_offset;
        // Opening asks this of every sample, so the usual layouts take no loop.
        match self.layout.tail[..] {
            [Field::Callchain, Field::End] => Some(at + self.field_length(Field::Callchain, at)?),
            [Field::Raw, Field::End] => Some(at + self.field_length(Field::Raw, at)?),
            _ => self.offset(Field::End),
        }
    }

    #[inline(always)]
    pub fn word(&self, field: Field) -> Option<u64> {
        match self.layout.offsets[field as usize] {
            ABSENT => None,
            MOVING => self.moving_word(field),
            at => self.endian().u64(self.bytes, at as usize),
        }
    }

    #[inline(never)]
    fn moving_word(&self, field: Field) -> Option<u64> {
        let Some(traced) = self.layout.traced else {
            return self.endian().u64(self.bytes, self.moving_offset(field)?);
        };
        let record = self.spe()?;
        match field {
            Field::Ip => record.code_address(Packet::Pc),
            Field::Addr => record.data_address(),
            Field::Branches => Some(branch_of(&record).is_some().into()),
            Field::Weight => record.get(Packet::TotalLatency),
            Field::DataSource => record.data_source(traced.core),
            Field::PhysicalAddress => record.physical_address(),
            _ => None,
        }
    }

    pub fn mode(&self) -> Option<CpuMode> {
        match self.is_traced() {
            true => self.spe()?.mode(),
            false => CpuMode::from_misc(self.misc()),
        }
    }

    #[inline(always)]
    pub fn is_traced(&self) -> bool {
        self.layout.traced.is_some()
    }

    /// Its packets, if it is a record of Arm SPE.
    #[inline]
    pub fn spe(&self) -> Option<SpeRecord> {
        self.layout
            .traced
            .and_then(|_| SpeRecord::parse(self.bytes).ok())
    }

    #[inline(always)]
    fn reader(&self, field: Field) -> Option<Reader<'a>> {
        Some(Reader::new(
            self.bytes.get(self.offset(field)?..)?,
            self.endian(),
        ))
    }

    #[inline]
    fn misc(&self) -> u16 {
        self.endian().u16(self.bytes, 4).unwrap_or(0)
    }

    /// Pid and tid.
    #[inline(always)]
    pub fn task(&self) -> Option<(i32, i32)> {
        let mut reader = self.reader(Field::Tid)?;
        Some((reader.i32()?, reader.i32()?))
    }

    #[inline(always)]
    pub fn cpu(&self) -> Option<u32> {
        if let Some(traced) = &self.layout.traced {
            return traced.cpu;
        }
        self.reader(Field::Cpu)?
            .u32()
            .filter(|&cpu| cpu != u32::MAX)
    }

    /// Whether the ip was captured apart from the interrupt that took the callchain, as by PEBS and IBS.
    #[inline]
    pub fn is_precise(&self) -> bool {
        self.has_exact_ip() || self.layout.attr.precise_level() > 0
    }

    #[inline]
    pub fn has_exact_ip(&self) -> bool {
        self.is_traced() || self.misc() >> 14 & 1 == 1
    }

    /// A CPU leaves the weight at 0 for an operation that it does not time.
    #[inline]
    pub fn weight(&self) -> Option<u64> {
        let word = self.word(Field::Weight)?;
        Some(if self.layout.has_weight_parts() {
            word & 0xffff_ffff
        } else {
            word
        })
        .filter(|&cost| cost != 0)
    }

    /// One of the two 16-bit values above the weight.
    pub fn weight_part(&self, first_bit: u32) -> Option<u64> {
        let word = self
            .word(Field::Weight)
            .filter(|_| self.layout.has_weight_parts())?;
        Some(word >> first_bit & 0xffff)
    }

    pub fn readings(&self) -> impl Iterator<Item = Reading> + use<'a> {
        readings(
            self.reader(Field::Read).map_or(&[], |reader| reader.rest),
            &self.layout.attr,
        )
    }

    /// The words of the callchain, innermost first.
    #[inline(always)]
    pub fn callchain(&self) -> Option<&'a [u8]> {
        let mut reader = self.reader(Field::Callchain)?;
        let count = reader.u64()?;
        reader.word_bytes(count)
    }

    /// The cookie under which the user part of the callchain arrives later.
    #[inline]
    pub fn deferred_cookie(&self) -> Option<u64> {
        let end = self.callchain()?.last_chunk::<16>()?;
        self.endian()
            .u64(end, 8)
            .filter(|_| self.endian().u64(end, 0) == Some(PERF_CONTEXT_USER_DEFERRED))
    }

    #[inline(always)]
    pub fn raw(&self) -> Option<&'a [u8]> {
        self.reader(Field::Raw)?.sized32()
    }

    pub fn branch_count(&self) -> usize {
        self.word(Field::Branches).unwrap_or(0) as usize
    }

    /// The branch at `depth`, where 0 is the latest.
    pub fn branch(&self, depth: usize) -> Option<Branch> {
        if self.is_traced() {
            return branch_of(&self.spe()?).filter(|_| depth == 0);
        }
        let mut reader = self.reader(Field::Branches)?;
        reader.word_bytes(1 + u64::from(self.layout.attr.has_branch_index()) + 3 * depth as u64)?;
        Some(Branch::new(
            reader.u64()?,
            reader.u64()?,
            reader.u64()?,
            self.endian(),
        ))
    }

    /// The slot of the CPU's ring of branches that holds the latest one.
    pub fn branch_index(&self) -> Option<u64> {
        let at = self
            .offset(Field::Branches)
            .filter(|_| self.layout.attr.has_branch_index())?;
        self.endian()
            .u64(self.bytes, at + 8)
            .filter(|&index| index != u64::MAX)
    }

    /// The word that holds the counters which were logged with the branch at `depth`.
    pub fn branch_counters(&self, depth: usize) -> Option<u64> {
        let (start, count) = (self.offset(Field::Branches)?, self.branch_count());
        let length = self.field_length(Field::Branches, start)?;
        let before = 8 + 8 * usize::from(self.layout.attr.has_branch_index()) + 24 * count;
        self.endian()
            .u64(self.bytes, start + before + 8 * depth)
            .filter(|_| length > before)
    }

    pub fn registers(&self, field: Field) -> Option<Registers<'a>> {
        let attr = &self.layout.attr;
        let mask = if field == Field::UserRegisters {
            attr.user_registers
        } else {
            attr.interrupt_registers
        };
        let mut reader = self.reader(field)?;
        let abi = reader.u64().filter(|&abi| abi != 0)?;
        let words = reader.word_bytes(mask.count_ones().into())?;
        Some(Registers {
            is_64_bit: abi == 2,
            mask,
            words,
            endian: self.endian(),
        })
    }

    /// Asks the CPU for the registers and the innermost frames, which unwinding reads one after the other.
    #[inline]
    pub fn prefetch_dump(&self) {
        const USUALLY_READ: usize = 1536;
        (0..self.bytes.len().min(USUALLY_READ))
            .step_by(64)
            .for_each(|at| prefetch(self.bytes, at));
    }

    /// The valid part of the stack dump, which starts at the stack pointer.
    pub fn user_stack(&self) -> Option<&'a [u8]> {
        let mut reader = self.reader(Field::UserStack)?;
        let dump = reader.sized64().filter(|dump| !dump.is_empty())?;
        dump.get(..reader.u64()?.try_into().ok()?)
    }
}

/// What BPF wrote into the RAW field of an off-CPU sample. It overrides the ordinary fields.
pub struct OffCpu<'a> {
    pub pid: i32,
    pub tid: i32,
    pub period: u64,
    pub callchain: &'a [u8],
    pub cgroup: Option<u64>,
}

impl<'a> OffCpu<'a> {
    pub fn parse(raw: &'a [u8], endian: Endian) -> Option<Self> {
        let mut reader = Reader::new(raw, endian);
        let (pid, tid, period, count) =
            (reader.i32()?, reader.i32()?, reader.u64()?, reader.u64()?);
        Some(Self {
            pid,
            tid,
            period,
            callchain: reader.word_bytes(count)?,
            cgroup: reader.u64(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_counter_of_a_group_has_its_own_id_and_losses() {
        let read_format =
            PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_RUNNING | PERF_FORMAT_ID | PERF_FORMAT_LOST;
        let mut attr = Attr::default();
        (attr.read_format, attr.endian) = (read_format, Endian::Little);
        let bytes = [2u64, 500, 10, 7, 0, 20, 8, 3]
            .map(u64::to_le_bytes)
            .concat();
        let found: Vec<_> = readings(&bytes, &attr)
            .map(|reading| (reading.value, reading.id, reading.running))
            .collect();
        assert_eq!(found, [(10, Some(7), Some(500)), (20, Some(8), Some(500))]);
        assert_eq!(readings(&bytes[..40], &attr).count(), 1);
    }
}
