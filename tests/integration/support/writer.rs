//! Writes recordings, so that a test knows what is in them.

#![allow(dead_code, reason = "the tests and the benchmark each use a part")]

use std::collections::BTreeMap;

/// Bits of `sample_type`. Every event also has the identifier, ip, tid, time, cpu and period.
pub mod field {
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCHES: u64 = 1 << 11;
    /// The registers of `Event::register_mask`.
    pub const REGISTERS: u64 = 1 << 12;
    pub const DUMP: u64 = 1 << 13;
    pub const MEMORY: u64 = ADDR | 1 << 14 | 1 << 15 | 1 << 19;
    pub const CGROUP: u64 = 1 << 21;
    pub const WEIGHT_PARTS: u64 = 1 << 24;
}

/// Values of `data_src`.
pub mod source {
    const LOAD_HIT: u64 = 2 | 2 << 5;
    const HITM: u64 = 16 << 19;
    pub const L1: u64 = LOAD_HIT | 8 << 5;
    pub const L3: u64 = LOAD_HIT | 0x40 << 5;
    pub const RAM: u64 = LOAD_HIT | 0x80 << 5;
    pub const LOCAL_HITM: u64 = L3 | HITM;
    pub const REMOTE_HITM: u64 = LOAD_HIT | 0x400 << 5 | HITM;
    pub const LOCAL_PEER: u64 = L3 | 2 << 38;
    pub const STORE: u64 = 4 | (2 | 8) << 5;
}

pub const KERNEL: u64 = -128i64 as u64;
pub const USER: u64 = -512i64 as u64;
pub const DEFERRED: u64 = -640i64 as u64;
pub const KERNEL_START: u64 = 0xffff_ffff_8100_0000;

pub type Task = (i32, i32);
pub type Capabilities<'a> = &'a [(&'a str, &'a str)];

#[derive(Clone, Default)]
pub struct Event {
    pub name: String,
    pub kind: u32,
    pub config: u64,
    pub fields: u64,
    pub inherits: bool,
    pub is_monotonic: bool,
    pub branch_type: u64,
    pub more_config: [u64; 2],
    /// Further bits of the attr's flags.
    pub flags: u64,
    pub register_mask: u64,
}

pub fn event(name: &str, fields: u64) -> Event {
    Event {
        name: name.into(),
        kind: 1,
        fields,
        ..Event::default()
    }
}

#[derive(Clone, Default)]
pub struct Sample<'a> {
    pub event: usize,
    pub time: u64,
    pub task: Task,
    pub cpu: u32,
    pub ip: u64,
    pub period: u64,
    pub addr: u64,
    /// The value of each event's counter.
    pub readings: &'a [u64],
    pub chain: &'a [u64],
    pub raw: &'a [u8],
    /// From, to and flags.
    pub branches: &'a [[u64; 3]],
    pub branch_counters: &'a [u64],
    /// The ABI, and then the values.
    pub registers: &'a [u64],
    pub dump: &'a [u8],
    /// How many bytes of the dump are valid.
    pub dumped: u64,
    pub weight: u64,
    pub source: u64,
    pub cgroup: u64,
}

pub fn sample<'a>(time: u64, task: Task, ip: u64) -> Sample<'a> {
    Sample {
        time,
        task,
        ip,
        period: 1,
        ..Sample::default()
    }
}

#[derive(Clone, Default)]
pub struct Mapping<'a> {
    pub start: u64,
    pub length: u64,
    pub offset: u64,
    pub path: &'a str,
    pub build_id: &'a [u8],
    pub inode: Inode,
    pub is_data: bool,
    pub is_shared: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Inode {
    pub major: i32,
    pub minor: i32,
    pub number: u64,
    pub generation: u64,
}

pub fn inode(number: u64) -> Inode {
    Inode {
        minor: 1,
        number,
        ..Inode::default()
    }
}

