-- Where each event's samples fell, by function. Unknown symbols are grouped by their file.
--
-- record: perf record
-- filters: all
-- column: event: The event
-- column: symbol: The function; NULL if unknown
-- column: dso: Its file
-- column: samples: Samples in it
-- column: period: The sum of their periods
-- column: percent: Its share of the event's period, among the chosen samples
-- column: recording: The recording
select event, symbol, dso, count(*) as samples, sum(period) as period,
       percent(sum(period), sum(sum(period)) over (partition by recording, event)) as percent,
       recording
from samples
where $filters
group by recording, event, symbol, dso
order by recording, event, period desc, samples desc, symbol, dso;
