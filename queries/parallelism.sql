-- How much time passed with each number of threads running.
--
-- record: perf record --latency --sample-cpu
-- needs: thread_states
-- filters: time pid tid comm
-- column: threads: How many of the chosen threads were on a CPU; NULL while the state of one is unknown
-- column: duration duration: Nanoseconds for which that held
-- column: percent: Their share of the time in which any of the threads was seen
-- column: bar: The same as a bar
-- column: recording: The recording
with stretches as (
  select recording, state, greatest(start_time, $since) as start_time, least(end_time, $until) as end_time
  from thread_states where $filters(pid, tid, comm)
),
changes as (
  select recording, state, unnest([start_time, end_time]) as time, unnest([1, -1]) as change
  from stretches where start_time < end_time
),
levels as (
  select recording, lead(time) over onwards - time as duration, sum(change) over onwards as seen,
         sum(case when state = 'running' then change else 0 end) over onwards as running,
         sum(case when state is null then change else 0 end) over onwards as unknown
  from changes
  window onwards as (partition by recording order by time rows unbounded preceding)
)
select case when unknown = 0 then running end as threads, sum(duration) as duration,
       percent(sum(duration), sum(sum(duration)) over whole) as percent,
       bar(sum(duration), sum(sum(duration)) over whole, 20) as bar, recording
from levels
where duration > 0 and seen > 0
group by recording, 1
window whole as (partition by recording)
order by recording, threads;
