//! Seeded recordings of tracepoints that need a guest, a whole machine or many CPUs to happen. perf reads them too.

#![allow(dead_code, reason = "the tests and the benchmark each use a part")]

use super::writer::{Bytes, Dice, KERNEL_START, Task, Writer, mapping};

/// A host of KVM guests on x86.
pub struct Host {
    pub writer: Writer,
    /// 1 for Intel, 2 for AMD.
    isa: i32,
    /// Of `kvm_exit`, `kvm_entry`, `kvm_mmio` and `kvm_pio`.
    events: [usize; 4],
}

impl Host {
    pub fn new(is_intel: bool) -> Self {
        let mut writer = Writer::new(&[]);
        let cpu = if is_intel {
            "GenuineIntel,6,85,7"
        } else {
            "AuthenticAMD,25,1,1"
        };
        writer.features.insert(9, writer.bytes().string(cpu).all);
        let reasons = r#""reason %s", (REC->isa == 1)
            ? __print_symbolic(REC->exit_reason & 0xffff, { 12, "HLT" }, { 30, "IO_INSTRUCTION" }, { 49, "EPT_MISCONFIG" })
            : __print_symbolic(REC->exit_reason, { 0x000 + 12, "read_cr12" }, { 0x078, "hlt" }, { 0x07b, "io" }, { 0x400, "npf" })"#;
        let exit = [
            ("unsigned int exit_reason", 4),
            ("u32 isa", 4),
            ("unsigned long guest_rip", 8),
        ];
        let mmio = [("u32 type", 4), ("u32 len", 4), ("u64 gpa", 8)];
        let pio = [("unsigned int rw", 4), ("unsigned int port", 4)];
        let events = [
            writer.tracepoint("kvm:kvm_exit", &exit, &reasons.replace('\n', " ")),
            writer.tracepoint("kvm:kvm_entry", &[("unsigned int vcpu_id", 4)], "\"\""),
            writer.tracepoint("kvm:kvm_mmio", &mmio, "\"\""),
            writer.tracepoint("kvm:kvm_pio", &pio, "\"\""),
        ];
        writer.comm(0, (10, 10), "qemu");
        (0..4).for_each(|vcpu| writer.fork(0, (10, 10), Self::task(vcpu)));
        Self {
            writer,
            isa: if is_intel { 1 } else { 2 },
            events,
        }
    }

    fn task(vcpu: i32) -> Task {
        (10, 11 + vcpu)
    }

    fn hit(&mut self, event: usize, time: u64, vcpu: i32, halves: &[i32], words: &[u64]) {
        let payload = self.writer.bytes().halves(halves).words(words);
        self.writer
            .hit(self.events[event], time, Self::task(vcpu), payload);
    }

    pub fn exit(&mut self, time: u64, vcpu: i32, reason: i32) {
        self.hit(0, time, vcpu, &[reason, self.isa], &[0x1000]);
    }

    pub fn enter(&mut self, time: u64, vcpu: i32) {
        self.hit(1, time, vcpu, &[vcpu], &[]);
    }

    /// The kinds are 0 for a read that is not yet answered, 1 for a read, and 2 for a write.
    pub fn mmio(&mut self, time: u64, vcpu: i32, kind: i32, address: u64) {
        self.hit(2, time, vcpu, &[kind, 4], &[address]);
    }

    pub fn port(&mut self, time: u64, vcpu: i32, is_write: bool, port: i32) {
        self.hit(3, time, vcpu, &[is_write.into(), port], &[]);
    }
}

/// Calls `step` with a rising time until there are about so many records, and ends a round now and then.
fn fill<T>(
    state: &mut T,
    writer: fn(&mut T) -> &mut Writer,
    records: usize,
    mut step: impl FnMut(&mut T, &mut Dice, u64),
) {
    let mut dice = Dice(1);
    for index in 1.. {
        if writer(state).offsets.len() >= records {
            break;
        }
        step(state, &mut dice, index * 100_000);
        if index % 4096 == 0 {
            writer(state).finish_round();
        }
    }
}

/// Four CPUs of a guest that halt, and use ports and a device's memory.
pub fn guest(is_intel: bool, records: usize) -> Writer {
    let mut host = Host::new(is_intel);
    (0..4).for_each(|vcpu| host.enter(1, vcpu));
    let reasons = if is_intel {
        [12, 30, 49]
    } else {
        [0x78, 0x7b, 0x400]
    };
    fill(
        &mut host,
        |host| &mut host.writer,
        records,
        |host, dice, time| {
            let (vcpu, cause, choice) =
                (dice.below(4) as i32, dice.below(3) as usize, dice.below(4));
            host.exit(time, vcpu, reasons[cause]);
            let then = time + 1 + dice.below(9_000);
            match cause {
                1 => host.port(then, vcpu, choice < 2, 0x3f8 + choice as i32 % 2),
                2 => host.mmio(
                    then,
                    vcpu,
                    1 + i32::from(choice < 2),
                    0xfee0_0000 + choice % 2 * 16,
                ),
                _ => {}
            }
            host.enter(then + 1 + dice.below(80_000), vcpu);
        },
    );
    host.writer
}

/// Interrupts, softirqs and work queues.
pub struct Kernel {
    pub writer: Writer,
    /// For each kind, those of a request, a start and an end.
    events: [[usize; 3]; 3],
}

