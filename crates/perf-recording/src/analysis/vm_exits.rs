//! The times when a KVM guest left its CPU to the host, and the accesses to devices and registers that the host made for it.

use foldhash::HashMap;

use super::{
    gaps::Hidden,
    hits::{replay_hits, roles},
};
use crate::{
    error::Result,
    format::tracing::{TraceField, TraceFormat},
    progress::Progress,
    recording::{Recording, row::Row},
};

/// Values of `kvm_mmio`'s `type`.
const KVM_TRACE_MMIO_READ: u64 = 1;
const KVM_TRACE_MMIO_WRITE: u64 = 2;
/// The value of `kvm_exit`'s `isa` on Intel's CPUs, whose reasons have flags above their lower 16 bits.
const KVM_ISA_VMX: u64 = 1;

#[derive(Clone, Copy)]
pub struct Access {
    /// `mmio`, `port` or `msr`.
    pub space: &'static str,
    pub address: u64,
    pub is_write: bool,
}

/// An exit, or an access during one.
#[derive(Clone, Copy)]
pub struct VmSpan {
    pub row: Row,
    pub access: Option<Access>,
    pub vcpu: Option<u64>,
    pub duration: Option<u64>,
}

#[derive(Clone, Copy)]
enum Role<'a> {
    Exit(Option<&'a TraceField>),
    Entry(Option<&'a TraceField>),
    /// With the address and the direction.
    Access(&'static str, &'a TraceField, &'a TraceField),
}

fn role(format: &TraceFormat) -> Option<Role<'_>> {
    let access = |space, address, direction| {
        Some(Role::Access(
            space,
            format.field(address)?,
            format.field(direction)?,
        ))
    };
    match (&*format.system, &*format.name) {
        ("kvm", "kvm_exit") => Some(Role::Exit(format.field("vcpu_id"))),
        ("kvm", "kvm_entry") => Some(Role::Entry(format.field("vcpu_id"))),
        ("kvm", "kvm_mmio") => access("mmio", "gpa", "type"),
        ("kvm", "kvm_pio") => access("port", "port", "rw"),
        ("kvm", "kvm_msr") => access("msr", "ecx", "write"),
        _ => None,
    }
}

/// What is under way in the thread of one virtual CPU.
#[derive(Default)]
struct Thread {
    vcpu: Option<u64>,
    exit: Option<VmSpan>,
    access: Option<VmSpan>,
    /// The time of the exit, or of the last read of a device's memory since.
    read_start: Option<u64>,
    /// The time of its latest hit.
    seen: u64,
}

type Emit<'a> = &'a mut dyn FnMut(VmSpan) -> Result<()>;

impl Thread {
    fn end(&self, span: Option<VmSpan>, time: Option<u64>, emit: Emit) -> Result<()> {
        span.map_or(Ok(()), |span| {
            let duration = time.and_then(|time| time.checked_sub(span.row.time()?));
            emit(VmSpan {
                vcpu: self.vcpu,
                duration,
                ..span
            })
        })
    }

    /// Ends all that is under way, at a time that may be unknown.
    fn end_all(&mut self, time: Option<u64>, emit: Emit) -> Result<()> {
        self.read_start = None;
        [self.access.take(), self.exit.take()]
            .into_iter()
            .try_for_each(|span| self.end(span, time, emit))
    }

    fn hit(&mut self, row: &Row, role: Role, payload: &[u8], emit: Emit) -> Result<()> {
        let span = VmSpan {
            row: *row,
            access: None,
            vcpu: self.vcpu,
            duration: None,
        };
        let vcpu = |field: Option<&TraceField>| field?.integer(payload);
        match role {
            Role::Exit(number) => {
                self.end_all(None, emit)?;
                (self.vcpu, self.exit, self.read_start) =
                    (vcpu(number).or(self.vcpu), Some(span), row.time());
                Ok(())
            }
            Role::Entry(number) => {
                self.vcpu = vcpu(number).or(self.vcpu);
                self.end_all(row.time(), emit)
            }
            Role::Access(space, address, direction) => {
                let Some((address, direction)) =
                    address.integer(payload).zip(direction.integer(payload))
                else {
                    return Ok(());
                };
                let (is_write, is_timed_before) = match (space, direction) {
                    ("mmio", KVM_TRACE_MMIO_READ) => (false, true),
                    ("mmio", KVM_TRACE_MMIO_WRITE) => (true, false),
                    // A read that goes on to the device's emulator is traced again with its answer.
                    ("mmio", _) => return Ok(()),
                    _ => (direction != 0, false),
                };
                let span = VmSpan {
                    access: Some(Access {
                        space,
                        address,
                        is_write,
                    }),
                    ..span
                };
                if is_timed_before {
                    let start = std::mem::replace(&mut self.read_start, row.time());
                    let duration = row.time().and_then(|time| time.checked_sub(start?));
                    return emit(VmSpan { duration, ..span });
                }
                let earlier = self.access.replace(span);
                self.end(earlier, row.time(), emit)
            }
        }
    }
}

pub fn list_exits(recording: &Recording, progress: &Progress, emit: Emit) -> Result<()> {
    let without_accesses = |format| role(format).filter(|role| !matches!(role, Role::Access(..)));
    list(
        recording,
        progress,
        &roles(recording, without_accesses),
        emit,
    )
}

pub fn list_accesses(recording: &Recording, progress: &Progress, emit: Emit) -> Result<()> {
    let mut emit = |span: VmSpan| span.access.map_or(Ok(()), |_| emit(span));
    list(recording, progress, &roles(recording, role), &mut emit)
}

fn list(
    recording: &Recording,
    progress: &Progress,
    roles: &[Option<Role>],
    emit: Emit,
) -> Result<()> {
    let (mut threads, hidden) = (
        HashMap::<(i32, i32), Thread>::default(),
        Hidden::of(recording),
    );
    replay_hits(recording, progress, roles, |row, role, _| {
        let Some((task, payload)) = recording.task(row).zip(recording.payload(row)) else {
            return Ok(());
        };
        let thread = threads.entry(task).or_default();
        if hidden
            .first_between(std::mem::replace(&mut thread.seen, row.stamp), row.stamp)
            .is_some()
        {
            thread.end_all(None, emit)?;
        }
        thread.hit(row, role, payload, emit)
    })?;
    let mut threads = Vec::from_iter(threads);
    threads.sort_by_key(|(task, _)| *task);
    threads
        .iter_mut()
        .try_for_each(|(_, thread)| thread.end_all(None, emit))
}

/// Why a guest left: the number, and the name that the recording's own format gives it.
pub fn exit_reason<'a>(recording: &'a Recording, exit: &Row) -> Option<(u64, Option<&'a str>)> {
    let (format, payload) = (
        recording.event(exit)?.format.as_ref()?,
        recording.payload(exit)?,
    );
    let read = |name| {
        format
            .field(name)
            .and_then(|field| Some((field.integer(payload)?, &field.presentation)))
    };
    let named = |code, names: Option<&'a Vec<(u64, String)>>| {
        let entry = names.and_then(|names| names.iter().find(|(known, _)| *known == code));
        (code, entry.map(|(_, name)| &**name))
    };
    if let Some((reason, tables)) = read("exit_reason") {
        return Some(match read("isa")?.0 {
            KVM_ISA_VMX => named(reason & 0xffff, tables.choices.first()),
            _ => named(reason, tables.choices.get(1)),
        });
    }
    // On Arm, a trap has a class. RISC-V has one number.
    let reason = |name| read(name).map(|(code, table)| named(code, Some(&table.names)));
    match reason("ret") {
        Some((_, Some("TRAP"))) => reason("esr_ec"),
        other => other.or_else(|| reason("scause")),
    }
}
