-- How long each thread ran, and how long it waited for a CPU, like `perf sched latency -p`.
--
-- record: perf sched record, or perf record -e sched:sched_switch -e sched:sched_waking --switch-events --sample-cpu
-- filters: time=coalesce(start_time,end_time) pid tid comm cpu
-- column: tid: The thread
-- column: comm: Its last name
-- column: runtime duration: Nanoseconds on a CPU: as the scheduler charged them, or else the sum of its slices
-- column: switches: Delays that were measured
-- column: avg_delay duration: Nanoseconds from runnable to running, on average
-- column: max_delay duration: Nanoseconds of the longest delay
-- column: max_delay_end: The time at which that delay ended
-- column: slices: Its stretches on a CPU
-- column: thread_id: Its row of `threads`
-- column: recording: The recording
select tid, last_value(comm order by coalesce(end_time, start_time) nulls first) as comm,
       coalesce(sum(cpu_time), sum(duration)) as runtime,
       count(delay) as switches,
       cast(round(avg(delay)) as bigint) as avg_delay,
       max(delay) as max_delay,
       first_value(start_time order by delay desc, start_time) filter (where delay is not null) as max_delay_end,
       count(*) as slices, thread_id, recording
from sched_slices
where tid <> 0 and $filters
group by recording, thread_id, tid
order by recording, avg_delay desc, tid, thread_id;
