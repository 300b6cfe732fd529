-- Time spent blocked, by stack. Add `-o x.svg` for a flame graph.
--
-- record: perf sched record -g, or perf record -g -e sched:sched_switch --switch-events, or perf record --off-cpu
-- param: comm text: only threads of this name
-- param: tid integer: only this thread
-- column: stack: The thread's name and its functions, root first, joined by `;`
-- column: blocked duration: Nanoseconds asleep there, without the wait for a CPU where that is known
-- column: unfinished: How many of those waits had not ended. They count up to the recording's last record
-- column: recording: The recording
with sleeps as (
  select recording, comm, tid, wait_sample_id, wait - coalesce(delay, 0) as blocked, false as unfinished
  from sched_slices
  where wait_state not like 'R%'
    -- BPF has measured the same waits.
    and recording not in (select recording from events where event like 'offcpu-time%' and samples > 0)
  union all
  select recording, comm, tid, sample_id, duration, unfinished from last_waits
),
waits as (
  select recording, comm, tid, fold(stack) as stack, period as blocked, false as unfinished
  from samples where event like 'offcpu-time%'
  union all
  select recording, comm, tid, stack, blocked, unfinished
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
where ($comm is null or comm = $comm) and ($tid is null or tid = $tid)
group by 1, 4
order by recording, blocked desc, stack;
