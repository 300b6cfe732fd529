-- Each task's samples and period by event, the same for its whole subtree, and its exact count.
--
-- record: perf record -s
-- filters: all
-- column: pid: The process
-- column: tid: The thread
-- column: comm: Its last name
-- column: event: The event
-- column: samples: Its own samples
-- column: period: The sum of their periods
-- column: subtree_samples: The samples of it and all its descendants
-- column: subtree_period period: The sum of their periods
-- column: exact: The count from READ records; NULL where there is none
-- column: tree: The name, indented by depth up to 64 levels
-- column: thread_id: Its row of `threads`
-- column: recording: The recording
with sampled as (
  select thread_id, event, count(*) as samples, sum(period) as period
  from samples where $filters(time, cpu) group by 1, 2
),
counted as (
  -- An exact count is that of a task's whole life.
  select recording, thread_id, event, sum(value) as exact from counters
  where source = 'READ' and coalesce($since, $until, $cpu) is null
  group by 1, 2, 3
),
used as (
  select recording, event from events where samples > 0 union select recording, event from counted
),
-- A subtree is a run of tree_order, so its total is a running total at its end less that at its start.
edges as (
  select t.thread_id, e.event, is_end, s.samples, s.period, c.exact,
         tree_order + case when is_end then subtree_size else 0 end as place
  from threads t
  join used e on e.recording = t.recording
  left join sampled s on s.thread_id = t.thread_id and s.event = e.event
  left join counted c on c.thread_id = t.thread_id and c.event = e.event
  cross join (values (false), (true)) as edge (is_end)
  where $event is null or e.event = $event
),
running as (
  select *,
         sum(case when not is_end then samples end) over earlier as samples_before,
         sum(case when not is_end then period end) over earlier as period_before
  from edges
  window earlier as (partition by event order by place, is_end desc rows between unbounded preceding and 1 preceding)
),
totals as (
  select thread_id, event, max(samples) as samples, max(period) as period, max(exact) as exact,
         coalesce(sum(case when is_end then samples_before else -samples_before end), 0) as subtree_samples,
         sum(case when is_end then period_before else -period_before end) as subtree_period
  from running group by 1, 2
)
select pid, tid, comm, event,
       coalesce(samples, 0) as samples,
       case when samples is null then 0 else period end as period,
       subtree_samples,
       case when subtree_samples = 0 then 0 else subtree_period end as subtree_period,
       exact,
       repeat('  ', least(depth, 64)) || coalesce(comm, ':' || tid) as tree,
       thread_id, recording
from totals join threads using (thread_id)
where $filters(pid, tid, comm)
order by recording, event, tree_order;
