-- Each process's resident memory over time, with a row for each change.
--
-- A kind of memory is NULL until it first changes. A change that another process or the kernel makes shows with the
-- process's next own change.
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
with changes as (
  -- A parent fills its child's memory before the child runs, and the kernel gives an id out again.
  select recording, time, sample_id, cpu, common_tid as tid, common_comm as comm, mm_id, curr, member, size,
         last_value(case curr when 1 then common_pid end) ignore nulls
           over (partition by recording, mm_id order by time desc, sample_id desc rows unbounded preceding) as pid
  from kmem.rss_stat
),
levels as (
  select recording, time, sample_id, cpu, pid, tid, comm, curr,
         last_value(case member when 0 then size end) ignore nulls over space as file,
         last_value(case member when 1 then size end) ignore nulls over space as anonymous,
         last_value(case member when 2 then size end) ignore nulls over space as swapped,
         last_value(case member when 3 then size end) ignore nulls over space as shared
  from changes
  window space as (partition by recording, pid, mm_id order by time, sample_id rows unbounded preceding)
)
select time, pid, comm, coalesce(anonymous, 0) + coalesce(file, 0) + coalesce(shared, 0) as rss,
       anonymous, file, shared, swapped, recording
from levels
where curr = 1 and $filters
order by recording, time, sample_id;
