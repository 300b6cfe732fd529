//! Recordings with a trace of Arm SPE, which perf reads too.

#![allow(dead_code, reason = "the tests and the benchmark each use a part")]

use std::collections::BTreeMap;

use super::writer::{Dice, Event, Mapping, Writer, event, mapping};

pub const NEOVERSE_N1: u64 = 0x410f_d0c0;
pub const NEOVERSE_N3: u64 = 0x410f_d8e0;
pub const AMPERE_ONE: u64 = 0xc00f_ac40;
pub const HIP12: u64 = 0x480f_d060;
pub const CODE: u64 = 0x40_0000;
pub const DATA: u64 = 0x1000_0000;
/// The least that the cores allow, and so the period of each sample.
pub const INTERVAL: u64 = 512;
const PMU_TYPE: u64 = 9;

/// The header and the payload of an operation packet.
pub const LOAD: [u8; 2] = [0x49, 0];
pub const STORE: [u8; 2] = [0x49, 1];
pub const CONDITIONAL_BRANCH: [u8; 2] = [0x4a, 1];

/// One record.
#[derive(Clone, Copy)]
pub struct Operation {
    pub time: Option<u64>,
    pub tid: Option<i32>,
    pub ip: u64,
    pub kind: [u8; 2],
    pub events: u32,
    pub latency: u16,
    pub addr: Option<u64>,
    pub source: Option<u8>,
    pub target: Option<u64>,
}

/// A load of thread 10 that retires and hits in L1.
pub fn load(time: u64) -> Operation {
    Operation {
        time: Some(time),
        tid: Some(10),
        ip: CODE,
        kind: LOAD,
        events: 0b110,
        latency: 7,
        addr: Some(DATA),
        source: Some(0),
        target: None,
    }
}

impl Operation {
    pub fn bytes(self) -> Vec<u8> {
        let level = if self.ip >> 63 == 1 { 0xc0 } else { 0x80 };
        let code = |address: u64| address << 8 >> 8 | level << 56;
        let packets = [
            (0xb0, Some(code(self.ip))),
            (0x65, self.tid.map(|tid| tid as u64)),
            (self.kind[0], Some(self.kind[1].into())),
            (0x62, Some(self.events.into())),
            (0x99, Some(u64::from(self.latency) / 2)),
            (0x98, Some(self.latency.into())),
            (0xb2, self.addr),
            (0xb1, self.target.map(code)),
            (0x43, self.source.map(u64::from)),
            (0x71, self.time),
        ];
        let mut bytes = Vec::new();
        for (header, value) in packets {
            if let Some(value) = value {
                bytes.push(header);
                bytes.extend(&value.to_le_bytes()[..1 << (header >> 4 & 3)]);
            }
        }
        bytes.extend(self.time.is_none().then_some(1));
        bytes
    }
}

pub fn bytes_of(operations: impl IntoIterator<Item = Operation>) -> Vec<u8> {
    operations.into_iter().flat_map(Operation::bytes).collect()
}

pub struct Trace {
    pub writer: Writer,
    /// By stream, its bytes so far.
    pub sent: BTreeMap<i32, u64>,
    /// Where its AUXTRACE records are among all.
    index: Vec<usize>,
}

impl Trace {
    /// Process 10, with the threads 10 to 13, on four CPUs whose ticks are nanoseconds.
    pub fn on(cores: [u64; 4]) -> Self {
        let mut words = vec![2, 4, PMU_TYPE, 4];
        for (cpu, midr) in [0, 1, 2, 3].into_iter().zip(cores).rev() {
            words.extend([0x1010_1010_1010_1010, cpu, 4, midr, PMU_TYPE, INTERVAL, 0]);
        }
        Self::of_kind(4, &words)
    }

