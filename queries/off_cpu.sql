-- Time spent blocked, by stack. Add `-o x.svg` for a flame graph.
--
-- record: perf sched record -g, or perf record -g -e sched:sched_switch --switch-events, or perf record --off-cpu
-- filters: time pid tid comm
-- column: stack: The thread's name and its functions, root first, joined by `;`
-- column: blocked duration: Nanoseconds asleep there, without the wait for a CPU where that is known
-- column: unfinished: How many of those waits had not ended. They count up to the recording's last record
-- column: recording: The recording
with sleeps as (
  select recording, start_time - wait as time, pid, tid, comm, wait_sample_id,
         wait - coalesce(delay, 0) as blocked, false as unfinished
  from sched_slices
  where wait_state not like 'R%'
    -- BPF has measured the same waits.
    and recording not in (select recording from events where event like 'offcpu-time%' and samples > 0)
  union all
  select recording, start_time, pid, tid, comm, sample_id, duration, unfinished from last_waits
),
waits as (
  select recording, time, pid, tid, comm, fold(stack) as stack, period as blocked, false as unfinished
  from samples where event like 'offcpu-time%'
  union all
  select recording, time, pid, tid, comm, stack, blocked, unfinished
  from sleeps
  left join (
    select sample_id, fold(stack) as stack from samples where event like 'sched:sched_switch%'
  ) on sample_id = wait_sample_id
  -- A WITH on samples may have left the wait's sample out.
  where sample_id is not null or wait_sample_id is null
     or recording not in (select recording from events where event like 'sched:sched_switch%')
)
select concat_ws(';', fold([comm]), stack) as stack, sum(blocked) as blocked,
       count(*) filter (where unfinished) as unfinished, recording
from waits
where $filters
group by 1, 4
order by recording, blocked desc, stack;
