-- Time in interrupt handlers, softirqs and work queues, and how long each waited to run, like `perf kwork report` and `latency`.
--
-- record: perf kwork -k irq,softirq,workqueue record
-- filters: time=start_time pid tid comm cpu
-- column: kind: `irq`, `softirq` or `workqueue`
-- column: name: The name of the handler or the softirq, or the work items' function
-- column: number: The interrupt's number, or the softirq's
-- column: cpu: Where it began to run
-- column: count: How often it ran
-- column: total_time duration: Nanoseconds in the runs whose both ends were seen, with no record lost between them
-- column: avg_time duration: Nanoseconds of a run, on average
-- column: max_time duration: Nanoseconds of the longest run
-- column: avg_delay duration: Nanoseconds that it waited to run, on average
-- column: max_delay duration: Nanoseconds of the longest such wait
-- column: recording: The recording
select kind, name, number, cpu, count(*) as count, sum(duration) as total_time,
       cast(round(avg(duration)) as bigint) as avg_time, max(duration) as max_time,
       cast(round(avg(delay)) as bigint) as avg_delay, max(delay) as max_delay, recording
from kernel_work
where $filters
group by recording, kind, name, number, cpu
order by recording, total_time desc nulls last, kind, name, number, cpu;
