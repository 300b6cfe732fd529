-- Where each event's samples fell, by kind of instruction. Without a precise event, a sample falls just after its cause.
--
-- record: perf record
-- param: symbol text: only this function
-- param: dso text: only this file
-- filters: all
-- column: event: The event
-- column: mnemonic: The instruction's name, with any `lock` or `rep`; NULL where the code cannot be had
-- column: samples: Samples at such instructions
-- column: period: The sum of their periods
-- column: percent: Its share of the event's period, among the chosen samples
-- column: recording: The recording
select event, mnemonic, count(*) as samples, sum(period) as period,
       percent(sum(period), sum(sum(period)) over (partition by recording, event)) as percent,
       recording
from samples
where ($symbol is null or symbol = $symbol) and ($dso is null or dso = $dso) and $filters
group by recording, event, mnemonic
order by recording, event, period desc, samples desc, mnemonic;
