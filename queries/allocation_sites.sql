-- Which functions allocate memory, and how much of it was not seen to be freed, like `perf kmem stat --caller`.
--
-- record: perf kmem --slab --page record, or uprobes on malloc, its return and free
-- filters: time=start_time pid tid comm cpu
-- column: caller: The function that asked
-- column: caller_offset: Bytes from its start to the end of the call
-- column: allocator: The function that it called
-- column: allocations: How often
-- column: requested: The bytes that it asked for
-- column: allocated: The bytes that the kernel set aside for them
-- column: waste_percent: The share of those that was not asked for
-- column: unfreed: Allocations whose free was not seen
-- column: unfreed_bytes: The bytes that were asked for in those
-- column: avg_lifetime duration: Nanoseconds until the others were freed, on average
-- column: freed_elsewhere: Allocations that were freed on another CPU
-- column: recording: The recording
select caller, caller_offset, allocator, count(*) as allocations, sum(requested) as requested, sum(allocated) as allocated,
       percent(sum(allocated) - sum(requested), sum(allocated)) as waste_percent,
       count(*) - count(free_sample_id) as unfreed,
       sum(case when free_sample_id is null then requested else 0 end) as unfreed_bytes,
       cast(round(avg(lifetime)) as bigint) as avg_lifetime, sum((free_cpu <> cpu)::int) as freed_elsewhere, recording
from allocations
where $filters
group by recording, caller, caller_offset, allocator
order by recording, requested desc, allocations desc, caller, caller_offset, allocator;