pub fn mapping(start: u64, length: u64, path: &str) -> Mapping<'_> {
    Mapping {
        start,
        length,
        path,
        ..Mapping::default()
    }
}

#[derive(Clone, Default)]
pub struct Bytes {
    pub all: Vec<u8>,
    is_big_endian: bool,
}

impl Bytes {
    pub fn int(mut self, value: u64, width: usize) -> Self {
        let (big, little) = (value.to_be_bytes(), value.to_le_bytes());
        self.all.extend(if self.is_big_endian {
            &big[8 - width..]
        } else {
            &little[..width]
        });
        self
    }

    pub fn words(self, values: &[u64]) -> Self {
        values
            .iter()
            .fold(self, |bytes, &value| bytes.int(value, 8))
    }

    pub fn halves(self, values: &[i32]) -> Self {
        values
            .iter()
            .fold(self, |bytes, &value| bytes.int(value as u64, 4))
    }

    pub fn raw(mut self, bytes: &[u8]) -> Self {
        self.all.extend(bytes);
        self
    }

    /// NUL-terminated and padded to 8 bytes.
    pub fn name(self, text: &str) -> Self {
        self.raw(text.as_bytes()).raw(&[0; 8][..8 - text.len() % 8])
    }

    pub fn string(self, text: &str) -> Self {
        self.int((text.len() / 8 + 1) as u64 * 8, 4).name(text)
    }

    fn sized(self, text: &str) -> Self {
        self.int(text.len() as u64, 8).raw(text.as_bytes())
    }
}

#[derive(Clone, Default)]
pub struct Writer {
    events: Vec<Event>,
    is_big_endian: bool,
    pub features: BTreeMap<u64, Vec<u8>>,
    pub data: Vec<u8>,
    /// Where each record starts in `data`.
    pub offsets: Vec<usize>,
    formats: Vec<(String, String)>,
    /// The CPU of records other than samples.
    pub cpu: u32,
}

const ATTR_SIZE: u64 = 128;
/// perf reads no tracing data without it.
const HEADER_PAGE: &str = "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n";

impl Writer {
    pub fn new(events: &[Event]) -> Self {
        Self::in_byte_order(events, false)
    }

    /// A machine with two nodes of two CPUs.
    pub fn in_byte_order(events: &[Event], is_big_endian: bool) -> Self {
        let mut writer = Self {
            events: events.into(),
            is_big_endian,
            ..Self::default()
        };
        let empty = writer.bytes();
        let node = |bytes: Bytes, node, cpus| {
            bytes
                .halves(&[node])
                .words(&[1 << 20, 1 << 19])
                .string(cpus)
        };
        writer.features.extend([
            (3, empty.clone().string("testhost").all),
            (4, empty.clone().string("6.0.0-test").all),
            (7, empty.clone().halves(&[4, 4]).all),
            (14, node(node(empty.halves(&[2]), 0, "0-1"), 1, "2-3").all),
        ]);
        writer.set_arch("x86_64");
        writer
    }

    pub fn set_arch(&mut self, arch: &str) {
        self.features.insert(6, self.bytes().string(arch).all);
    }

    pub fn set_command_line(&mut self, line: &str) {
        let words = line.split(' ');
        let count = self.bytes().halves(&[words.clone().count() as i32]);
        self.features
            .insert(11, words.fold(count, Bytes::string).all);
    }

