//! Records: the common header, and the bodies of the kinds that describe tasks and maps.

use super::{
    bytes::{Endian, Reader},
    uapi::*,
};

pub const HEADER_SIZE: usize = 8;

/// The name of a record type, without its prefix.
pub fn kind_name(kind: u32) -> Option<&'static str> {
    Some(match kind {
        PERF_RECORD_MMAP => "MMAP",
        PERF_RECORD_LOST => "LOST",
        PERF_RECORD_COMM => "COMM",
        PERF_RECORD_EXIT => "EXIT",
        PERF_RECORD_THROTTLE => "THROTTLE",
        PERF_RECORD_UNTHROTTLE => "UNTHROTTLE",
        PERF_RECORD_FORK => "FORK",
        PERF_RECORD_READ => "READ",
        PERF_RECORD_SAMPLE => "SAMPLE",
        PERF_RECORD_MMAP2 => "MMAP2",
        PERF_RECORD_AUX => "AUX",
        PERF_RECORD_ITRACE_START => "ITRACE_START",
        PERF_RECORD_LOST_SAMPLES => "LOST_SAMPLES",
        PERF_RECORD_SWITCH => "SWITCH",
        PERF_RECORD_SWITCH_CPU_WIDE => "SWITCH_CPU_WIDE",
        PERF_RECORD_NAMESPACES => "NAMESPACES",
        PERF_RECORD_KSYMBOL => "KSYMBOL",
        PERF_RECORD_BPF_EVENT => "BPF_EVENT",
        PERF_RECORD_CGROUP => "CGROUP",
        PERF_RECORD_TEXT_POKE => "TEXT_POKE",
        PERF_RECORD_AUX_OUTPUT_HW_ID => "AUX_OUTPUT_HW_ID",
        PERF_RECORD_CALLCHAIN_DEFERRED => "CALLCHAIN_DEFERRED",
        PERF_RECORD_HEADER_ATTR => "ATTR",
        PERF_RECORD_HEADER_EVENT_TYPE => "EVENT_TYPE",
        PERF_RECORD_HEADER_TRACING_DATA => "TRACING_DATA",
        PERF_RECORD_HEADER_BUILD_ID => "BUILD_ID",
        PERF_RECORD_FINISHED_ROUND => "FINISHED_ROUND",
        PERF_RECORD_ID_INDEX => "ID_INDEX",
        PERF_RECORD_AUXTRACE_INFO => "AUXTRACE_INFO",
        PERF_RECORD_AUXTRACE => "AUXTRACE",
        PERF_RECORD_AUXTRACE_ERROR => "AUXTRACE_ERROR",
        PERF_RECORD_THREAD_MAP => "THREAD_MAP",
        PERF_RECORD_CPU_MAP => "CPU_MAP",
        PERF_RECORD_STAT_CONFIG => "STAT_CONFIG",
        PERF_RECORD_STAT => "STAT",
        PERF_RECORD_STAT_ROUND => "STAT_ROUND",
        PERF_RECORD_EVENT_UPDATE => "EVENT_UPDATE",
        PERF_RECORD_TIME_CONV => "TIME_CONV",
        PERF_RECORD_HEADER_FEATURE => "FEATURE",
        PERF_RECORD_COMPRESSED => "COMPRESSED",
        PERF_RECORD_FINISHED_INIT => "FINISHED_INIT",
        PERF_RECORD_COMPRESSED2 => "COMPRESSED2",
        PERF_RECORD_BPF_METADATA => "BPF_METADATA",
        PERF_RECORD_SCHEDSTAT_CPU => "SCHEDSTAT_CPU",
        PERF_RECORD_SCHEDSTAT_DOMAIN => "SCHEDSTAT_DOMAIN",
        _ => return None,
    })
}

