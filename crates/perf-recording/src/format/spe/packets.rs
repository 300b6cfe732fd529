//! The packets of one record. They are little-endian, and any of them may be missing.

use super::operation::Operation;
use crate::format::{aux::TraceClock, record::CpuMode};

/// The most that the architecture allows.
pub const MAX_RECORD_BYTES: usize = 2048;
pub const PADDING: u8 = 0;
pub const END: u8 = 1;
pub const TIMESTAMP: u8 = 0x71;
/// The header of the packet with the instruction's address.
pub const PC: u8 = 0xb0;
const ADDRESS_MASK: u64 = (1 << 56) - 1;

/// What a packet holds. The addresses and the counters are in the order of their indexes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Packet {
    Pc,
    BranchTarget,
    DataAddress,
    PhysicalAddress,
    PreviousBranchTarget,
    TotalLatency,
    IssueLatency,
    TranslationLatency,
    ContextOfEl1,
    ContextOfEl2,
    Events,
    DataSource,
    /// With its class above its payload.
    Operation,
    Timestamp,
    /// An address or a counter whose index means nothing to us.
    Unknown,
}

/// The bits of the events packet.
#[derive(Clone, Copy)]
pub enum Event {
    Exception = 0,
    Retired = 1,
    L1Access = 2,
    L1Refill = 3,
    TlbAccess = 4,
    TlbWalk = 5,
    NotTaken = 6,
    Mispredicted = 7,
    LastLevelAccess = 8,
    LastLevelMiss = 9,
    Remote = 10,
    Misaligned = 11,
    LatePrefetch = 12,
    Transactional = 16,
    PartialPredicate = 17,
    EmptyPredicate = 18,
    L2Access = 19,
    L2Miss = 20,
    Modified = 21,
    RecentlyFetched = 22,
    Snooped = 23,
    StreamingSve = 24,
    Smcu = 25,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The bytes end before the record does.
    Unfinished,
    Corrupt,
}

#[derive(Clone, Copy)]
pub struct SpeRecord {
    values: [u64; Packet::Unknown as usize + 1],
    /// A bit for each kind of packet that it has.
    pub packets: u16,
    /// From its first packet to the end of its last.
    pub size: usize,
}

/// The kind of a packet with this header. `high` has the further bits of its index, from a first byte before that.
const fn packet_of(header: u8, high: u8) -> Option<Packet> {
    use Packet::*;
    const ADDRESSES: [Packet; 5] = [
        Pc,
        BranchTarget,
        DataAddress,
        PhysicalAddress,
        PreviousBranchTarget,
    ];
    const COUNTERS: [Packet; 3] = [TotalLatency, IssueLatency, TranslationLatency];
    let index = (high * 8 + (header & 7)) as usize;
    Some(match header {
        0xb0..=0xb7 if index < ADDRESSES.len() => ADDRESSES[index],
        0x98..=0x9f if index < COUNTERS.len() => COUNTERS[index],
        0xb0..=0xb7 | 0x98..=0x9f | 0x66 | 0x67 => Unknown,
        0x64 => ContextOfEl1,
        0x65 => ContextOfEl2,
        0x42 | 0x52 | 0x62 | 0x72 => Events,
        0x43 | 0x53 | 0x63 | 0x73 => DataSource,
        0x48..=0x4a => Operation,
        TIMESTAMP => Timestamp,
        _ => return None,
    })
}

/// The same by a header of one byte.
const PACKETS: [Option<Packet>; 256] = {
    let (mut packets, mut header) = ([None; 256], 0);
    while header < packets.len() {
        packets[header] = packet_of(header as u8, 0);
        header += 1;
    }
    packets
};

