-- The source lines that drew the most samples. The binaries need debug information.
--
-- record: perf record
-- param: symbol text: only this function
-- filters: all
-- column: event: The event
-- column: source_file: The file; NULL if unknown
-- column: source_line: The line
-- column: symbol: The function that holds its code
-- column: samples: Samples on it
-- column: period: The sum of their periods
-- column: percent: Its share of the event's period, among the chosen samples
-- column: dso: The function's file
-- column: recording: The recording
select event, source_file, source_line, symbol, count(*) as samples, sum(period) as period,
       percent(sum(period), sum(sum(period)) over (partition by recording, event)) as percent,
       dso, recording
from samples
where ($symbol is null or symbol = $symbol) and $filters
group by recording, event, source_file, source_line, symbol, dso
order by recording, event, period desc, samples desc, source_file, source_line, symbol, dso;
