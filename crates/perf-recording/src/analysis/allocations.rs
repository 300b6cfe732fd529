//! Allocations with their frees: the kernel's, and those that uprobes on a program's `malloc` and `free` show.

use std::collections::hash_map::Entry;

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
    resolve::task_cache::TaskCache,
};

#[derive(Clone, Copy)]
pub struct Allocation {
    /// The sample of the call.
    pub row: Row,
    /// The function that was called.
    pub function: &'static str,
    /// For pages, the physical one.
    pub address: u64,
    pub requested: Option<u64>,
    /// Only the kernel tells these two.
    pub allocated: Option<u64>,
    pub call_site: Option<u64>,
    /// Kept here, since the sample is far behind by the time of the free.
    pub cpu: Option<u32>,
    pub free: Option<Free>,
}

#[derive(Clone, Copy)]
pub struct Free {
    pub sample_id: u64,
    pub time: Option<u64>,
    pub tid: Option<i32>,
    pub cpu: Option<u32>,
}

/// The [`Allocation::function`] of whole pages.
pub const ALLOC_PAGES: &str = "alloc_pages";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Heap {
    Slabs,
    Pages,
    Process(Option<u32>),
}

#[derive(Clone, Copy)]
enum Role<'a> {
    /// With the address, the requested and the allocated bytes, and the call site.
    KernelAllocation(&'static str, [Option<&'a TraceField>; 4]),
    KernelFree(&'a TraceField),
    /// With the first page's number, the logarithm of their count, and the size of one.
    Pages {
        is_free: bool,
        frame: &'a TraceField,
        order: &'a TraceField,
        page_size: u64,
    },
    /// With the arguments that the probe fetches.
    Call(&'static str, &'a [TraceField]),
    Return(&'static str, &'a TraceField),
    Free(&'a TraceField),
}

fn role(format: &TraceFormat) -> Option<Role<'_>> {
    if format.system == "kmem" {
        let fields =
            ["ptr", "bytes_req", "bytes_alloc", "call_site"].map(|name| format.field(name));
        return match format.name.trim_end_matches("_node") {
            "kmalloc" => Some(Role::KernelAllocation("kmalloc", fields)),
            "kmem_cache_alloc" => Some(Role::KernelAllocation("kmem_cache_alloc", fields)),
            "kfree" | "kmem_cache_free" => Some(Role::KernelFree(format.field("ptr")?)),
            name @ ("mm_page_alloc" | "mm_page_free") => Some(Role::Pages {
                is_free: name == "mm_page_free",
                frame: format.field("pfn")?,
                order: format.field("order")?,
                page_size: format.page_size.into(),
            }),
            _ => None,
        };
    }
    // A probe's own fields come first. perf numbers the probes of a function that has several.
    let own = format
        .fields
        .iter()
        .take_while(|field| field.name.starts_with("__probe_"))
        .count();
    let arguments = format.fields.get(own..).filter(|_| own > 0)?;
    let name = format
        .name
        .trim_end_matches(|c: char| c.is_ascii_digit())
        .trim_end_matches('_');
    let (name, is_return) = name
        .strip_suffix("__return")
        .map_or((name, false), |name| (name, true));
    let function = ["malloc", "calloc", "realloc"]
        .into_iter()
        .find(|known| *known == name);
    match (function, is_return) {
        (Some(function), false) => Some(Role::Call(function, arguments)),
        (Some(function), true) => Some(Role::Return(function, arguments.first()?)),
        (None, _) => (name == "free" && !is_return).then_some(Role::Free(arguments.first()?)),
    }
}

/// A call that has not returned yet. `realloc` holds the block that it was given, whose address another thread may get meanwhile.
type OpenCall = (Allocation, Option<Allocation>);

/// The allocations that have not been freed, by address. They are large, so the map holds only their places.
#[derive(Default)]
struct Live {
    places: HashMap<(Heap, u64), usize>,
    allocations: Vec<Allocation>,
    vacant: Vec<usize>,
}

impl Live {
    fn get(&self, heap: Heap, address: u64) -> Option<&Allocation> {
        Some(&self.allocations[*self.places.get(&(heap, address))?])
    }

    /// `replaced` gets the one that was at its address.
    #[inline(always)]
    fn insert(
        &mut self,
        heap: Heap,
        new: Allocation,
        replaced: &mut dyn FnMut(Allocation) -> Result<()>,
    ) -> Result<()> {
        match self.places.entry((heap, new.address)) {
            Entry::Occupied(place) => {
                return replaced(std::mem::replace(&mut self.allocations[*place.get()], new));
            }
            Entry::Vacant(place) => match self.vacant.pop() {
                Some(vacant) => self.allocations[*place.insert(vacant)] = new,
                None => {
                    place.insert(self.allocations.len());
                    self.allocations.push(new);
                }
            },
        }
        Ok(())
    }

    #[inline(always)]
    fn remove(&mut self, heap: Heap, address: u64) -> Option<&Allocation> {
        let place = self.places.remove(&(heap, address))?;
        self.vacant.push(place);
        Some(&self.allocations[place])
    }

    fn all(&self) -> impl Iterator<Item = Allocation> {
        self.places.values().map(|&place| self.allocations[place])
    }
}

struct Tracker<'a> {
    recording: &'a Recording,
    emit: &'a mut dyn FnMut(Allocation) -> Result<()>,
    tasks: TaskCache<'a>,
    hidden: Hidden<'a>,
    live: Live,
    /// By thread. Only the outermost counts, since `realloc` may call `malloc` and `free`.
    calls: HashMap<i32, OpenCall>,
}

