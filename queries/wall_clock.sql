-- Where threads spent their time, on a CPU or not, by stack. Add `-o x.svg` for a flame graph.
--
-- A thread's running time is shared out among the stacks of its samples. A sleep whose wakeup was not recorded counts as
-- blocked until the thread runs again.
--
-- record: perf record -g -e cpu-clock -e sched:sched_switch -e sched:sched_waking --switch-events
-- needs: thread_states
-- filters: time pid tid comm
-- column: stack: The functions, root first, joined by `;`; NULL without a sample
-- column: period duration: Nanoseconds spent there
-- column: state: `running`, `runnable` while waiting for a CPU, or `blocked`; NULL where the recording does not show it
-- column: percent: Its share of the time of all chosen threads
-- column: recording: The recording
with stretches as (
  select *, least(end_time, $until) - greatest(start_time, $since) as period
  from thread_states where $filters(pid, tid, comm)
),
times as (
  select recording, state, stack_id, case when state = 'running' then thread_id end as thread_id, sum(period) as period
  from stretches where period > 0 group by 1, 2, 3, 4
),
sampled as (
  select thread_id, regexp_replace(event, '^cpu_\w+/', 'cpu/') as event, coalesce(fold(stack), symbol) as stack, sum(period) as weight
  from samples
  where event ~ '^((cpu|task)-clock|(\w+/)?(cpu-|ref-)?cycles)\b' and period > 0 and $filters
  group by 1, 2, 3
),
-- Each thread goes by one event, or on a hybrid CPU by that of each kind of core.
-- Its shares are running totals, so that rounding loses nothing.
shares as (
  select thread_id, stack, sum(weight) over (own order by stack) / (sum(weight) over own)::double as up_to,
         (sum(weight) over (own order by stack) - weight) / (sum(weight) over own)::double as before
  from (select * from (select *, sum(weight) over (partition by thread_id, event) as total from sampled)
        qualify event = first_value(event) over (partition by thread_id order by total desc, event))
  window own as (partition by thread_id)
),
parts as (
  select recording, state, coalesce(shares.stack, waits.stack) as stack,
         coalesce(round(period * up_to)::bigint - round(period * before)::bigint, period) as period
  from times
  left join shares using (thread_id)
  left join (select stack_id, min(fold(stack)) as stack from samples where event like 'sched:sched_switch%' group by 1) waits
    using (stack_id)
)
select stack, sum(period) as period, state, percent(sum(period), sum(sum(period)) over (partition by recording)) as percent,
       recording
from parts
where period > 0
group by recording, state, stack
order by recording, period desc, state, stack;