    /// Says that the recording was made on this machine.
    pub fn set_local(&mut self) {
        for (bit, name) in [(3, "hostname"), (4, "osrelease")] {
            let value = std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).unwrap();
            self.features
                .insert(bit, self.bytes().string(value.trim()).all);
        }
    }

    /// Describes PMUs by type number, name and capabilities.
    pub fn set_pmus(&mut self, pmus: &[(i32, &str, Capabilities)]) {
        let (mut names, mut all) = (
            self.bytes().halves(&[pmus.len() as i32]),
            self.bytes().halves(&[pmus.len() as i32]),
        );
        for (number, name, capabilities) in pmus {
            names = names.halves(&[*number]).string(name);
            let count = all.halves(&[capabilities.len() as i32]);
            all = capabilities
                .iter()
                .fold(count, |all, (name, value)| all.string(name).string(value))
                .string(name);
        }
        self.features.extend([(16, names.all), (31, all.all)]);
    }

    /// Lists a build id in the header, as perf does for the files that samples hit.
    pub fn add_build_id(&mut self, path: &str, id: &[u8]) {
        let entry = self.framed(
            0,
            2,
            &self
                .bytes()
                .halves(&[-1])
                .raw(id)
                .raw(&[0; 24][id.len()..])
                .name(path)
                .all,
        );
        self.features.entry(2).or_default().extend(entry);
    }

    pub fn bytes(&self) -> Bytes {
        Bytes {
            all: Vec::new(),
            is_big_endian: self.is_big_endian,
        }
    }

    /// Adds a tracepoint and returns its event. Each field is a declaration and a size, and they follow one another.
    pub fn tracepoint(&mut self, full_name: &str, fields: &[(&str, usize)], print: &str) -> usize {
        let (system, name) = full_name.split_once(':').unwrap();
        let config = 100 + self.formats.len() as u64;
        let common = [
            ("unsigned short common_type", 2),
            ("unsigned char common_flags", 1),
            ("unsigned char common_preempt_count", 1),
            ("int common_pid", 4),
        ];
        let (mut text, mut offset) = (format!("name: {name}\nID: {config}\nformat:\n"), 0);
        for (declaration, size) in common.iter().chain(fields) {
            let is_signed = u8::from(!declaration.starts_with('u') && !declaration.contains('*'));
            text += &format!(
                "\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{is_signed};\n"
            );
            offset += size;
            // An empty line ends the common fields.
            if offset == 8 {
                text.push('\n');
            }
        }
        self.formats
            .push((system.into(), format!("{text}\nprint fmt: {print}\n")));
        self.events.push(Event {
            kind: 2,
            config,
            ..event(full_name, field::RAW)
        });
        self.events.len() - 1
    }

    /// A hit of a tracepoint, with the payload after its common fields.
    pub fn hit(&mut self, event: usize, time: u64, task: Task, payload: Bytes) {
        let raw = self
            .bytes()
            .int(self.events[event].config, 2)
            .int(0, 2)
            .halves(&[task.1])
            .raw(&payload.all)
            .all;
        self.sample(Sample {
            event,
            cpu: self.cpu,
            raw: &raw,
            ..sample(time, task, KERNEL_START)
        });
    }

    fn framed(&self, kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
        self.bytes()
            .int(kind.into(), 4)
            .int(misc.into(), 2)
            .int(body.len() as u64 + 8, 2)
            .raw(body)
            .all
    }

    pub fn record(&mut self, kind: u32, misc: u16, body: Bytes) {
        self.offsets.push(self.data.len());
        self.data.extend(self.framed(kind, misc, &body.all));
    }

    /// A record with a trailer, which is zeros at time 0.
    pub fn timed(&mut self, kind: u32, misc: u16, time: u64, (pid, tid): Task, body: Bytes) {
        let body = if time == 0 {
            body.words(&[0; 4])
        } else {
            body.halves(&[pid, tid])
                .words(&[time])
                .halves(&[self.cpu as i32, 0])
                .words(&[1])
        };
        self.record(kind, misc, body);
    }

    pub fn comm(&mut self, time: u64, task: Task, name: &str) {
        self.timed(
            3,
            0,
            time,
            task,
            self.bytes().halves(&[task.0, task.1]).name(name),
        );
    }

    pub fn exec(&mut self, time: u64, task: Task, name: &str) {
        self.timed(
            3,
            1 << 13,
            time,
            task,
            self.bytes().halves(&[task.0, task.1]).name(name),
        );
    }

    pub fn fork(&mut self, time: u64, parent: Task, child: Task) {
        let body = self
            .bytes()
            .halves(&[child.0, parent.0, child.1, parent.1])
            .words(&[time]);
        self.timed(7, if time == 0 { 1 << 13 } else { 0 }, time, parent, body);
    }

    pub fn exit(&mut self, time: u64, task: Task, ppid: i32) {
        self.timed(
            4,
            0,
            time,
            task,
            self.bytes()
                .halves(&[task.0, ppid, task.1, ppid])
                .words(&[time]),
        );
    }

    /// A pid of -1 maps into the kernel.
    pub fn mmap(&mut self, time: u64, pid: i32, map: Mapping) {
        let body = self
            .bytes()
            .halves(&[pid, pid])
            .words(&[map.start, map.length, map.offset]);
        let body = match map.build_id {
            [] => body
                .halves(&[map.inode.major, map.inode.minor])
                .words(&[map.inode.number, map.inode.generation]),
            id => body
                .raw(&[id.len() as u8, 0, 0, 0])
                .raw(id)
                .raw(&[0; 20][id.len()..]),
        };
        let body = body
            .halves(&[
                if map.is_data { 3 } else { 5 },
                if map.is_shared { 1 } else { 2 },
            ])
            .name(map.path);
        let misc = if pid == -1 { 1 } else { 2 }
            | u16::from(map.is_data) << 13
            | u16::from(!map.build_id.is_empty()) << 14;
        self.timed(10, misc, time, (pid, pid), body);
    }

    pub fn lost(&mut self, time: u64, count: u64) {
        self.timed(2, 0, time, (1, 1), self.bytes().words(&[1, count]));
    }

    pub fn deferred(&mut self, time: u64, task: Task, cookie: u64, chain: &[u64]) {
        self.timed(
            22,
            2,
            time,
            task,
            self.bytes()
                .words(&[cookie, chain.len() as u64])
                .words(chain),
        );
    }

    pub fn finish_round(&mut self) {
        self.record(68, 0, self.bytes());
    }

    pub fn sample(&mut self, sample: Sample) {
        let fields = self.events[sample.event].fields;
        let when = |bytes: Bytes, field: u64, add: &dyn Fn(Bytes) -> Bytes| {
            if fields & field == field {
                add(bytes)
            } else {
                bytes
            }
        };
        let counted =
            |bytes: Bytes, words: &[u64], count: usize| bytes.words(&[count as u64]).words(words);
        let mut body = self
            .bytes()
            .words(&[sample.event as u64 + 1, sample.ip])
            .halves(&[sample.task.0, sample.task.1])
            .words(&[sample.time]);
        body = when(body, field::ADDR, &|bytes| bytes.words(&[sample.addr]))
            .halves(&[sample.cpu as i32, 0])
            .words(&[sample.period]);
        body = when(body, field::READ, &|bytes| {
            let pairs: Vec<u64> = sample
                .readings
                .iter()
                .zip(1..)
                .flat_map(|(&value, id)| [value, id])
                .collect();
            counted(bytes, &pairs, sample.readings.len())
        });
        body = when(body, field::CALLCHAIN, &|bytes| {
            counted(bytes, sample.chain, sample.chain.len())
        });
        body = when(body, field::RAW, &|bytes| {
            let size = (sample.raw.len() + 4).next_multiple_of(8) - 4;
            bytes
                .int(size as u64, 4)
                .raw(sample.raw)
                .raw(&[0; 8][..size - sample.raw.len()])
        });
        body = when(body, field::BRANCHES, &|bytes| {
            counted(bytes, sample.branches.as_flattened(), sample.branches.len())
                .words(sample.branch_counters)
        });
        body = when(body, field::REGISTERS, &|bytes| {
            bytes.words(sample.registers)
        });
        body = when(body, field::DUMP, &|bytes| {
            bytes
                .words(&[sample.dump.len() as u64])
                .raw(sample.dump)
                .words(&[sample.dumped])
        });
        body = when(body, field::WEIGHT_PARTS, &|bytes| {
            bytes.words(&[sample.weight])
        });
        body = when(body, field::MEMORY, &|bytes| {
            bytes.words(&[sample.weight, sample.source, sample.addr & 0xffff_ffff])
        });
        body = when(body, field::CGROUP, &|bytes| bytes.words(&[sample.cgroup]));
        self.record(9, if sample.ip >= KERNEL_START { 1 } else { 2 }, body);
    }

    fn attr(&self, event: &Event) -> Bytes {
        const ALWAYS: u64 = 1 << 16 | 1 | 1 << 1 | 1 << 2 | 1 << 7 | 1 << 8;
        const GROUP_WITH_IDS: u64 = 4 | 8;
        let flags = 1u64 << 18
            | u64::from(event.inherits) << 1
            | u64::from(event.is_monotonic) << 25
            | event.flags;
        let flags = if self.is_big_endian {
            flags.reverse_bits()
        } else {
            flags
        };
        let start = self.bytes().int(event.kind.into(), 4).int(ATTR_SIZE, 4);
        start
            .words(&[
                event.config,
                1,
                ALWAYS | event.fields,
                GROUP_WITH_IDS,
                flags,
                0,
                event.more_config[0],
                event.more_config[1],
                event.branch_type,
                event.register_mask,
            ])
            .halves(&[0, event.is_monotonic.into()])
            .words(&[0; 4])
    }

    fn all_features(&self) -> BTreeMap<u64, Vec<u8>> {
        let names = self
            .bytes()
            .halves(&[self.events.len() as i32, ATTR_SIZE as i32]);
        let names = self
            .events
            .iter()
            .zip(1..)
            .fold(names, |bytes, (event, id)| {
                bytes
                    .raw(&self.attr(event).all)
                    .halves(&[1])
                    .string(&event.name)
                    .words(&[id])
            });
        let mut features = self.features.clone();
        features.insert(12, names.all);
        if !self.formats.is_empty() {
            let start = self
                .bytes()
                .raw(b"\x17\x08Dtracing0.6\0")
                .raw(&[self.is_big_endian.into(), 8])
                .halves(&[4096]);
            let start = start
                .raw(b"header_page\0")
                .sized(HEADER_PAGE)
                .raw(b"header_event\0")
                .sized("")
                .halves(&[0, self.formats.len() as i32]);
            let formats = self.formats.iter().fold(start, |bytes, (system, text)| {
                bytes
                    .raw(system.as_bytes())
                    .raw(&[0])
                    .halves(&[1])
                    .sized(text)
            });
            features.insert(1, formats.halves(&[0, 0]).words(&[0]).all);
        }
        features
    }

    /// Where the records start in [`Self::file`].
    pub fn data_offset(&self) -> usize {
        104 + self.events.len() * (ATTR_SIZE as usize + 24)
    }

    pub fn file(&self) -> Vec<u8> {
        let (features, count) = (self.all_features(), self.events.len() as u64);
        let bitmap = features.keys().fold(0, |bitmap, bit| bitmap | 1 << bit);
        let (attrs, start, size) = (
            104 + 8 * count,
            self.data_offset() as u64,
            self.data.len() as u64,
        );
        let mut file = self.magic().words(&[
            104,
            ATTR_SIZE + 16,
            attrs,
            start - attrs,
            start,
            size,
            0,
            0,
            bitmap,
            0,
            0,
            0,
        ]);
        file = file.words(&(1..=count).collect::<Vec<_>>());
        file = self
            .events
            .iter()
            .zip(0..)
            .fold(file, |file, (event, index)| {
                file.raw(&self.attr(event).all).words(&[104 + 8 * index, 8])
            });
        file = file.raw(&self.data);
        let mut next = start + size + 16 * features.len() as u64;
        for body in features.values() {
            file = file.words(&[next, body.len() as u64]);
            next += body.len() as u64;
        }
        features
            .values()
            .fold(file, |file, body| file.raw(body))
            .all
    }

    fn magic(&self) -> Bytes {
        self.bytes().words(&[u64::from_le_bytes(*b"PERFILE2")])
    }

    pub fn pipe(&self) -> Vec<u8> {
        let mut stream = self.magic().words(&[16]);
        for (event, id) in self.events.iter().zip(1..) {
            stream = stream.raw(&self.framed(64, 0, &self.attr(event).words(&[id]).all));
        }
        for (bit, mut body) in self.all_features() {
            body.resize(body.len().next_multiple_of(8), 0);
            stream = match bit {
                1 => stream
                    .raw(&self.framed(66, 0, &self.bytes().halves(&[body.len() as i32, 0]).all))
                    .raw(&body),
                _ => stream.raw(&self.framed(80, 0, &self.bytes().words(&[bit]).raw(&body).all)),
            };
        }
        stream.raw(&self.data).all
    }

    /// The same records as one unclosed zstd stream, in payloads of `step` bytes that split records.
    pub fn compressed(&self, kind: u32, step: usize) -> Self {
        use std::io::Write;
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        encoder
            .write_all(&self.data)
            .and_then(|()| encoder.flush())
            .unwrap();
        let mut packed = Self {
            data: Vec::new(),
            offsets: Vec::new(),
            ..self.clone()
        };
        for part in encoder.get_ref().chunks(step) {
            let padded = || {
                self.bytes()
                    .words(&[part.len() as u64])
                    .raw(part)
                    .raw(&[0; 8][..part.len().next_multiple_of(8) - part.len()])
            };
            packed.record(
                kind,
                0,
                if kind == 81 {
                    self.bytes().raw(part)
                } else {
                    padded()
                },
            );
        }
        packed
    }
}

