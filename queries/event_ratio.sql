-- One event divided by another for each function, such as instructions per cycle.
--
-- record: perf record -e '{cycles,instructions}:S'
-- needs: samples of these events
-- param: numerator event = instructions: the event above the line
-- param: denominator event = cycles: the event below the line
-- filters: time pid tid comm cpu
-- column: symbol: The function
-- column: dso: Its file
-- column: numerator: The period of the first event
-- column: denominator: The period of the second
-- column: ratio: The first divided by the second; NULL unless both were sampled here
-- column: pmu: On a hybrid CPU, the kind of core; each has a row of its own
-- column: recording: The recording
select symbol, dso, numerator, denominator, cast(numerator as double) / nullif(denominator, 0) as ratio, pmu, recording
from (
  select recording, symbol, dso,
         case when ($numerator_is_hybrid or $denominator_is_hybrid) and event like '%/%'
              then nullif(split_part(event, '/', 1), 'cpu') end as pmu,
         sum(period) filter (where event = $numerator) as numerator,
         sum(period) filter (where event = $denominator) as denominator
  from samples
  where event in ($numerator, $denominator) and $filters
  group by 1, 2, 3, 4
)
order by recording, denominator desc, numerator desc, symbol, dso, pmu;
