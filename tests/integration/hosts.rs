//! What a kernel does for others: interrupts, work queues, and the exits of guests.

use crate::support::{
    traces::{Host, Kernel},
    *,
};

#[test]
fn an_exit_is_named_as_the_cpus_maker_numbers_it() {
    // Intel's upper bits are flags.
    for (is_intel, reason, expected) in [
        (true, 12 | 1 << 26, "HLT,12,500"),
        (false, 12, "read_cr12,12,500"),
        (false, 99, ",99,500"),
    ] {
        let mut host = Host::new(is_intel);
        host.exit(100, 0, reason);
        host.enter(600, 0);
        let place = Place::with(&host.writer);
        place.gives(
            "select reason, reason_code, total_time from kvm_exits",
            &[expected],
        );
        // Neither table alone names the field.
        place
            .run(&["-c", "select exit_reason_name from kvm.kvm_exit"])
            .fails(1, "exit_reason_name");
    }
}

#[test]
fn each_cpu_of_a_guest_has_its_own_exits() {
    let mut host = Host::new(true);
    host.exit(100, 0, 12);
    host.exit(150, 1, 12);
    host.enter(170, 1);
    host.enter(400, 0);
    host.exit(500, 0, 12);
    host.writer.lost(600, 2);
    host.enter(700, 0);
    host.exit(800, 1, 12);
    let place = Place::with(&host.writer);
    place.gives(
        "select vcpu, duration from vm_exits order by start_time",
        &["0,300", "1,20", "0,", "1,"],
    );
    place.gives(
        "select exits, total_time, unfinished from kvm_exits(vcpu => 1)",
        &["2,20,1"],
    );
}

#[test]
fn every_access_of_an_exit_counts() {
    let mut host = Host::new(true);
    host.exit(100, 0, 49);
    host.mmio(110, 0, 0, 0x10);
    host.mmio(140, 0, 1, 0x10);
    host.mmio(150, 0, 2, 0x20);
    host.port(170, 0, true, 0x30);
    host.enter(200, 0);
    Place::with(&host.writer).gives(
        "select space, address, is_write, total_time from kvm_accesses order by address",
        &["mmio,16,false,40", "mmio,32,true,20", "port,48,true,30"],
    );
}

#[test]
fn an_arm_guests_trap_is_named_by_its_class() {
    let mut writer = Writer::new(&[]);
    let print = r#""%s %s", __print_symbolic(REC->ret, {0, "IRQ"}, {2, "TRAP"}), __print_symbolic(REC->esr_ec, {1, "WFx"})"#;
    let exit = writer.tracepoint(
        "kvm:kvm_exit",
        &[("int ret", 4), ("unsigned int esr_ec", 4)],
        print,
    );
    for (time, cause) in [(1, [0, 1]), (2, [2, 1])] {
        writer.hit(exit, time, APP, writer.bytes().halves(&cause));
    }
    Place::with(&writer).gives(
        "select reason from vm_exits order by start_time",
        &["IRQ", "WFx"],
    );
}

#[test]
fn work_is_followed_from_its_request_to_its_end() {
    let mut kernel = Kernel::new();
    let steps = [
        (Kernel::SOFTIRQ, Kernel::REQUEST, 10, (0, 5), 1),
        (Kernel::SOFTIRQ, Kernel::REQUEST, 20, (0, 5), 1),
        (Kernel::WORKQUEUE, Kernel::REQUEST, 25, (0, 5), 0x100),
        (Kernel::SOFTIRQ, Kernel::START, 30, (0, 5), 1),
        (Kernel::IRQ, Kernel::START, 32, (0, 5), 7),
        (Kernel::IRQ, Kernel::END, 35, (0, 5), 7),
        // The item starts on another CPU than it was queued on, and ends on a third.
        (Kernel::WORKQUEUE, Kernel::START, 40, (1, 6), 0x100),
        (Kernel::SOFTIRQ, Kernel::END, 50, (0, 5), 1),
        (Kernel::WORKQUEUE, Kernel::END, 140, (2, 6), 0x100),
        (Kernel::IRQ, Kernel::START, 150, (0, 5), 7),
    ];
    steps
        .into_iter()
        .for_each(|(kind, step, time, place, number)| kernel.hit(kind, step, time, place, number));
    kernel.writer.lost(160, 2);
    kernel.hit(Kernel::IRQ, Kernel::END, 900, (0, 5), 7);
    let place = Place::with(&kernel.writer);
    place.put(
        "kallsyms",
        format!(
            "{KERNEL_START:x} T _text\n{:x} t flush_to_disk\n{:x} T _etext\n",
            Kernel::FUNCTION,
            KERNEL_START + 0x1000
        ),
    );
    assert_eq!(
        place.rows_of(
            &["--kallsyms", "kallsyms"],
            "select kind, name, number, count, total_time, max_delay from kwork"
        ),
        [
            "workqueue,flush_to_disk,,1,100,15",
            "softirq,TIMER,1,1,20,20",
            "irq,eth7,7,2,3,"
        ]
    );
}

#[test]
fn the_schedulers_counters_may_wrap() {
    let mut writer = Writer::new(&[event("dummy", 0)]);
    for (time, cpu, switches) in [(1, 0, -5), (1, 1, 100), (9, 0, 5), (9, 1, 130)] {
        let head = writer
            .bytes()
            .words(&[time])
            .halves(&[cpu])
            .int(17, 2)
            .int(0, 2);
        writer.record(
            85,
            0,
            head.halves(&[0, 0, switches, 0, 0, 0]).words(&[0; 3]),
        );
    }
    Place::with(&writer).gives(
        "select cpu, change, per_cpu from sched_counters where name = 'sched_count'",
        &[",40,20.0", "0,10,10.0", "1,30,30.0"],
    );
}
