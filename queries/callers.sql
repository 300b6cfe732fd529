-- Who calls a function. A call that recursion repeats counts once in each stack.
--
-- record: perf record -g
-- needs: frames
-- param: symbol text: only this function; by default all
-- filters: all
-- column: event: The event
-- column: symbol: The function that is called
-- column: caller: Its caller; NULL at the root of a stack
-- column: samples: Samples with this call on the stack
-- column: period: The sum of their periods
-- column: percent: Its share of the calls to the function
-- column: recording: The recording
with stacks as (
  select recording, event, distinct_pairs(stack) as calls, count(*) as samples, sum(period) as period
  from samples
  where ($symbol is null or array_has(stack, $symbol)) and $filters
  group by 1, 2, 3
),
calls as (
  select recording, event, pair.item as symbol, pair.next as caller, samples, period
  from (select * exclude (calls), unnest(calls) as pair from stacks)
)
select event, symbol, caller, sum(samples) as samples, sum(period) as period,
       percent(sum(period), sum(sum(period)) over (partition by recording, event, symbol)) as percent,
       recording
from calls
where $symbol is null or symbol = $symbol
group by recording, event, symbol, caller
order by recording, event, period desc, symbol, caller;
