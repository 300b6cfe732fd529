-- The calls from the root down, the heaviest branch first.
--
-- record: perf record -g
-- needs: frames
-- param: event event: only this event
-- param: min_percent number = 0: leave out branches with a smaller share
-- column: event: The event
-- column: tree: The function, indented by depth up to 64 levels
-- column: percent: Its share of the event's period, with all that it calls
-- column: total_period: That period
-- column: self_period: The period of samples that end here
-- column: depth: 0 is the root
-- column: symbol: The function
-- column: recording: The recording
with stacks as (
  select recording, event, fold(stack) as stack, sum(period) as period
  from samples
  where stack is not null and ($event is null or event = $event)
  group by 1, 2, 3
),
steps as (
  select *, substr_index(stack, ';', depth + 1) as path
  from (
    select *, unnest(names) as symbol, unnest(range(cardinality(names))) as depth
    from (select *, string_to_array(stack, ';') as names, sum(period) over (partition by recording, event) as whole from stacks)
  )
),
nodes as (
  select recording, event, stack, depth, symbol, path, whole,
         sum(period) over node as total_period,
         sum(case when path = stack then period else 0 end) over node as self_period
  from steps
  window node as (partition by recording, event, path)
),
-- A node sorts by the places of its ancestors, and then by its own.
placed as (
  select *, array_agg(place) over (partition by recording, event, stack order by depth) as places
  from (select *, dense_rank() over (order by total_period desc, recording, event, path) as place from nodes)
  where $min_percent = 0 or percent(total_period, whole) >= $min_percent
)
select event, repeat('  ', least(depth, 64)) || symbol as tree, percent(total_period, whole) as percent,
       total_period, self_period, depth, symbol, recording
from (select distinct * exclude (stack, path) from placed)
order by recording, event, places;