impl Kernel {
    pub const IRQ: usize = 0;
    pub const SOFTIRQ: usize = 1;
    pub const WORKQUEUE: usize = 2;
    pub const REQUEST: usize = 0;
    pub const START: usize = 1;
    pub const END: usize = 2;
    /// The function of every work item.
    pub const FUNCTION: u64 = KERNEL_START + 0x100;

    pub fn new() -> Self {
        let mut writer = Writer::new(&[]);
        let irq = [("int irq", 4), ("__data_loc char[] name", 4)];
        let entry = writer.tracepoint("irq:irq_handler_entry", &irq, "\"\"");
        let exit = writer.tracepoint("irq:irq_handler_exit", &irq[..1], "\"\"");
        let print = r#""vec=%u [action=%s]", REC->vec, __print_symbolic(REC->vec, { 0, "HI" }, { 1, "TIMER" }, { 2, "NET_TX" })"#;
        let softirq = ["raise", "entry", "exit"].map(|step| {
            writer.tracepoint(
                &format!("irq:softirq_{step}"),
                &[("unsigned int vec", 4)],
                print,
            )
        });
        let work = [("void * work", 8), ("void * function", 8)];
        let workqueue = ["activate_work", "execute_start", "execute_end"]
            .map(|step| writer.tracepoint(&format!("workqueue:workqueue_{step}"), &work, "\"\""));
        writer.mmap(
            0,
            -1,
            mapping(KERNEL_START, 0x1000, "[kernel.kallsyms]_text"),
        );
        Self {
            writer,
            events: [[entry, entry, exit], softirq, workqueue],
        }
    }

    pub fn hit(
        &mut self,
        kind: usize,
        step: usize,
        time: u64,
        (cpu, tid): (u32, i32),
        number: u64,
    ) {
        let bytes = self.writer.bytes();
        let payload = match kind {
            Self::IRQ => bytes
                .halves(&[number as i32, 8 << 16 | 16])
                .name(&format!("eth{number}")),
            Self::SOFTIRQ => bytes.halves(&[number as i32]),
            _ => bytes.words(&[number, Self::FUNCTION]),
        };
        self.writer.cpu = cpu;
        self.writer
            .hit(self.events[kind][step], time, (tid, tid), payload);
    }
}

pub fn kernel_work(records: usize) -> Writer {
    let mut kernel = Kernel::new();
    fill(
        &mut kernel,
        |kernel| &mut kernel.writer,
        records,
        |kernel, dice, mut time| {
            let (kind, cpu) = (dice.below(3) as usize, dice.below(4) as u32);
            let number = if kind == Kernel::WORKQUEUE {
                0x1000
            } else {
                1 + dice.below(2)
            };
            for step in usize::from(kind == Kernel::IRQ)..3 {
                time += 1 + dice.below(30_000);
                kernel.hit(kind, step, time, (cpu, 20 + cpu as i32), number);
            }
        },
    );
    kernel.writer
}

/// Sixteen threads that wait for a hundred of the kernel's spinlocks.
pub fn kernel_locks(records: usize) -> Writer {
    let mut writer = Writer::new(&[]);
    let events = [("begin", "unsigned int flags"), ("end", "int ret")].map(|(step, field)| {
        writer.tracepoint(
            &format!("lock:contention_{step}"),
            &[("void * lock_addr", 8), (field, 4)],
            "\"\"",
        )
    });
    writer.mmap(
        0,
        -1,
        mapping(KERNEL_START, 0x1000, "[kernel.kallsyms]_text"),
    );
    fill(
        &mut writer,
        |writer| writer,
        records,
        |writer, dice, time| {
            let (task, lock) = (
                (10, 10 + dice.below(16) as i32),
                0xffff_8880_0000_0000 + dice.below(100) * 64,
            );
            writer.hit(
                events[0],
                time,
                task,
                writer.bytes().words(&[lock]).halves(&[1]),
            );
            writer.hit(
                events[1],
                time + 1 + dice.below(9_000),
                task,
                writer.bytes().words(&[lock]).halves(&[0]),
            );
        },
    );
    writer
}

/// What `perf sched stats record` writes for two CPUs with a domain each.
pub fn sched_stats() -> Writer {
    const VERSION: i32 = 17;
    let (mut writer, mut dice) = (Writer::new(&[]), Dice(1));
    let domains = (0..2).fold(writer.bytes().halves(&[VERSION, 1]), |bytes, cpu| {
        bytes
            .halves(&[cpu, 1, 0])
            .string("MC")
            .string("3")
            .string("0-1")
    });
    writer
        .features
        .extend([(7, writer.bytes().halves(&[2, 2]).all), (32, domains.all)]);
    writer.features.remove(&14);
    for (time, cpu) in [(1000, 0), (1000, 1), (5000, 0), (5000, 1)] {
        let head = writer
            .bytes()
            .words(&[time])
            .halves(&[cpu])
            .int(VERSION as u64, 2)
            .int(0, 2);
        let mut counters = |bytes: Bytes, count, width| {
            (0..count).fold(bytes, |bytes, _| {
                bytes.int(time + 2 * dice.below(500), width)
            })
        };
        let narrow = counters(head.clone(), 6, 4);
        writer.record(85, 0, counters(narrow, 3, 8));
        writer.record(86, 0, counters(head, 46, 4));
    }
    writer
}
