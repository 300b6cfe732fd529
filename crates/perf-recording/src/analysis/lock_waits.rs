//! Waits for locks: calls of `futex`, and contention inside the kernel.

use foldhash::HashMap;

use super::{
    gaps::Hidden,
    hits::{replay_hits, roles},
    states::is_in_interrupt,
};
use crate::{
    error::Result,
    format::tracing::{TraceField, TraceFormat},
    progress::Progress,
    recording::{Recording, row::Row},
    resolve::{locations::Locations, memory::memory_id_at},
};

const FUTEX_WAIT: u64 = 0;
const FUTEX_WAKE: u64 = 1;
const FUTEX_REQUEUE: u64 = 3;
const FUTEX_CMP_REQUEUE: u64 = 4;
const FUTEX_WAKE_OP: u64 = 5;
const FUTEX_LOCK_PI: u64 = 6;
const FUTEX_UNLOCK_PI: u64 = 7;
const FUTEX_WAIT_BITSET: u64 = 9;
const FUTEX_WAKE_BITSET: u64 = 10;
const FUTEX_WAIT_REQUEUE_PI: u64 = 11;
const FUTEX_CMP_REQUEUE_PI: u64 = 12;
const FUTEX_LOCK_PI2: u64 = 13;
const FUTEX_CMD_MASK: u64 = 0x7f;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LockKind {
    /// With the value that the thread expected to find.
    Futex(u32),
    /// One whose holder inherits its waiters' priority.
    PiFutex,
    /// With the kernel's `LCB_F_` flags.
    Kernel(u64),
}

impl LockKind {
    fn can_sleep(self) -> bool {
        !matches!(self.name(), Some("spinlock" | "rwlock:R" | "rwlock:W"))
    }

    /// The kernel's are named as by `perf lock contention`.
    #[inline]
    pub fn name(self) -> Option<&'static str> {
        const SPIN: u64 = 1;
        const READ: u64 = 2;
        const WRITE: u64 = 4;
        const RT: u64 = 8;
        const PERCPU: u64 = 16;
        const MUTEX: u64 = 32;
        let flags = match self {
            Self::Futex(_) => return Some("futex"),
            Self::PiFutex => return Some("pi-futex"),
            Self::Kernel(flags) => flags,
        };
        const NAMES: [(u64, &str); 13] = [
            (SPIN, "spinlock"),
            (MUTEX, "mutex"),
            (MUTEX | SPIN, "mutex"),
            (READ, "rwsem:R"),
            (WRITE, "rwsem:W"),
            (SPIN | READ, "rwlock:R"),
            (SPIN | WRITE, "rwlock:W"),
            (0, "semaphore"),
            (RT, "rt-mutex"),
            (RT | READ, "rwlock-rt:R"),
            (RT | WRITE, "rwlock-rt:W"),
            (PERCPU | READ, "pcpu-sem:R"),
            (PERCPU | WRITE, "pcpu-sem:W"),
        ];
        Some(NAMES.iter().find(|known| known.0 == flags)?.1)
    }
}

#[derive(Clone, Copy)]
pub struct LockWait {
    /// The sample with which it began.
    pub row: Row,
    pub kind: LockKind,
    pub address: u64,
    /// Equal for the same memory, whoever maps it where.
    pub lock: u64,
    pub end: Option<u64>,
    pub result: Option<i64>,
    /// The call of `futex` that ended it, or for the kernel's locks the wakeup.
    pub waker: Option<Row>,
    /// How many losses there had been when it began.
    losses: u64,
}

#[derive(Clone, Copy)]
enum Role<'a> {
    /// The call's address, operation and value.
    Futex([&'a TraceField; 3]),
    /// The number and the arguments of any system call.
    Call(&'a TraceField, &'a TraceField),
    /// The result, and for any system call its number.
    Return(&'a TraceField, Option<&'a TraceField>),
    /// The lock, and its flags.
    Begin(&'a TraceField, &'a TraceField),
    /// The lock, and the result.
    End(&'a TraceField, &'a TraceField),
    Wakeup(&'a TraceField),
}

fn role<'a>(recording: &Recording, format: &'a TraceFormat) -> Option<Role<'a>> {
    let field = |name| format.field(name);
    // Both families fire for the same call.
    let is_raw = recording
        .metadata
        .format("syscalls", "sys_enter_futex")
        .is_none();
    Some(match (&*format.system, &*format.name) {
        ("syscalls", "sys_enter_futex") => {
            Role::Futex([field("uaddr")?, field("op")?, field("val")?])
        }
        ("syscalls", "sys_exit_futex") if !is_raw => Role::Return(field("ret")?, None),
        ("raw_syscalls", "sys_enter") if is_raw => Role::Call(field("id")?, field("args")?),
        ("raw_syscalls", "sys_exit") if is_raw => Role::Return(field("ret")?, Some(field("id")?)),
        ("lock", "contention_begin") => Role::Begin(field("lock_addr")?, field("flags")?),
        ("lock", "contention_end") => Role::End(field("lock_addr")?, field("ret")?),
        ("sched", "sched_waking") => Role::Wakeup(field("pid")?),
        _ => return None,
    })
}