/// Types from here up are written by perf, not the kernel, and have no trailer.
pub const FIRST_USER_KIND: u32 = PERF_RECORD_HEADER_ATTR;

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
pub enum CpuMode {
    Kernel,
    User,
    Hypervisor,
    GuestKernel,
    GuestUser,
}

impl CpuMode {
    #[inline]
    pub fn from_misc(misc: u16) -> Option<Self> {
        match misc & PERF_RECORD_MISC_CPUMODE_MASK {
            PERF_RECORD_MISC_KERNEL => Some(Self::Kernel),
            PERF_RECORD_MISC_USER => Some(Self::User),
            PERF_RECORD_MISC_HYPERVISOR => Some(Self::Hypervisor),
            PERF_RECORD_MISC_GUEST_KERNEL => Some(Self::GuestKernel),
            PERF_RECORD_MISC_GUEST_USER => Some(Self::GuestUser),
            _ => None,
        }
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
    Comm {
        pid: i32,
        tid: i32,
        name: &'a [u8],
        is_exec: bool,
    },
    Fork(Lifecycle),
    Exit(Lifecycle),
    Lost {
        id: u64,
        count: u64,
    },
    LostSamples {
        count: u64,
        filtered: bool,
    },
    Throttle {
        time: u64,
        id: u64,
        stream_id: u64,
    },
    Read {
        pid: i32,
        tid: i32,
        values: &'a [u8],
    },
    Switch {
        is_out: bool,
        preempted: bool,
        other: Option<(i32, i32)>,
    },
    KernelSymbol {
        address: u64,
        length: u32,
        unregister: bool,
        name: &'a [u8],
    },
    Cgroup {
        id: u64,
        path: &'a [u8],
    },
    DeferredCallchain {
        cookie: u64,
        addresses: &'a [u8],
    },
    Namespaces {
        pid: i32,
        tid: i32,
        links: &'a [u8],
    },
    Aux {
        offset: u64,
        size: u64,
        flags: u64,
    },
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

    #[inline]
    pub fn body(self) -> Reader<'a> {
        Reader::new(&self.bytes[HEADER_SIZE..], self.endian)
    }

    #[inline]
    pub fn mode(self) -> Option<CpuMode> {
        CpuMode::from_misc(self.misc)
    }

    pub fn has_misc(self, bit: u16) -> bool {
        self.misc & bit != 0
    }

    /// The distance to the next record: two kinds carry a payload beyond their size.
    #[inline]
    pub fn stride(self) -> usize {
        let payload = match self.kind {
            PERF_RECORD_AUXTRACE => self.body().u64(),
            PERF_RECORD_HEADER_TRACING_DATA => self.body().u32().map(u64::from),
            _ => None,
        };
        self.bytes
            .len()
            .saturating_add(payload.map_or(0, |length| length.try_into().unwrap_or(usize::MAX)))
    }

