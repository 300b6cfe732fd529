-- What changed between two recordings, or two sets, by function. The greatest change comes first.
--
-- A change in share is `significant` if it is at least `min_delta` points and four standard errors of the
-- sampling. When one function grows, the shares of the others shrink, so read `period_change` too.
--
-- record: perf record, once before the change and once after
-- param: before text: a LIKE pattern for the recordings before the change; by default the first
-- param: after text: a LIKE pattern for those after it; by default all others
-- param: min_delta number = 1: the least change in share, in points, that counts as significant
-- param: match_dso boolean = true: false matches functions even if their file has a new name
-- filters: all
-- column: event: The event
-- column: symbol: The function
-- column: dso: Its file
-- column: before_percent: Its share of the event's period before
-- column: after_percent: Its share after
-- column: delta: The second less the first
-- column: significant: Whether the change in share is more than sampling noise explains
-- column: before_period period: Its period before, for each recording on average
-- column: after_period period: Its period after
-- column: period_change: The growth of that period, in percent
-- column: before_samples: Its samples before
-- column: after_samples: Its samples after
with functions as (
  select event, symbol,
         -- Generated code is named after its process, which differs from run to run.
         case when dso like '[JIT] %' then '[JIT]' when $match_dso or symbol is null then dso end as dso,
         coalesce(sum(samples) filter (where not is_after), 0) as before_samples,
         coalesce(sum(samples) filter (where is_after), 0) as after_samples,
         coalesce(sum(period) filter (where not is_after) / max(runs) filter (where not is_after), 0) as before_period,
         coalesce(sum(period) filter (where is_after) / max(runs) filter (where is_after), 0) as after_period
  from (
    select recording, event, symbol, dso, count(*) as samples, sum(period) as period
    from samples where $filters group by 1, 2, 3, 4
  )
  join diff_sides using (recording)
  group by 1, 2, 3
),
shares as (
  select *,
         percent(before_period, sum(before_period) over whole) as before_percent,
         percent(after_period, sum(after_period) over whole) as after_percent,
         percent(before_samples + after_samples, sum(before_samples + after_samples) over whole) as pooled,
         1.0 / nullif(sum(before_samples) over whole, 0) + 1.0 / nullif(sum(after_samples) over whole, 0) as scarcity
  from functions
  window whole as (partition by event)
)
select event, symbol, dso, before_percent, after_percent, after_percent - before_percent as delta,
       abs(after_percent - before_percent) >= $min_delta
         and abs(after_percent - before_percent) > 4 * sqrt(pooled * (100 - pooled) * scarcity) as significant,
       before_period, after_period, percent(after_period - before_period, before_period) as period_change,
       before_samples, after_samples
from shares
order by event, abs(delta) desc, delta desc, symbol, dso;