/// Up to 8 bytes from `at` on, with zeros for those past the end.
#[inline(always)]
fn word_at(bytes: &[u8], at: usize) -> u64 {
    let rest = bytes.get(at..).unwrap_or_default();
    match rest.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => rest
            .iter()
            .rev()
            .fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// The offset of the first byte from `at` on that is not padding, or the length.
#[inline(always)]
pub fn after_padding(bytes: &[u8], mut at: usize) -> usize {
    while at < bytes.len() {
        match word_at(bytes, at) {
            0 => at += 8,
            word => return at + word.trailing_zeros() as usize / 8,
        }
    }
    bytes.len()
}

impl SpeRecord {
    /// The record at the start of `bytes`.
    #[inline]
    pub fn parse(bytes: &[u8]) -> Result<Self, Fault> {
        let past_end = if bytes.len() < MAX_RECORD_BYTES {
            Fault::Unfinished
        } else {
            Fault::Corrupt
        };
        let bytes = &bytes[..bytes.len().min(MAX_RECORD_BYTES)];
        let (mut record, mut at) = (
            Self {
                values: [0; _],
                packets: 0,
                size: 0,
            },
            0,
        );
        loop {
            let mut header = *bytes.get(at).ok_or(past_end)?;
            at += 1;
            let packet = match (PACKETS[usize::from(header)], header) {
                (Some(packet), _) => packet,
                (None, PADDING) => {
                    at = after_padding(bytes, at);
                    continue;
                }
                (None, END) => break,
                (None, 0x20..=0x23) => {
                    let high = std::mem::replace(&mut header, *bytes.get(at).ok_or(past_end)?) & 3;
                    at += 1;
                    match header {
                        // An old way to pad to an alignment.
                        PADDING => continue,
                        0xb0..=0xb7 | 0x98..=0x9f => {
                            packet_of(header, high).ok_or(Fault::Corrupt)?
                        }
                        _ => return Err(Fault::Corrupt),
                    }
                }
                (None, _) => return Err(Fault::Corrupt),
            };
            let length = 1 << (header >> 4 & 3);
            let value = word_at(bytes, at) & u64::MAX >> (64 - 8 * length);
            at += length;
            // A second packet of a kind belongs to the next record, so this one has lost its end.
            if record.has(packet) && packet != Packet::Unknown {
                return Err(Fault::Corrupt);
            } else if at > bytes.len() {
                return Err(past_end);
            }
            let class = if packet == Packet::Operation {
                u64::from(header & 3) << 8
            } else {
                0
            };
            record.values[packet as usize] = value | class;
            record.packets |= 1 << packet as u32;
            if packet == Packet::Timestamp {
                break;
            }
        }
        record.size = at;
        // So few bytes tell nothing, and ids count in words.
        if at < 8 {
            Err(Fault::Corrupt)
        } else {
            Ok(record)
        }
    }

    #[inline(always)]
    fn has(&self, packet: Packet) -> bool {
        self.packets >> packet as u32 & 1 == 1
    }

    #[inline(always)]
    pub fn get(&self, packet: Packet) -> Option<u64> {
        self.has(packet).then_some(self.values[packet as usize])
    }

    #[inline]
    pub fn event(&self, event: Event) -> Option<bool> {
        Some(self.get(Packet::Events)? >> event as u32 & 1 == 1)
    }

    #[inline]
    pub fn operation(&self) -> Option<Operation> {
        self.get(Packet::Operation).map(Operation::new)
    }

    /// The tid. Where a guest runs, that of EL1 is the guest's own.
    #[inline]
    pub fn context(&self) -> Option<i32> {
        Some(
            self.get(Packet::ContextOfEl2)
                .or(self.get(Packet::ContextOfEl1))? as i32,
        )
    }

    /// Its time on the recording's clock, or 0.
    #[inline]
    pub fn stamp(&self, clock: Option<TraceClock>) -> u64 {
        clock
            .zip(self.get(Packet::Timestamp))
            .map_or(0, |(clock, ticks)| clock.time_of(ticks))
    }

    pub fn exception_level(&self) -> Option<u64> {
        Some(self.get(Packet::Pc)? >> 61 & 3)
    }

    /// A packet's top byte has the security state and the exception level in the place of the address's own.
    fn mode_of(address: u64) -> Option<CpuMode> {
        match address >> 61 {
            0b000 | 0b100 => Some(CpuMode::User),
            0b101 | 0b110 => Some(CpuMode::Kernel),
            _ => None,
        }
    }

    #[inline]
    pub fn mode(&self) -> Option<CpuMode> {
        Self::mode_of(self.get(Packet::Pc)?)
    }

    /// For a packet that has the address of an instruction.
    #[inline]
    pub fn code_address(&self, packet: Packet) -> Option<u64> {
        let address = self.get(packet)?;
        let is_kernel = Self::mode_of(address) == Some(CpuMode::Kernel);
        Some(if is_kernel {
            address | !ADDRESS_MASK
        } else {
            address & ADDRESS_MASK
        })
    }

    /// Without the tag that a pointer may have in its top byte.
    #[inline]
    pub fn data_address(&self) -> Option<u64> {
        let address = self.get(Packet::DataAddress)? & ADDRESS_MASK;
        Some(if address >> 52 == 0xf {
            address | !ADDRESS_MASK
        } else {
            address
        })
    }

    pub fn physical_address(&self) -> Option<u64> {
        Some(self.get(Packet::PhysicalAddress)? & ADDRESS_MASK)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOAD: [u8; 27] = [
        0xb0, 4, 0, 1, 0, 0x80, 0xff, 0xff, 0xc0, 0x49, 0, 0x21, 0x98, 9, 9, 0x20, 0x98, 7, 1, 0,
        0x20, 0, 0x62, 6, 0, 0x80, 0,
    ];

    #[test]
    fn long_headers_and_unknown_indexes_are_read() {
        let record = SpeRecord::parse(&[&LOAD[..], &[END, 0xff]].concat()).unwrap();
        assert_eq!(record.code_address(Packet::Pc), Some(0xffff_ff80_0001_0004));
        assert_eq!(
            (
                record.get(Packet::TotalLatency),
                record.get(Packet::IssueLatency)
            ),
            (Some(0x107), None)
        );
        assert_eq!(
            (record.event(Event::Snooped), record.size),
            (Some(true), 28)
        );
    }

    #[test]
    fn a_record_is_never_half_read() {
        for length in 0..=LOAD.len() {
            assert_eq!(
                SpeRecord::parse(&LOAD[..length]).err(),
                Some(Fault::Unfinished)
            );
        }
        for next in [&LOAD[..], &[0x4b, 0, END], &[PADDING; MAX_RECORD_BYTES]] {
            assert_eq!(
                SpeRecord::parse(&[&LOAD[..], next].concat()).err(),
                Some(Fault::Corrupt)
            );
        }
    }
}