    /// The body and the bytes after it, or `None` when the record is too short for its type.
    pub fn parse(self) -> Option<(Body<'a>, &'a [u8])> {
        let mut reader = self.body();
        let r = &mut reader;
        let body = match self.kind {
            PERF_RECORD_MMAP | PERF_RECORD_MMAP2 => Body::Mmap(self.parse_mmap(r)?),
            PERF_RECORD_COMM => Body::Comm {
                pid: r.i32()?,
                tid: r.i32()?,
                name: r.terminated()?,
                is_exec: self.has_misc(PERF_RECORD_MISC_COMM_EXEC),
            },
            PERF_RECORD_FORK | PERF_RECORD_EXIT => {
                let task = Lifecycle {
                    pid: r.i32()?,
                    ppid: r.i32()?,
                    tid: r.i32()?,
                    ptid: r.i32()?,
                    time: r.u64()?,
                };
                if self.kind == PERF_RECORD_FORK {
                    Body::Fork(task)
                } else {
                    Body::Exit(task)
                }
            }
            PERF_RECORD_LOST => Body::Lost {
                id: r.u64()?,
                count: r.u64()?,
            },
            PERF_RECORD_LOST_SAMPLES => Body::LostSamples {
                count: r.u64()?,
                filtered: self.has_misc(PERF_RECORD_MISC_LOST_SAMPLES_BPF),
            },
            PERF_RECORD_THROTTLE | PERF_RECORD_UNTHROTTLE => Body::Throttle {
                time: r.u64()?,
                id: r.u64()?,
                stream_id: r.u64()?,
            },
            PERF_RECORD_READ => Body::Read {
                pid: r.i32()?,
                tid: r.i32()?,
                values: r.rest,
            },
            PERF_RECORD_SWITCH | PERF_RECORD_SWITCH_CPU_WIDE => {
                let other = if self.kind == PERF_RECORD_SWITCH {
                    None
                } else {
                    Some((r.i32()?, r.i32()?))
                };
                Body::Switch {
                    is_out: self.has_misc(PERF_RECORD_MISC_SWITCH_OUT),
                    preempted: self.has_misc(PERF_RECORD_MISC_SWITCH_OUT_PREEMPT),
                    other,
                }
            }
            PERF_RECORD_KSYMBOL => {
                let (address, length, _kind, flags) = (r.u64()?, r.u32()?, r.u16()?, r.u16()?);
                Body::KernelSymbol {
                    address,
                    length,
                    unregister: flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER != 0,
                    name: r.terminated()?,
                }
            }
            PERF_RECORD_CGROUP => Body::Cgroup {
                id: r.u64()?,
                path: r.terminated()?,
            },
            PERF_RECORD_CALLCHAIN_DEFERRED => {
                let (cookie, count) = (r.u64()?, r.u64()?);
                Body::DeferredCallchain {
                    cookie,
                    addresses: r.word_bytes(count)?,
                }
            }
            PERF_RECORD_NAMESPACES => {
                let (pid, tid, count) = (r.i32()?, r.i32()?, r.u64()?);
                Body::Namespaces {
                    pid,
                    tid,
                    links: r.word_bytes(count.checked_mul(2)?)?,
                }
            }
            PERF_RECORD_AUX => {
                let (offset, size, flags) = (r.u64()?, r.u64()?, r.u64()?);
                Body::Aux {
                    offset,
                    size,
                    flags,
                }
            }
            _ => Body::Other,
        };
        Some((body, reader.rest))
    }

    fn parse_mmap(self, r: &mut Reader<'a>) -> Option<Mmap<'a>> {
        const PROT_EXEC: u32 = 4;
        let (pid, tid, start, length, page_offset) =
            (r.i32()?, r.i32()?, r.u64()?, r.u64()?, r.u64()?);
        let (mut inode, mut build_id, mut access) = (None, None, None);
        if self.kind == PERF_RECORD_MMAP2 {
            if self.has_misc(PERF_RECORD_MISC_MMAP_BUILD_ID) {
                let identity = r.take(24)?;
                build_id = identity[4..]
                    .get(..identity[0] as usize)
                    .filter(|id| id.iter().any(|&byte| byte != 0));
            } else {
                let file = Inode {
                    major: r.u32()?,
                    minor: r.u32()?,
                    number: r.u64()?,
                    generation: r.u64()?,
                };
                let file = if file.generation == 1 {
                    Inode {
                        generation: 0,
                        ..file
                    }
                } else {
                    file
                };
                inode = Some(file).filter(|file| file.major | file.minor != 0 || file.number != 0);
            }
            access = Some((r.u32()?, r.u32()?));
        }
        let is_executable = match access {
            Some((protection, _)) if protection != 0 => protection & PROT_EXEC != 0,
            _ => !self.has_misc(PERF_RECORD_MISC_MMAP_DATA),
        };
        let path = r.terminated()?;
        Some(Mmap {
            pid,
            tid,
            start,
            length,
            page_offset,
            inode,
            build_id,
            access,
            is_executable,
            path,
        })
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
