//! The records that `perf stat record` writes.

use super::{
    bytes::{Reader, text},
    record::Record,
    sample::Reading,
    uapi::{
        PERF_CPU_MAP__CPUS, PERF_CPU_MAP__MASK, PERF_RECORD_STAT, PERF_RECORD_STAT_ROUND,
        PERF_RECORD_THREAD_MAP,
    },
};

pub enum StatRecord {
    /// Tid and comm of each counted thread. A tid of -1 stands for all.
    Threads(Vec<(i32, String)>),
    /// Cumulative figures for one event, CPU and thread.
    Reading {
        cpu: Option<u32>,
        thread_index: u32,
        reading: Reading,
    },
    /// Closes the readings before it.
    Round { since_start: u64 },
}

impl StatRecord {
    pub fn parse(record: Record) -> Option<Self> {
        let mut body = record.body();
        match record.kind {
            PERF_RECORD_THREAD_MAP => {
                let count = body.u64()?;
                let thread =
                    |r: &mut Reader| Some((r.u64()? as i32, text(r.take(16)?).into_owned()));
                (0..count)
                    .map(|_| thread(&mut body))
                    .collect::<Option<_>>()
                    .map(Self::Threads)
            }
            PERF_RECORD_STAT => {
                let (id, cpu, thread_index) = (body.u64()?, body.u32()?, body.u32()?);
                let reading = Reading {
                    id: Some(id),
                    value: body.u64()?,
                    enabled: body.u64(),
                    running: body.u64(),
                };
                Some(Self::Reading {
                    cpu: (cpu != u32::MAX).then_some(cpu),
                    thread_index,
                    reading,
                })
            }
            PERF_RECORD_STAT_ROUND => {
                let (_is_final, since_start) = (body.u64()?, body.u64()?);
                Some(Self::Round { since_start })
            }
            _ => None,
        }
    }
}

/// How many CPUs a CPU_MAP record names. `None` if it stands for any CPU.
pub fn cpu_count(record: Record) -> Option<u32> {
    const ANY: u16 = u16::MAX;
    let mut body = record.body();
    match body.u16()? {
        PERF_CPU_MAP__CPUS => body
            .u16()
            .filter(|_| body.u16() != Some(ANY))
            .map(u32::from),
        PERF_CPU_MAP__MASK => {
            let (words, word_size) = (usize::from(body.u16()?), usize::from(body.u16()?));
            body.take(if word_size == 8 { 4 } else { 0 })?;
            Some(
                body.take(words * word_size)?
                    .iter()
                    .map(|byte| byte.count_ones())
                    .sum(),
            )
        }
        _ => {
            let (is_any, _spare, first, last) = (body.u8()?, body.u8()?, body.u16()?, body.u16()?);
            (is_any == 0).then_some(u32::from(last.checked_sub(first)?) + 1)
        }
    }
}
