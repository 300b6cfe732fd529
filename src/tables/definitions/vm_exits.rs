use perf_recording::analysis::{
    hits::integer_of,
    vm_exits::{VmSpan, exit_reason, list_accesses, list_exits},
};

use super::spans;
use crate::tables::schema::{column::Column, table::Table};

type C = Column<VmSpan>;

const RECORD: &str = "perf kvm stat record -p PID";

fn columns(own: impl IntoIterator<Item = C>) -> Vec<C> {
    let mut columns = Vec::from(spans::thread_columns(|it: &VmSpan| &it.row));
    columns.push(C::int(
        "vcpu",
        "The guest's number for its CPU; NULL on Arm, where `tid` tells them apart",
        |_, it| it.vcpu,
    ));
    columns.extend(own);
    columns.extend(spans::sample_columns(|it: &VmSpan| &it.row));
    columns
}

pub fn exits() -> Table {
    let columns = columns([
        C::time("start_time", "When the guest left", |_, it| it.row.time()),
        C::duration(
            "duration",
            "Nanoseconds until it ran again; NULL if that was not seen",
            |_, it| it.duration,
        ),
        C::text("reason", "Why, as the kernel names it", |r, it| {
            exit_reason(r.recording, &it.row)?.1
        }),
        C::int("reason_code", "The number behind that name", |r, it| {
            Some(exit_reason(r.recording, &it.row)?.0)
        }),
        C::unsigned("guest_ip", "Where the guest was", |r, it| {
            let mut names = ["guest_rip", "vcpu_pc", "sepc"].into_iter();
            names.find_map(|name| integer_of(r.recording, &it.row, name))
        }),
    ]);
    Table::listed(
        "vm_exits",
        "An exit of a KVM guest to its host",
        list_exits,
        columns,
    )
    .recorded_by(RECORD)
}

pub fn accesses() -> Table {
    let columns = columns([
        C::time("time", "When the host traced it", |_, it| it.row.time()),
        C::duration(
            "duration",
            "Nanoseconds until the next access or until the guest ran again; for a read of `mmio`, those from the exit to the answer",
            |_, it| it.duration,
        ),
        C::text(
            "space",
            "`mmio` for a device's memory, `port` or `msr`",
            |_, it| Some(it.access?.space),
        ),
        C::unsigned(
            "address",
            "The guest's physical address, or the number of the port or the register",
            |_, it| Some(it.access?.address),
        ),
        C::flag("is_write", "Whether the guest wrote", |_, it| {
            Some(it.access?.is_write)
        }),
    ]);
    Table::listed(
        "vm_accesses",
        "An access to a device or a register that a host made for its KVM guest",
        list_accesses,
        columns,
    )
    .recorded_by(RECORD)
}
