-- What one thread was really waiting for: each of its sleeps is replaced by what its waker did meanwhile, and so on.
--
-- What is left is time in which some thread ran, waited for a CPU, or slept until a device or a timer woke it. A
-- sleep whose wakeup was not recorded stays, and lasts until the thread runs again. Without `-a` that is the rule for
-- devices, timers and waits for a child's exit.
--
-- record: perf record -g -e cpu-clock -e sched:sched_switch -e sched:sched_waking --switch-events
-- needs: switches of that thread
-- param: tid integer: the thread; by default the first that was seen
-- filters: time
-- column: tid: The thread on the path
-- column: comm: Its name
-- column: state: `running`, `runnable` or `blocked`; NULL where the recording does not show it
-- column: duration duration: Nanoseconds of the path that it spent so
-- column: percent: Their share of the path
-- column: woken_by: For a sleep, `interrupt`, or a `thread` that was not seen before; NULL if no wakeup was recorded
-- column: stack: For a wait, where it left its CPU, root first, joined by `;`
-- column: depth: How many wakeups lie between it and the chosen thread, at the least
-- column: steps: How many stretches it is made of
-- column: start_time: When the first began
-- column: thread_id: The thread's row of `threads`
-- column: recording: The recording
with chains as (
  select recording,
         unnest(wakeup_chain(array_agg([thread_id, start_time, end_time, waker_thread_id]),
                             arg_min(thread_id, start_time) filter (where ($tid is null or tid = $tid) and (end_time > $since) is not false),
                             min($since), min($until))) as step
  from thread_states group by recording
),
steps as (
  select recording, step.thread_id as thread_id, step.stretch_start as stretch_start, step.start_time as start_time,
         step.end_time - step.start_time as duration, step.depth as depth
  from chains
),
parts as (
  select steps.recording, steps.thread_id, tid, comm, state, stack, duration, depth, steps.start_time,
         case woken_by_interrupt when true then 'interrupt' when false then 'thread' end as woken_by
  from steps
  join (select * exclude (duration) from thread_states) s on s.thread_id = steps.thread_id and s.start_time = stretch_start
  left join (select stack_id, min(fold(stack)) as stack from samples where event like 'sched:sched_switch%' group by 1)
    using (stack_id)
)
select tid, comm, state, sum(duration) as duration,
       percent(sum(duration), sum(sum(duration)) over (partition by recording)) as percent, woken_by, stack,
       min(depth) as depth, count(*) as steps, min(start_time) as start_time, thread_id, recording
from parts
group by recording, thread_id, tid, comm, state, woken_by, stack
order by recording, duration desc, start_time;
