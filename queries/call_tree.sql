-- The calls from the root down, the heaviest branch first.
--
-- record: perf record -g
-- needs: frames
-- param: min_percent number = 0: leave out branches with a smaller share
-- filters: all
-- column: event: The event
-- column: tree: The function, indented by depth up to 64 levels
-- column: percent: Its share of the event's period, with all that it calls
-- column: total_period period: That period
-- column: self_period period: The period of samples that end here
-- column: depth: 0 is the root
-- column: symbol: The function
-- column: recording: The recording
select event, repeat('  ', least(node.depth, 64)) || node.symbol as tree, node.percent as percent,
       node.total as total_period, node.self as self_period, node.depth as depth, node.symbol as symbol, recording
from (
  select recording, event, unnest(call_nodes(stack, period, $min_percent)) as node
  from samples
  where $filters
  group by 1, 2
)
order by recording, event, node.place;
