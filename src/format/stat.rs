//! The records that `perf stat record` writes.

use super::{
    bytes::{Reader, text},
    record::{Record, kind},
    sample::Reading,
};

pub enum StatRecord {
    /// Tid and comm of each counted thread. A tid of -1 stands for all.
    Threads(Vec<(i32, String)>),
    /// Cumulative figures for one event, CPU and thread.
    Reading { cpu: Option<u32>, thread_index: u32, reading: Reading },
    /// Closes the readings before it.
    Round { since_start: u64 },
}

impl StatRecord {
    pub fn parse(record: Record) -> Option<Self> {
        let mut body = record.body();
        match record.kind {
            kind::THREAD_MAP => {
                let count = body.u64()?;
                let thread = |r: &mut Reader| Some((r.u64()? as i32, text(r.take(16)?).into_owned()));
                (0..count).map(|_| thread(&mut body)).collect::<Option<_>>().map(Self::Threads)
            }
            kind::STAT => {
                let (id, cpu, thread_index) = (body.u64()?, body.u32()?, body.u32()?);
                let reading =
                    Reading { id: Some(id), value: body.u64()?, enabled: body.u64(), running: body.u64() };
                Some(Self::Reading { cpu: (cpu != u32::MAX).then_some(cpu), thread_index, reading })
            }
            kind::STAT_ROUND => {
                let (_is_final, since_start) = (body.u64()?, body.u64()?);
                Some(Self::Round { since_start })
            }
            _ => None,
        }
    }
}
