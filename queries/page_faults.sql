-- Which code causes page faults.
--
-- record: perf record -d -c 1 -e page-faults
-- needs: page faults
-- filters: all
-- column: event: The event
-- column: comm: The thread's name
-- column: symbol: The function
-- column: dso: Its file
-- column: faults: Faults, as the sum of the samples' periods
-- column: percent: Their share of the event's faults
-- column: pages: Different 4 KiB pages among the samples; NULL without addresses
-- column: recording: The recording
select event, comm, symbol, dso, sum(period) as faults,
       percent(sum(period), sum(sum(period)) over (partition by recording, event)) as percent,
       nullif(count(distinct addr >> 12), 0) as pages, recording
from samples
where event ~ '^((page|minor|major)-faults|faults|exceptions:page_fault)' and $filters
group by recording, event, comm, symbol, dso
order by recording, event, faults desc, comm, symbol, dso;
