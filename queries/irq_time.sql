-- Time in interrupt handlers and softirqs. A softirq's time includes the interrupts that came during it.
--
-- record: perf record -a -e 'irq:*'
-- tracepoint: irq.irq_handler_entry: irq bigint, name text
-- tracepoint: irq.irq_handler_exit: irq bigint
-- tracepoint: irq.softirq_entry: vec bigint
-- tracepoint: irq.softirq_exit: vec bigint
-- filters: time cpu
-- column: kind: `irq` or `softirq`
-- column: number: The interrupt's number, or the softirq's
-- column: name: Its name
-- column: count: How often it ran
-- column: total_time duration: Nanoseconds in the runs whose both ends were seen, with no record lost between them
-- column: avg_time duration: Nanoseconds of a run, on average
-- column: max_time duration: Nanoseconds of the longest run
-- column: recording: The recording
with steps as (
  select recording, time, sample_id, cpu, 'irq' as kind, irq as number, name, false as is_end
  from irq.irq_handler_entry
  union all
  select recording, time, sample_id, cpu, 'irq', irq, null, true from irq.irq_handler_exit
  union all
  select recording, time, sample_id, cpu, 'softirq', vec,
         ['HI', 'TIMER', 'NET_TX', 'NET_RX', 'BLOCK', 'IRQ_POLL', 'TASKLET', 'SCHED', 'HRTIMER', 'RCU'][vec + 1], false
  from irq.softirq_entry
  union all
  select recording, time, sample_id, cpu, 'softirq', vec, null, true from irq.softirq_exit
  union all
  select recording, coalesce(resumed, time), null, cpu, null, null, null, null from lost where type = 'LOST'
),
counted as (
  select *, count(*) filter (where is_end is null) over (partition by recording, cpu order by time) as losses from steps
),
paired as (
  select *, case when lead(is_end) over run and lead(losses) over run = losses
                 then lead(time) over run - time end as duration
  from counted
  window run as (partition by recording, cpu, kind, number order by time, sample_id)
)
select kind, number, name, count(*) as count, sum(duration) as total_time,
       cast(round(avg(duration)) as bigint) as avg_time, max(duration) as max_time, recording
from paired
where not is_end and $filters
group by recording, kind, number, name
order by recording, total_time desc, kind, number, name;