    /// With these words in its AUXTRACE_INFO record.
    pub fn of_kind(kind: i32, words: &[u64]) -> Self {
        let mut writer = Writer::new(&[Event {
            kind: PMU_TYPE as u32,
            config: 1,
            ..event("arm_spe_0//", 0)
        }]);
        writer.set_arch("aarch64");
        writer.record(79, 0, writer.bytes().words(&[3, 8, 0]));
        writer.record(70, 0, writer.bytes().halves(&[kind, 0]).words(words));
        writer.comm(1, (10, 10), "app");
        writer.mmap(2, 10, mapping(CODE, 0x1000, "/nowhere/app"));
        writer.mmap(
            3,
            10,
            Mapping {
                is_data: true,
                ..mapping(DATA, 1 << 30, "//anon")
            },
        );
        (11..14).for_each(|tid| writer.fork(4, (10, 10), (10, tid)));
        Self {
            writer,
            sent: BTreeMap::new(),
            index: Vec::new(),
        }
    }

    pub fn add(&mut self, cpu: i32, bytes: &[u8]) {
        self.add_to([cpu, -1, cpu], bytes);
    }

    /// The owner is the stream's number, its tid and its CPU.
    pub fn add_to(&mut self, owner: [i32; 3], bytes: &[u8]) {
        let (sent, size) = (
            self.sent.entry(owner[0]).or_default(),
            bytes.len().next_multiple_of(8),
        );
        let body = self
            .writer
            .bytes()
            .words(&[size as u64, *sent, 0])
            .halves(&owner)
            .halves(&[0]);
        *sent += bytes.len() as u64;
        self.index.push(self.writer.data.len());
        self.writer.record(71, 0, body);
        self.writer.data.extend(bytes);
        self.writer
            .data
            .resize(self.writer.data.len() + size - bytes.len(), 0);
    }

    /// With the index, without which perf loses records.
    pub fn indexed(mut self) -> Writer {
        let start = self.writer.data_offset();
        let entries = self.index.iter().flat_map(|at| [(start + at) as u64, 48]);
        let index = self
            .writer
            .bytes()
            .words(&[self.index.len() as u64])
            .words(&entries.collect::<Vec<_>>());
        self.writer.features.insert(18, index.all);
        self.writer
    }
}

/// The operations of four threads, with the CPU of each. A tenth of them contend for 16 lines.
pub fn operations(count: u64) -> impl Iterator<Item = (i32, Operation)> {
    let mut dice = Dice(count);
    (0..count).map(move |step| {
        let thread = dice.below(4);
        let usual = Operation {
            tid: Some(10 + thread as i32),
            ip: CODE + dice.below(16) * 4,
            latency: 4 + dice.below(300) as u16,
            ..load(100 + step * 10)
        };
        let (addr, source) = match dice.below(10) {
            0 => (
                dice.below(16) * 64 + thread * 8,
                [0, 8, 9, 10, 12, 13][dice.below(6) as usize],
            ),
            _ => (
                (1 + thread) * 0x10_0000 + dice.below(1 << 17) * 8,
                [0, 0, 0, 8, 11, 14][dice.below(6) as usize],
            ),
        };
        let addr = Some(DATA + addr);
        let operation = match dice.below(10) {
            0 => Operation {
                kind: CONDITIONAL_BRANCH,
                events: 2 | (dice.below(2) as u32) << 7,
                addr: None,
                source: None,
                target: Some(CODE),
                ..usual
            },
            1..4 => Operation {
                kind: STORE,
                addr,
                source: None,
                ..usual
            },
            _ => Operation {
                addr,
                source: Some(source),
                ..usual
            },
        };
        (((thread + step / 5000) % 4) as i32, operation)
    })
}

/// [`operations`] in records of 64 bytes, and buffers of `size`.
pub fn contention(count: u64, size: usize) -> Writer {
    let (mut trace, mut pending) = (Trace::on([NEOVERSE_N1; 4]), [const { Vec::new() }; 4]);
    for (cpu, operation) in operations(count) {
        let (own, bytes) = (&mut pending[cpu as usize], operation.bytes());
        own.resize(own.len() + 64 - bytes.len(), 0);
        own.extend(bytes);
        while own.len() >= size {
            trace.add(cpu, own.drain(..size).as_slice());
        }
    }
    (0..)
        .zip(pending)
        .filter(|(_, own)| !own.is_empty())
        .for_each(|(cpu, own)| trace.add(cpu, &own));
    trace.indexed()
}
