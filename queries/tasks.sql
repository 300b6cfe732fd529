-- The task tree with each task's samples and deferred callchains. Parents come before their children.
--
-- record: perf record, with --call-graph fp,defer for the deferred counters
-- filters: all
-- column: pid: The process
-- column: tid: The thread; each life of a reused tid has its own row
-- column: ppid: The parent process
-- column: depth: How many ancestors it has
-- column: comm: Its last name
-- column: samples: Its samples, of all events
-- column: deferred_samples: Those that waited for a user stack
-- column: deferred_events: Its CALLCHAIN_DEFERRED records
-- column: deferred_matched: Waiting samples whose stack came
-- column: deferred_dropped: Waiting samples whose stack never came
-- column: tree: The name, indented by depth up to 64 levels
-- column: thread_id: Its row of `threads`
-- column: recording: The recording
with sampled as (
  select thread_id, count(*) as samples,
         count(*) filter (where deferred) as waiting,
         count(*) filter (where deferred_matched) as matched
  from samples where $filters(time, cpu, event) group by 1
),
delivered as (
  select thread_id, count(*) as stacks from records
  where type = 'CALLCHAIN_DEFERRED' and $filters(time, cpu) group by 1
)
select pid, tid, ppid, depth, comm,
       coalesce(samples, 0) as samples,
       coalesce(waiting, 0) as deferred_samples,
       coalesce(stacks, 0) as deferred_events,
       coalesce(matched, 0) as deferred_matched,
       coalesce(waiting - matched, 0) as deferred_dropped,
       repeat('  ', least(depth, 64)) || coalesce(comm, ':' || tid) as tree,
       t.thread_id, recording
from threads t
left join sampled s on s.thread_id = t.thread_id
left join delivered d on d.thread_id = t.thread_id
where $filters(pid, tid, comm)
order by tree_order;
