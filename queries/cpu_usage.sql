-- How busy each CPU was, over the slices whose length is known.
--
-- record: perf sched record, or perf record --switch-events --sample-cpu
-- needs: switches with their CPUs
-- filters: time=start_time pid tid comm cpu
-- column: cpu: The CPU
-- column: busy duration: Nanoseconds in which it ran a recorded thread
-- column: idle duration: Nanoseconds in which it was idle; NULL if no idle slice was recorded
-- column: busy_percent: The first as a share of the time from its first switch to its last
-- column: bar: The same as a bar
-- column: slices: Stretches of threads on it
-- column: threads: Threads that ran on it
-- column: recording: The recording
select cpu, busy, idle, percent(busy, span) as busy_percent, bar(busy, span, 20) as bar, slices, threads, recording
from (
  select recording, cpu,
         sum(duration) filter (where tid <> 0 and $filters) as busy,
         sum(duration) filter (where tid = 0) as idle,
         max(end_time) - min(start_time) as span,
         count(*) filter (where tid <> 0 and $filters) as slices,
         count(distinct thread_id) filter (where tid <> 0 and $filters) as threads
  from sched_slices
  where duration is not null and cpu is not null and $filters(time, cpu)
  group by 1, 2
)
order by recording, cpu;
