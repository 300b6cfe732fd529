-- Functions by their share of wall-clock time, like `perf report --latency`.
--
-- A sample counts for its period divided by the number of threads that were running, so serial code rises to the top.
--
-- record: perf record --latency --sample-cpu
-- needs: samples with context switches
-- filters: all
-- column: event: The event
-- column: symbol: The function
-- column: dso: Its file
-- column: latency_percent: Its share of the wall-clock time
-- column: cpu_percent: Its share of the event's period, as in `hotspots`
-- column: parallelism: How many threads ran while it did, on average
-- column: samples: Samples in it
-- column: recording: The recording
with levels as (
  select recording, event, symbol, dso, parallelism, count(*) as samples, sum(period) as period
  from samples where parallelism is not null and $filters
  group by 1, 2, 3, 4, 5
),
functions as (
  select recording, event, symbol, dso, sum(samples) as samples, sum(period) as period,
         sum(round(period::double / parallelism)::bigint) as latency
  from levels group by 1, 2, 3, 4
)
select event, symbol, dso, percent(latency, sum(latency) over whole) as latency_percent,
       percent(period, sum(period) over whole) as cpu_percent, period::double / nullif(latency, 0) as parallelism,
       samples, recording
from functions
window whole as (partition by recording, event)
order by recording, event, latency desc, period desc, symbol, dso;
