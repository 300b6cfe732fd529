//! The records around a hardware trace: its kind, its buffers, and its clock.

use super::{
    bytes::{Endian, Reader},
    record::Record,
    uapi::{PERF_RECORD_AUXTRACE, PERF_RECORD_AUXTRACE_INFO, PERF_RECORD_TIME_CONV},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TraceKind {
    IntelPt,
    IntelBts,
    CoreSight,
    ArmSpe,
    Other,
}

impl TraceKind {
    pub fn name(self) -> Option<&'static str> {
        ["Intel PT", "Intel BTS", "CoreSight", "Arm SPE"]
            .get(self as usize)
            .copied()
    }
}

fn body_of(record: Record<'_>, kind: u32) -> Option<Reader<'_>> {
    (record.kind == kind).then(|| record.body())
}

/// An AUXTRACE_INFO record.
pub struct TraceInfo {
    pub kind: TraceKind,
    /// What they mean depends on the kind.
    pub words: Vec<u64>,
}

impl TraceInfo {
    pub fn parse(record: Record) -> Option<Self> {
        use TraceKind::*;
        let mut body = body_of(record, PERF_RECORD_AUXTRACE_INFO)?;
        let (number, _unused) = (body.u32()?, body.u32()?);
        let kind = [Other, IntelPt, IntelBts, CoreSight, ArmSpe].get(number as usize);
        Some(Self {
            kind: kind.copied().unwrap_or(Other),
            words: body.endian.words(body.rest).collect(),
        })
    }
}

/// An AUXTRACE record, which `size` bytes of a stream follow.
#[derive(Clone, Copy)]
pub struct TraceBuffer {
    /// It is padded with zeros to a multiple of 8.
    pub size: u64,
    /// Where in the stream the bytes lie.
    pub offset: u64,
    pub stream: u32,
    /// In the stream of a CPU, only the first thread that was asked for.
    pub tid: Option<i32>,
    pub cpu: Option<u32>,
}

impl TraceBuffer {
    pub fn parse(record: Record) -> Option<Self> {
        let mut body = body_of(record, PERF_RECORD_AUXTRACE)?;
        let (size, offset, _reference) = (body.u64()?, body.u64()?, body.u64()?);
        Some(Self {
            size,
            offset,
            stream: body.u32()?,
            tid: Some(body.i32()?).filter(|&tid| tid != -1),
            cpu: Some(body.u32()?).filter(|&cpu| cpu != u32::MAX),
        })
    }
}

/// A TIME_CONV record, which turns the ticks of a trace into the recording's time.
#[derive(Debug, Clone, Copy)]
pub struct TraceClock {
    shift: u32,
    factor: u64,
    zero: u64,
    /// For a counter of fewer than 64 bits, a recent value and the mask of those bits.
    wraps: Option<(u64, u64)>,
}

impl TraceClock {
    pub fn parse(record: Record) -> Option<Self> {
        let mut body = body_of(record, PERF_RECORD_TIME_CONV)?;
        let (shift, factor, zero) = (
            body.u64().filter(|&shift| shift < 64)?,
            body.u64()?,
            body.u64()?,
        );
        let is_short = Endian::Little
            .u8(body.rest, 17)
            .is_some_and(|flag| flag != 0);
        let wraps = body.u64().zip(body.u64()).filter(|_| is_short);
        (factor != 0).then_some(Self {
            shift: shift as u32,
            factor,
            zero,
            wraps,
        })
    }

    #[inline]
    pub fn time_of(self, ticks: u64) -> u64 {
        let ticks = self.wraps.map_or(ticks, |(recent, mask)| {
            recent.wrapping_add(ticks.wrapping_sub(recent) & mask)
        });
        let (whole, part) = (ticks >> self.shift, ticks & ((1 << self.shift) - 1));
        let since_zero = whole
            .wrapping_mul(self.factor)
            .wrapping_add(part.wrapping_mul(self.factor) >> self.shift);
        self.zero.wrapping_add(since_zero)
    }
}
