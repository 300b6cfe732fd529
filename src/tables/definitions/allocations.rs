use perf_recording::{
    analysis::allocations::{ALLOC_PAGES, Allocation, list_allocations},
    resolve::{locations::LocationId, resolver::Resolver},
};

use super::spans;
use crate::tables::schema::{column::Column, table::Table};

type C = Column<Allocation>;

/// Parts of the names of the kernel's functions that only pass a request for pages on.
const PAGE_ALLOCATORS: [&str; 6] = [
    "alloc_page",
    "alloc_frozen_pages",
    "get_free_page",
    "get_zeroed_page",
    "folio_alloc",
    "alloc_folio",
];

/// The call that asked for it. Where the event does not say, that is the frame above the allocator's.
fn call(r: &mut Resolver, allocation: &Allocation) -> Option<LocationId> {
    if let Some(address) = allocation.call_site {
        return Some(
            r.locations
                .kernel_location_of(&allocation.row, address.wrapping_sub(1)),
        );
    }
    let stack = r.stack(&allocation.row)?;
    let callers: Vec<_> = r
        .frames(stack)
        .skip(1)
        .map(|frame| r.frame(frame).location)
        .collect();
    callers.into_iter().find(|&at| {
        let is_allocator = |name: &str| PAGE_ALLOCATORS.iter().any(|part| name.contains(part));
        allocation.function != ALLOC_PAGES || !r.symbol(at).is_some_and(is_allocator)
    })
}

pub fn table() -> Table {
    let mut columns = Vec::from(spans::thread_columns_on(
        |it: &Allocation| &it.row,
        |_, it| it.cpu,
    ));
    columns.extend([
        C::time("start_time", "When it was asked for", |_, it| it.row.time()),
        C::duration(
            "lifetime",
            "Nanoseconds until it was freed; NULL if that was not seen",
            |_, it| it.free?.time?.checked_sub(it.row.time()?),
        ),
        C::text(
            "allocator",
            "`kmalloc`, `kmem_cache_alloc` or `alloc_pages`, or in a program `malloc`, `calloc` or `realloc`",
            |_, it| Some(it.function),
        ),
        C::unsigned("address", "Its first byte; for pages, in physical memory", |_, it| Some(it.address)),
        C::int("requested", "The bytes that were asked for", |_, it| {
            it.requested
        }),
        C::int(
            "allocated",
            "The bytes that the kernel set aside for them",
            |_, it| it.allocated,
        ),
        C::text("caller", "The function that asked", |r, it| {
            call(r, it).and_then(|at| r.symbol(at))
        }),
        C::int(
            "caller_offset",
            "Bytes from its start to the end of the call",
            |r, it| call(r, it).and_then(|at| r.function(at).offset?.checked_add(1)),
        ),
        C::int("free_tid", "The thread that freed it", |_, it| it.free?.tid),
        C::int("free_cpu", "That thread's CPU", |_, it| it.free?.cpu),
        C::id("free_sample_id", "The sample of the free", |_, it| {
            Some(it.free?.sample_id)
        }),
    ]);
    columns.extend(spans::sample_columns(|it: &Allocation| &it.row));
    Table::listed(
        "allocations",
        "A block of memory, from its allocation to its free",
        list_allocations,
        columns,
    )
    .recorded_by("perf kmem --slab --page record, or uprobes on malloc, its return and free")
}
