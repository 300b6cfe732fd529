-- How far the scheduler's own counters moved while the workload ran, like `perf sched stats report`.
--
-- record: perf sched stats record
-- filters: cpu
-- column: cpu: The CPU; NULL for all together
-- column: domain: The scheduling domain; NULL for the CPU's own counters
-- column: name: The counter
-- column: change: How far it moved; `rq_cpu_time` and `run_delay` count nanoseconds
-- column: per_cpu: That divided by the number of CPUs, as in perf's summary
-- column: recording: The recording
with readings as (
  select recording, cpu, domain, name, arg_max(value, time) - arg_min(value, time) as change
  from sched_stats where $filters
  group by 1, 2, 3, 4
  having count(*) > 1
),
-- Only the counters of 32 bits can wrap.
changes as (
  select * replace (case when change < 0 then change + (1 << 32) else change end as change) from readings
)
select cpu, domain, name, sum(change) as change, avg(change) as per_cpu, recording
from changes
group by grouping sets ((recording, domain, name), (recording, cpu, domain, name))
order by recording, cpu nulls first, domain nulls first, name;
