-- The instructions within a function that drew its samples.
--
-- record: perf record
-- param: symbol text: only this function
-- filters: all
-- column: event: The event
-- column: symbol: The function
-- column: symbol_offset: Bytes from its start
-- column: dso_address: The address as objdump shows it
-- column: samples: Samples at the instruction
-- column: period: The sum of their periods
-- column: percent: Its share of the function's period
-- column: source_line: Its source line
-- column: source_file: Its source file
-- column: dso: The function's file
-- column: recording: The recording
select event, symbol, symbol_offset, dso_address, count(*) as samples, sum(period) as period,
       percent(sum(period), sum(sum(period)) over (partition by recording, event, symbol, dso)) as percent,
       source_line, source_file, dso, recording
from samples
where ($symbol is null or symbol = $symbol) and $filters
group by recording, event, dso, symbol, symbol_offset, dso_address, source_file, source_line
order by recording, event, period desc, samples desc, symbol, dso, symbol_offset, dso_address;
