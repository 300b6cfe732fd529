-- Each process's resident memory over time, with a row for each change.
--
-- A kind of memory is NULL until it first changes. A change that another process or the kernel makes shows with the
-- process's next own change of that kind.
--
-- record: perf record -e kmem:rss_stat
-- tracepoint: kmem.rss_stat: mm_id bigint, curr bigint, member bigint, size bigint
-- filters: time pid tid comm cpu
-- column: time: When it changed
-- column: pid: The process
-- column: comm: The name of the thread that changed it
-- column: rss: Bytes of the next three, as far as they are known
-- column: anonymous: Bytes of its heap, its stacks and other private memory
-- column: file: Bytes of mapped files
-- column: shared: Bytes of shared memory
-- column: swapped: Bytes in swap
-- column: recording: The recording
with levels as (
  select recording, time, sample_id, cpu, common_pid as pid, common_tid as tid, common_comm as comm,
         last_value(case member when 0 then size end) ignore nulls over space as file,
         last_value(case member when 1 then size end) ignore nulls over space as anonymous,
         last_value(case member when 2 then size end) ignore nulls over space as swapped,
         last_value(case member when 3 then size end) ignore nulls over space as shared
  from kmem.rss_stat where curr = 1
  window space as (partition by recording, common_pid, mm_id order by time, sample_id rows unbounded preceding)
)
select time, pid, comm, coalesce(anonymous, 0) + coalesce(file, 0) + coalesce(shared, 0) as rss,
       anonymous, file, shared, swapped, recording
from levels
where $filters
order by recording, time, sample_id;