pub fn list_allocations(
    recording: &Recording,
    progress: &Progress,
    emit: &mut dyn FnMut(Allocation) -> Result<()>,
) -> Result<()> {
    let roles = roles(recording, role);
    if roles.iter().all(Option::is_none) {
        return Ok(());
    }
    let mut tracker = Tracker {
        recording,
        emit,
        tasks: TaskCache::new(recording),
        hidden: Hidden::of(recording),
        live: Live::default(),
        calls: HashMap::default(),
    };
    let mut known_losses = 0;
    replay_hits(recording, progress, &roles, |row, role, losses| {
        if std::mem::replace(&mut known_losses, losses) != losses {
            let mut held = tracker.calls.drain().filter_map(|(_, (_, old))| old);
            held.try_for_each(&mut tracker.emit)?;
        }
        tracker.hit(row, role).unwrap_or(Ok(()))
    })?;
    let held = tracker.calls.into_values().filter_map(|(_, old)| old);
    let mut unfreed: Vec<_> = tracker.live.all().chain(held).collect();
    unfreed.sort_by_key(|allocation| allocation.row.position);
    unfreed.into_iter().try_for_each(tracker.emit)
}

#[inline(always)]
fn integer(field: Option<&TraceField>, payload: &[u8]) -> Option<u64> {
    field?.integer(payload)
}

impl Tracker<'_> {
    fn hit(&mut self, row: &Row, role: Role) -> Option<Result<()>> {
        let (payload, (_, tid)) = (self.recording.payload(row)?, self.recording.task(row)?);
        let number = |field| integer(field, payload);
        let call = |function| Allocation {
            row: *row,
            function,
            address: 0,
            requested: None,
            allocated: None,
            call_site: None,
            cpu: self.recording.cpu(row),
            free: None,
        };
        match role {
            Role::KernelAllocation(function, [address, requested, allocated, call_site]) => {
                let allocation = Allocation {
                    address: number(address)?,
                    requested: number(requested),
                    allocated: number(allocated),
                    call_site: number(call_site),
                    ..call(function)
                };
                Some(self.add(Heap::Slabs, allocation))
            }
            Role::KernelFree(address) => {
                Some(self.free(Heap::Slabs, address.integer(payload)?, row))
            }
            Role::Pages {
                is_free,
                frame,
                order,
                page_size,
            } => {
                // A failed allocation has the number -1, in 32 bits or in 64.
                let frame = frame
                    .integer(payload)
                    .filter(|&frame| frame != u64::from(u32::MAX))?;
                let address = frame.checked_mul(page_size)?;
                let size = 2u64
                    .checked_pow(order.integer(payload)?.try_into().ok()?)?
                    .checked_mul(page_size);
                if is_free {
                    // Pages that were split are freed one by one, and the first does not stand for the others.
                    self.live
                        .get(Heap::Pages, address)
                        .filter(|pages| pages.allocated == size)?;
                    return Some(self.free(Heap::Pages, address, row));
                }
                Some(self.add(
                    Heap::Pages,
                    Allocation {
                        address,
                        requested: size,
                        allocated: size,
                        ..call(ALLOC_PAGES)
                    },
                ))
            }
            Role::Call(function, arguments) => {
                let [first, second] = [0, 1].map(|place| number(arguments.get(place)));
                let (requested, old) = match function {
                    "calloc" => (
                        first
                            .zip(second)
                            .and_then(|(count, size)| count.checked_mul(size)),
                        None,
                    ),
                    "realloc" => (second, first),
                    _ => (first, None),
                };
                let outer = self.calls.get(&tid).map(|(outer, _)| outer.function);
                if outer == Some("realloc") && function != "realloc" {
                    return None;
                }
                let allocation = Allocation {
                    requested,
                    ..call(function)
                };
                let heap = Heap::Process(self.tasks.task(row)?.process);
                let old = old.and_then(|address| self.live.remove(heap, address).copied());
                let (_, held) = self.calls.insert(tid, (allocation, old))?;
                held.map(&mut self.emit)
            }
            Role::Return(function, address) => {
                self.calls
                    .get(&tid)
                    .filter(|(open, _)| open.function == function)?;
                let ((open, old), address) = (self.calls.remove(&tid)?, address.integer(payload)?);
                let heap = Heap::Process(self.tasks.task(row)?.process);
                // A failed `realloc` leaves the old block alone.
                let freed = match old {
                    Some(old) if address == 0 && open.requested != Some(0) => self.add(heap, old),
                    Some(old) => self.emit_freed(old, &open.row),
                    None => Ok(()),
                };
                Some(freed.and_then(|()| self.add(heap, Allocation { address, ..open })))
            }
            Role::Free(address) => {
                let heap = Heap::Process(self.tasks.task(row)?.process);
                Some(self.free(heap, address.integer(payload)?, row))
            }
        }
    }

    /// An earlier allocation at the address was freed unseen.
    #[inline(always)]
    fn add(&mut self, heap: Heap, allocation: Allocation) -> Result<()> {
        if allocation.address == 0 {
            return Ok(());
        }
        self.live.insert(heap, allocation, self.emit)
    }

    fn free(&mut self, heap: Heap, address: u64, row: &Row) -> Result<()> {
        match self.live.remove(heap, address) {
            Some(&allocation) => self.emit_freed(allocation, row),
            None => Ok(()),
        }
    }

    /// After a loss, this may be the free of a later allocation.
    #[inline(always)]
    fn emit_freed(&mut self, allocation: Allocation, row: &Row) -> Result<()> {
        let free = self.hidden.spares(&allocation.row, row).then(|| Free {
            sample_id: row.id(),
            time: row.time(),
            tid: self.recording.task(row).map(|task| task.1),
            cpu: self.recording.cpu(row),
        });
        (self.emit)(Allocation { free, ..allocation })
    }
}