/// The wakeup calls on a futex that has waiters.
#[derive(Default)]
struct Queue {
    waiters: usize,
    last_call: Option<Row>,
    /// The time of the latest call by another thread than that one's.
    rival_time: u64,
}

/// A tid. Each CPU has its own idle task, all with tid 0, so those have their CPU in the upper half.
type ThreadKey = i64;

struct Tracker<'a> {
    locations: Locations<'a>,
    emit: &'a mut dyn FnMut(LockWait) -> Result<()>,
    hidden: Hidden<'a>,
    losses: u64,
    in_futex: HashMap<i32, LockWait>,
    /// By thread, the wakeup call that it is in.
    waking: HashMap<i32, Row>,
    queues: HashMap<u64, Queue>,
    /// Innermost last: a thread that waits for a mutex may have to wait for the spinlock inside that.
    in_kernel: HashMap<ThreadKey, Vec<LockWait>>,
}

pub fn list_lock_waits(
    recording: &Recording,
    progress: &Progress,
    emit: &mut dyn FnMut(LockWait) -> Result<()>,
) -> Result<()> {
    let roles = roles(recording, |format| role(recording, format));
    if roles
        .iter()
        .flatten()
        .all(|role| matches!(role, Role::Wakeup(_)))
    {
        return Ok(());
    }
    let mut tracker = Tracker {
        locations: Locations::new(recording),
        emit,
        hidden: Hidden::of(recording),
        losses: 0,
        in_futex: HashMap::default(),
        waking: HashMap::default(),
        queues: HashMap::default(),
        in_kernel: HashMap::default(),
    };
    replay_hits(recording, progress, &roles, |row, role, losses| {
        if tracker.losses != losses {
            tracker.losses = losses;
            tracker.waking.clear();
        }
        tracker.hit(row, role).unwrap_or(Ok(()))
    })?;
    let in_kernel = tracker.in_kernel.into_values().flatten();
    let mut unfinished: Vec<_> = tracker.in_futex.into_values().chain(in_kernel).collect();
    unfinished.sort_by_key(|wait| wait.row.position);
    unfinished.into_iter().try_for_each(tracker.emit)
}

