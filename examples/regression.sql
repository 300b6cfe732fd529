-- Fails a CI job when a program has become slower, and names the functions that did:
--
--   perf-sql main.data branch.data -f regression.sql
--   perf-sql runs/ -p 'before=%/main-%' -p 'after=%/branch-%' -f regression.sql
--
-- A growth counts if it is significant, and at least 5% of the event's total. Where the total's own does not, a
-- function's must not be work that moved: the total grew by at least half as much, and others lost at most half as much.
create or replace table changes as
select *,
       bool_or(is_total and has_grown) over whole as total_has_grown,
       sum(growth) filter (where is_total) over whole as total_growth,
       coalesce(sum(-growth) filter (where significant and growth < 0) over whole, 0) as lost
from (
  select *, after_period - before_period as growth,
         significant and after_period - before_period >= 0.05 * max(before_period) over (partition by event) as has_grown
  from regressions
)
window whole as (partition by event);

select assert(count(*) > 0, 'the recordings cannot be compared: no event has samples on both sides') as compared
from changes
where is_total and before_period > 0 and after_period > 0;

select assert(count(*) = 0, 'slower: ' || string_agg(what, ', ' order by event, is_total desc, growth desc, what)) as no_regression
from (
  select *,
         concat(case when is_total then 'the total' else coalesce(symbol, 'unknown code in ' || dso, 'unknown code') end,
                ' (', event, ' ', coalesce('+' || cast(round(change_percent) as bigint) || '%', 'new'), ')') as what
  from changes
  where has_grown and (total_has_grown or (total_growth >= growth / 2 and lost <= growth / 2))
);
