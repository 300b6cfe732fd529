-- Each stack before and after a change. Add `-o x.svg` for a differential flame graph.
--
-- record: perf record -g, once before the change and once after
-- needs: frames
-- param: event stack_event: the event; by default the one with the most stacks
-- param: before text: a LIKE pattern for the recordings before the change; by default the first
-- param: after text: a LIKE pattern for those after it; by default all others
-- filters: time pid tid comm cpu
-- column: stack: The functions, root first, joined by `;`
-- column: before_period period: Its period before, for each recording on average
-- column: after_period period: Its period after
select stack,
       coalesce(sum(period) filter (where not is_after) / max(runs) filter (where not is_after), 0) as before_period,
       coalesce(sum(period) filter (where is_after) / max(runs) filter (where is_after), 0) as after_period
from (
  select recording,
         regexp_replace(case when $event_is_hybrid then concat(event, ';', fold(stack)) else fold(stack) end,
                        '\[JIT\] tid \d+', '[JIT]', 'g') as stack,
         sum(period) as period
  from samples
  where event = $event and stack is not null and $filters
  group by 1, 2
)
join diff_sides using (recording)
group by stack
order by abs(after_period - before_period) desc, stack;
