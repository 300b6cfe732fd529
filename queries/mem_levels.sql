-- Where loads were served, with their latencies in cycles.
--
-- record: perf mem record
-- filters: all
-- column: event: The event
-- column: level: The level; NULL if the CPU names none
-- column: hit: Whether that level had the data
-- column: snoop: What other caches answered
-- column: loads: Sampled loads
-- column: percent: Their share of the event's loads
-- column: latency_mean: Their mean weight
-- column: latency_p50: The median
-- column: latency_p90: The 90th percentile
-- column: latency_p99: The 99th percentile
-- column: latency_max: The greatest
-- column: recording: The recording
select event, level, hit, snoop, count(*) as loads,
       percent(count(*), sum(count(*)) over (partition by recording, event)) as percent,
       avg(weight) as latency_mean,
       percentiles(weight, [0.5, 0.9, 0.99])[1] as latency_p50,
       percentiles(weight, [0.5, 0.9, 0.99])[2] as latency_p90,
       percentiles(weight, [0.5, 0.9, 0.99])[3] as latency_p99,
       max(weight) as latency_max,
       recording
from mem_samples
where is_load and $filters
group by recording, event, level, hit, snoop
order by recording, event, loads desc, level, hit, snoop;
