-- Each function's own period, and its period with all that it calls. Recursion counts once.
--
-- record: perf record -g
-- param: inline boolean = false: whether inlined functions get rows of their own
-- filters: all
-- column: event: The event
-- column: symbol: The function; NULL if unknown
-- column: dso: Its file
-- column: self_period period: The period of samples in the function itself
-- column: total_period: The period of samples with it anywhere on the stack
-- column: self_percent: The first as a share of the event's period
-- column: total_percent: The second as a share of the event's period
-- column: samples: Samples with it anywhere on the stack
-- column: recording: The recording
with functions as (
  select recording, event, symbol, dso,
         sum(period) filter (where case when $inline then depth = 0 else leaf end) as self_period,
         sum(period) filter (where not repeated) as total_period,
         count(*) filter (where not repeated) as samples
  from frames
  where ($inline or not inlined) and $filters
  group by 1, 2, 3, 4
)
select event, symbol, dso, coalesce(self_period, total_period * 0) as self_period, total_period,
       percent(coalesce(self_period, 0), sum(self_period) over whole) as self_percent,
       percent(total_period, sum(self_period) over whole) as total_percent,
       samples, recording
from functions
window whole as (partition by recording, event)
order by recording, event, total_period desc, self_period desc, symbol, dso;