impl Tracker<'_> {
    fn hit(&mut self, row: &Row, role: Role) -> Option<Result<()>> {
        let recording = self.locations.recording;
        let (payload, (_, tid)) = (recording.payload(row)?, recording.task(row)?);
        let thread = match tid {
            0 => ThreadKey::from(recording.cpu(row).unwrap_or(0)) << 32,
            _ => tid.into(),
        };
        let number = |field: &TraceField| field.integer(payload);
        match role {
            Role::Futex([address, operation, value]) => self.enter(
                row,
                tid,
                [number(address)?, number(operation)?, number(value)?],
            ),
            Role::Call(call, arguments) if self.is_futex(row, number(call)?) => {
                self.enter(row, tid, *arguments.integers(payload)?.first_chunk()?)
            }
            Role::Return(result, call)
                if call
                    .is_none_or(|it| number(it).is_some_and(|call| self.is_futex(row, call))) =>
            {
                self.leave(row, tid, number(result)?.cast_signed())
            }
            Role::Call(..) | Role::Return(..) => None,
            Role::Begin(address, flags) => {
                self.begin(row, thread, number(address)?, number(flags)?)
            }
            Role::End(address, result) => {
                let (address, waits) = (number(address)?, self.in_kernel.get_mut(&thread)?);
                let wait = waits.remove(waits.iter().rposition(|wait| wait.address == address)?);
                Some(self.finish(wait, row, number(result)?.cast_signed()))
            }
            // An interrupt only borrows the thread that its sample names.
            Role::Wakeup(_) if is_in_interrupt(recording, row)? => None,
            Role::Wakeup(woken) => {
                let woken = number(woken)? as i32;
                let waits = self.in_kernel.get_mut(&woken.into());
                match waits.and_then(|waits| waits.iter_mut().rfind(|wait| wait.kind.can_sleep())) {
                    Some(wait) => wait.waker = Some(*row),
                    None => self.in_futex.get_mut(&woken)?.waker = Some(*self.waking.get(&tid)?),
                }
                None
            }
        }
    }

    fn is_futex(&mut self, row: &Row, number: u64) -> bool {
        let is_32_bit = self
            .locations
            .tasks
            .task(row)
            .is_some_and(|task| task.is_32_bit);
        let name = self
            .locations
            .recording
            .metadata
            .syscall_name(number.cast_signed(), is_32_bit);
        matches!(name, Some("futex" | "futex_time64"))
    }

    fn wait(&mut self, row: &Row, kind: LockKind, address: u64) -> LockWait {
        LockWait {
            row: *row,
            kind,
            address,
            lock: memory_id_at(&mut self.locations, row, address),
            end: None,
            result: None,
            waker: None,
            losses: self.losses,
        }
    }

    /// After a loss, this may be the end of a later wait.
    fn finish(&mut self, wait: LockWait, row: &Row, result: i64) -> Result<()> {
        let is_sure = self.hidden.spares(&wait.row, row);
        (self.emit)(LockWait {
            end: row.time().filter(|_| is_sure),
            result: is_sure.then_some(result),
            waker: wait.waker.filter(|_| is_sure && result == 0),
            ..wait
        })
    }

    fn begin(
        &mut self,
        row: &Row,
        thread: ThreadKey,
        address: u64,
        flags: u64,
    ) -> Option<Result<()>> {
        /// The kernel nests a few. More are waits whose ends were not recorded.
        const MAX_NESTED: usize = 16;
        let wait = self.wait(row, LockKind::Kernel(flags), address);
        let waits = self.in_kernel.entry(thread).or_default();
        let unfinished = match waits.iter().position(|other| other.address == address) {
            // A mutex tells once more when it stops spinning and sleeps.
            Some(same) if waits[same].losses == wait.losses => return None,
            same => same.or((waits.len() == MAX_NESTED).then_some(0)),
        };
        waits.push(wait);
        Some((self.emit)(waits.remove(unfinished?)))
    }

    fn enter(
        &mut self,
        row: &Row,
        tid: i32,
        [address, operation, value]: [u64; 3],
    ) -> Option<Result<()>> {
        let unfinished = self.dequeue(tid).map(|(wait, _)| wait);
        let kind = match operation & FUTEX_CMD_MASK {
            FUTEX_WAIT | FUTEX_WAIT_BITSET | FUTEX_WAIT_REQUEUE_PI => {
                Some(LockKind::Futex(value as u32))
            }
            FUTEX_LOCK_PI | FUTEX_LOCK_PI2 => Some(LockKind::PiFutex),
            FUTEX_WAKE | FUTEX_WAKE_BITSET | FUTEX_WAKE_OP | FUTEX_UNLOCK_PI | FUTEX_REQUEUE
            | FUTEX_CMP_REQUEUE | FUTEX_CMP_REQUEUE_PI => {
                self.note_wakeup_call(row, tid, address);
                None
            }
            _ => None,
        };
        if let Some(kind) = kind {
            let wait = self.wait(row, kind, address);
            self.queues.entry(wait.lock).or_default().waiters += 1;
            self.in_futex.insert(tid, wait);
        }
        unfinished.map(&mut self.emit)
    }

    fn note_wakeup_call(&mut self, row: &Row, tid: i32, address: u64) {
        self.waking.insert(tid, *row);
        let recording = self.locations.recording;
        if let Some(queue) = self
            .queues
            .get_mut(&memory_id_at(&mut self.locations, row, address))
        {
            let rival = queue
                .last_call
                .replace(*row)
                .filter(|last| recording.task(last) != recording.task(row));
            queue.rival_time = rival.map_or(queue.rival_time, |rival| rival.stamp);
        }
    }

    /// The thread's wait, and the wakeup call on its futex if no other thread made one meanwhile.
    fn dequeue(&mut self, tid: i32) -> Option<(LockWait, Option<Row>)> {
        self.waking.remove(&tid);
        let wait = self.in_futex.remove(&tid)?;
        let queue = self.queues.get_mut(&wait.lock)?;
        let start = wait.row.stamp;
        let call = queue
            .last_call
            .filter(|call| queue.rival_time < start && start <= call.stamp);
        queue.waiters -= 1;
        if queue.waiters == 0 {
            self.queues.remove(&wait.lock);
        }
        Some((wait, call))
    }

    fn leave(&mut self, row: &Row, tid: i32, result: i64) -> Option<Result<()>> {
        let (wait, only_call) = self.dequeue(tid)?;
        let waker = wait.waker.or(only_call);
        Some(self.finish(LockWait { waker, ..wait }, row, result))
    }
}