/// A seeded source of numbers.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, limit: u64) -> u64 {
        self.0 = self
            .0
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (self.0 >> 33) % limit
    }
}

pub const HEAP: u64 = 0x1000_0000;

/// Four threads on two nodes. Line 0 of the heap is falsely shared, line 1 truly, line 2 both ways,
/// and a thousand more are each contended now and then. The rest of the accesses are spread over 64 MiB.
pub fn contention(samples: u64) -> Writer {
    let (mut writer, mut dice) = (Writer::new(&[event("mem", field::MEMORY)]), Dice(1));
    writer.comm(0, (10, 10), "app");
    writer.mmap(0, 10, mapping(0x40_0000, 0x1_0000, "/opt/app"));
    writer.mmap(
        0,
        10,
        Mapping {
            is_data: true,
            ..mapping(HEAP, 64 << 20, "//anon")
        },
    );
    (11..14).for_each(|tid| writer.fork(0, (10, 10), (10, tid)));
    for index in 0..samples {
        let thread = dice.below(4);
        let (line, offset, is_contended) = match dice.below(10) {
            0 => (0, thread * 8, true),
            1 => (1, 16, true),
            2 => (2, dice.below(2) * (8 + thread * 8), true),
            3 | 4 => (16 + dice.below(1000), dice.below(8) * 8, true),
            _ => (
                2048 + dice.below((1 << 20) - 2048),
                dice.below(8) * 8,
                false,
            ),
        };
        let choices = if is_contended {
            [source::LOCAL_HITM, source::REMOTE_HITM]
        } else {
            [source::L3, source::RAM]
        };
        let source = [
            choices[0],
            choices[1],
            source::L1,
            source::L1,
            source::STORE,
            source::STORE,
        ][dice.below(6) as usize];
        let (addr, weight, cpu) = (
            HEAP + line * 64 + offset,
            10 + dice.below(300),
            thread as u32,
        );
        writer.sample(Sample {
            addr,
            source,
            weight,
            cpu,
            ..sample(
                1000 + index * 50,
                (10, 10 + thread as i32),
                0x40_0000 + dice.below(16) * 4,
            )
        });
        if index % 10_000 == 9_999 {
            writer.finish_round();
        }
    }
    writer
}
