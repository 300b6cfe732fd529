//! Records: the common header, and the bodies of the kinds that describe tasks and maps.

use super::bytes::{Endian, Reader};

pub const HEADER_SIZE: usize = 8;

macro_rules! kinds {
    ($($name:ident = $number:literal,)*) => {
        /// Record type numbers.
        pub mod kind {
            $(pub const $name: u32 = $number;)*

            pub fn name(kind: u32) -> Option<&'static str> {
                match kind {
                    $($name => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        }
    };
}

kinds! {
    MMAP = 1, LOST = 2, COMM = 3, EXIT = 4, THROTTLE = 5, UNTHROTTLE = 6, FORK = 7, READ = 8, SAMPLE = 9,
    MMAP2 = 10, AUX = 11, ITRACE_START = 12, LOST_SAMPLES = 13, SWITCH = 14, SWITCH_CPU_WIDE = 15,
    NAMESPACES = 16, KSYMBOL = 17, BPF_EVENT = 18, CGROUP = 19, TEXT_POKE = 20, AUX_OUTPUT_HW_ID = 21,
    CALLCHAIN_DEFERRED = 22,
    ATTR = 64, EVENT_TYPE = 65, TRACING_DATA = 66, BUILD_ID = 67, FINISHED_ROUND = 68, ID_INDEX = 69,
    AUXTRACE_INFO = 70, AUXTRACE = 71, AUXTRACE_ERROR = 72, THREAD_MAP = 73, CPU_MAP = 74, STAT_CONFIG = 75,
    STAT = 76, STAT_ROUND = 77, EVENT_UPDATE = 78, TIME_CONV = 79, FEATURE = 80, COMPRESSED = 81,
    FINISHED_INIT = 82, COMPRESSED2 = 83, BPF_METADATA = 84, SCHEDSTAT_CPU = 85, SCHEDSTAT_DOMAIN = 86,
}

/// Types from here up are written by perf, not the kernel, and have no trailer.
pub const FIRST_USER_KIND: u32 = kind::ATTR;

/// A set of record types. All types from 127 up share one member.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Kinds(u128);

impl Kinds {
    pub const ALL: Self = Self(u128::MAX);

    pub const fn of(kinds: &[u32]) -> Self {
        match kinds {
            [] => Self(0),
            [first, rest @ ..] => Self::of(rest).with(*first),
        }
    }

    #[inline]
    pub const fn with(self, kind: u32) -> Self {
        Self(self.0 | 1 << if kind < 127 { kind } else { 127 })
    }

    pub fn without(self, kind: u32) -> Self {
        Self(self.0 & !Self::of(&[kind]).0)
    }

    #[inline]
    pub fn contains(self, kind: u32) -> bool {
        self.0 >> kind.min(127) & 1 == 1
    }

    pub fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Mode {
    Kernel,
    User,
    Hypervisor,
    GuestKernel,
    GuestUser,
}

impl Mode {
    pub fn from_misc(misc: u16) -> Option<Self> {
        use Mode::*;
        [None, Some(Kernel), Some(User), Some(Hypervisor), Some(GuestKernel), Some(GuestUser), None, None]
            [misc as usize & 7]
    }

    pub fn name(self) -> &'static str {
        ["kernel", "user", "hypervisor", "guest kernel", "guest user"][self as usize]
    }
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub kind: u32,
    pub misc: u16,
    /// The record with its header.
    pub bytes: &'a [u8],
    pub endian: Endian,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Inode {
    /// The device.
    pub major: u32,
    pub minor: u32,
    pub number: u64,
    /// 0 if unknown, as in the records that perf makes. `perf inject --jit` writes 1 for that.
    pub generation: u64,
}

#[derive(Clone, Copy)]
pub struct Mmap<'a> {
    pub pid: i32,
    pub tid: i32,
    pub start: u64,
    pub length: u64,
    pub page_offset: u64,
    pub inode: Option<Inode>,
    pub build_id: Option<&'a [u8]>,
    /// Protection and flags, which only MMAP2 has.
    pub access: Option<(u32, u32)>,
    pub is_executable: bool,
    pub path: &'a [u8],
}

/// The body of FORK and EXIT.
pub struct Lifecycle {
    pub pid: i32,
    pub ppid: i32,
    pub tid: i32,
    pub ptid: i32,
    pub time: u64,
}

pub enum Body<'a> {
    Mmap(Mmap<'a>),
    Comm { pid: i32, tid: i32, name: &'a [u8], is_exec: bool },
    Fork(Lifecycle),
    Exit(Lifecycle),
    Lost { id: u64, count: u64 },
    LostSamples { count: u64, filtered: bool },
    Throttle { time: u64, id: u64, stream_id: u64 },
    Read { pid: i32, tid: i32, values: &'a [u8] },
    Switch { is_out: bool, preempted: bool, other: Option<(i32, i32)> },
    KernelSymbol { address: u64, length: u32, unregister: bool, name: &'a [u8] },
    Cgroup { id: u64, path: &'a [u8] },
    DeferredCallchain { cookie: u64, addresses: &'a [u8] },
    Namespaces { pid: i32, tid: i32, links: &'a [u8] },
    Aux { size: u64, flags: u64 },
    Other,
}

impl<'a> Record<'a> {
    /// The record at `offset`, if its size is at least a header's and it lies within `data`.
    #[inline]
    pub fn at(data: &'a [u8], offset: usize, endian: Endian) -> Option<Self> {
        let rest = data.get(offset..)?;
        let header: &[u8; HEADER_SIZE] = rest.first_chunk()?;
        let size = Some(endian.u16(header, 6)? as usize).filter(|&size| size >= HEADER_SIZE)?;
        Some(Self {
            kind: endian.u32(header, 0)?,
            misc: endian.u16(header, 4)?,
            bytes: rest.get(..size)?,
            endian,
        })
    }

    pub fn body(self) -> Reader<'a> {
        Reader::new(&self.bytes[HEADER_SIZE..], self.endian)
    }

    pub fn mode(self) -> Option<Mode> {
        Mode::from_misc(self.misc)
    }

    pub fn misc_bit(self, bit: u32) -> bool {
        self.misc >> bit & 1 == 1
    }

    /// The distance to the next record: two kinds carry a payload beyond their size.
    #[inline]
    pub fn stride(self) -> usize {
        let payload = match self.kind {
            kind::AUXTRACE => self.body().u64(),
            kind::TRACING_DATA => self.body().u32().map(u64::from),
            _ => None,
        };
        self.bytes.len().saturating_add(payload.map_or(0, |length| length.try_into().unwrap_or(usize::MAX)))
    }

    /// The body and the bytes after it, or `None` when the record is too short for its type.
    pub fn parse(self) -> Option<(Body<'a>, &'a [u8])> {
        let mut reader = self.body();
        let r = &mut reader;
        let body = match self.kind {
            kind::MMAP | kind::MMAP2 => Body::Mmap(self.parse_mmap(r)?),
            kind::COMM => {
                Body::Comm { pid: r.i32()?, tid: r.i32()?, name: r.terminated()?, is_exec: self.misc_bit(13) }
            }
            kind::FORK | kind::EXIT => {
                let task = Lifecycle {
                    pid: r.i32()?,
                    ppid: r.i32()?,
                    tid: r.i32()?,
                    ptid: r.i32()?,
                    time: r.u64()?,
                };
                if self.kind == kind::FORK { Body::Fork(task) } else { Body::Exit(task) }
            }
            kind::LOST => Body::Lost { id: r.u64()?, count: r.u64()? },
            kind::LOST_SAMPLES => Body::LostSamples { count: r.u64()?, filtered: self.misc_bit(15) },
            kind::THROTTLE | kind::UNTHROTTLE => {
                Body::Throttle { time: r.u64()?, id: r.u64()?, stream_id: r.u64()? }
            }
            kind::READ => Body::Read { pid: r.i32()?, tid: r.i32()?, values: r.rest },
            kind::SWITCH | kind::SWITCH_CPU_WIDE => {
                let other = if self.kind == kind::SWITCH { None } else { Some((r.i32()?, r.i32()?)) };
                Body::Switch { is_out: self.misc_bit(13), preempted: self.misc_bit(14), other }
            }
            kind::KSYMBOL => {
                let (address, length, _kind, flags) = (r.u64()?, r.u32()?, r.u16()?, r.u16()?);
                Body::KernelSymbol { address, length, unregister: flags & 1 == 1, name: r.terminated()? }
            }
            kind::CGROUP => Body::Cgroup { id: r.u64()?, path: r.terminated()? },
            kind::CALLCHAIN_DEFERRED => {
                let (cookie, count) = (r.u64()?, r.u64()?);
                Body::DeferredCallchain { cookie, addresses: r.word_bytes(count)? }
            }
            kind::NAMESPACES => {
                let (pid, tid, count) = (r.i32()?, r.i32()?, r.u64()?);
                Body::Namespaces { pid, tid, links: r.word_bytes(count.checked_mul(2)?)? }
            }
            kind::AUX => {
                let (_offset, size, flags) = (r.u64()?, r.u64()?, r.u64()?);
                Body::Aux { size, flags }
            }
            _ => Body::Other,
        };
        Some((body, reader.rest))
    }

    fn parse_mmap(self, r: &mut Reader<'a>) -> Option<Mmap<'a>> {
        const PROT_EXEC: u32 = 4;
        let (pid, tid, start, length, page_offset) = (r.i32()?, r.i32()?, r.u64()?, r.u64()?, r.u64()?);
        let (mut inode, mut build_id, mut access) = (None, None, None);
        if self.kind == kind::MMAP2 {
            if self.misc_bit(14) {
                let identity = r.take(24)?;
                build_id =
                    identity[4..].get(..identity[0] as usize).filter(|id| id.iter().any(|&byte| byte != 0));
            } else {
                let file = Inode { major: r.u32()?, minor: r.u32()?, number: r.u64()?, generation: r.u64()? };
                let file = if file.generation == 1 { Inode { generation: 0, ..file } } else { file };
                inode = Some(file).filter(|file| file.major | file.minor != 0 || file.number != 0);
            }
            access = Some((r.u32()?, r.u32()?));
        }
        let is_executable = match access {
            Some((protection, _)) if protection != 0 => protection & PROT_EXEC != 0,
            _ => !self.misc_bit(13),
        };
        let path = r.terminated()?;
        Some(Mmap { pid, tid, start, length, page_offset, inode, build_id, access, is_executable, path })
    }
}

impl Body<'_> {
    /// The pid and tid that the body itself names. Records made at start-up have a zeroed trailer.
    pub fn task(&self) -> Option<(i32, i32)> {
        match *self {
            Self::Mmap(Mmap { pid, tid, .. })
            | Self::Comm { pid, tid, .. }
            | Self::Read { pid, tid, .. }
            | Self::Namespaces { pid, tid, .. }
            | Self::Fork(Lifecycle { pid, tid, .. })
            | Self::Exit(Lifecycle { pid, tid, .. }) => Some((pid, tid)),
            _ => None,
        }
    }
}

/// A time that is on the recording's clock: not 0, not ~0, and not one of off-CPU's fake times.
#[inline]
pub fn real_time(time: u64) -> Option<u64> {
    (time as i64 > 0).then_some(time)
}
