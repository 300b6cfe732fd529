-- The totals of a counting run, like `perf stat report`.
--
-- record: perf stat record
-- filters: pid tid cpu event
-- column: event: The event
-- column: count: Its count over all intervals, CPUs and threads, scaled for multiplexing
-- column: value: The count in its unit
-- column: unit: That unit
-- column: running_percent: The share of the time for which it had a counter
-- column: intervals: How many intervals were read
-- column: duration duration: Nanoseconds from the start to the last of them
-- column: recording: The recording
select event, sum(scaled) as count, sum(scaled) * coalesce(scale, 1) as value, unit,
       percent(sum(running), sum(enabled)) as running_percent,
       count(distinct time) as intervals, max(time) as duration, recording
from counters join events using (recording, event)
where $filters
group by recording, event_index, event, scale, unit
order by recording, event_index;
