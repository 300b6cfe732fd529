-- What got slower or faster: the period of a run, in total and by function, with a confidence interval.
--
-- Each event's total comes first, and then its functions, from the greatest growth down. The interval is Welch's,
-- from the spread between runs. Where runs are too few for that to say much, it comes from the most extreme runs,
-- sampling noise and `noise_percent`. The intervals of an event's functions hold all at once (Bonferroni).
--
-- record: perf record, best five times or more on each side, taking turns
-- needs: counterpart to compare with
-- param: before text: a LIKE pattern for the recordings before the change; by default the first
-- param: after text: a LIKE pattern for those after it; by default all others
-- param: confidence number = 99: the confidence of the intervals, in percent; at least 90
-- param: noise_percent number = 25: by how much two runs of the same program may differ, beyond sampling noise
-- filters: all
-- column: event: The event
-- column: is_total: Whether the row is the event's total
-- column: symbol: The function, without the compiler's suffixes; NULL for the total and for unknown code
-- column: dso: Its file, as named after the change if it ran there; NULL for the total
-- column: before_period period: Its period in a run before, on average; NULL if that side did not record the event
-- column: after_period period: Its period in a run after
-- column: change_percent: The growth, in percent of `before_period`; NULL if that is 0
-- column: low_percent: The least growth that fits the runs
-- column: high_percent: The greatest
-- column: significant: Whether the interval leaves out 0
-- column: before_spread_percent: The standard deviation of the runs before, in percent of their mean; NULL for one run
-- column: after_spread_percent: That of the runs after
-- column: before_runs: The recordings before that have the event
-- column: after_runs: Those after
with runs as (
  select event, grouping(symbol) = 1 as is_total, symbol, dso, is_after,
         cast(sum(period) as double) as period, sum(sampling_variance) as sampling
  from diff_runs
  group by grouping sets ((event, recording, is_after), (event, recording, is_after, symbol, dso))
),
sides as (
  select event, nullif(count(*) filter (where not is_after), 0) as n0, nullif(count(*) filter (where is_after), 0) as n1
  from events join diff_sides using (recording)
  group by 1
),
-- From here on, 0 is before and 1 is after. A run that lacks a function has no row, and counts as a period of 0.
moments as (
  select event, is_total, symbol, dso, n0, n1,
         coalesce(sum(period) filter (where not is_after), 0) / n0 as mean0,
         coalesce(sum(period) filter (where is_after), 0) / n1 as mean1,
         coalesce(sum(period * period) filter (where not is_after), 0) as squares0,
         coalesce(sum(period * period) filter (where is_after), 0) as squares1,
         coalesce(sum(sampling) filter (where not is_after), 0) / n0 as sampling0,
         coalesce(sum(sampling) filter (where is_after), 0) / n1 as sampling1,
         case when count(*) filter (where not is_after) = n0 then min(period) filter (where not is_after) else 0 end as min0,
         case when count(*) filter (where is_after) = n1 then min(period) filter (where is_after) else 0 end as min1,
         coalesce(max(period) filter (where not is_after), 0) as max0,
         coalesce(max(period) filter (where is_after), 0) as max1
  from runs join sides using (event)
  group by event, is_total, symbol, dso, n0, n1
),
spreads as (
  select *,
         abs(squares0 - n0 * mean0 * mean0) / nullif(n0 - 1, 0) as variance0,
         abs(squares1 - n1 * mean1 * mean1) / nullif(n1 - 1, 0) as variance1,
         -- The chance of a false alarm is shared among the functions. The total has its own.
         (1 - $confidence / 100.0) / count(*) over (partition by event, is_total) as p
  from moments
  where assert($confidence >= 90 and $confidence < 100, 'confidence must be at least 90 and below 100')
    and assert($noise_percent >= 0, 'noise_percent must not be negative')
),
errors as (
  -- The squared error of each mean, never below the sampling noise. A single run borrows the other side's spread.
  select *,
         greatest(coalesce(variance0, variance1), sampling0) / n0 as error0,
         greatest(coalesce(variance1, variance0), sampling1) / n1 as error1,
         sqrt(-2 * ln(p / 2)) as r
  from spreads
),
freedom as (
  select *,
         case when n0 > 1 and n1 > 1
              then power(error0 + error1, 2) / nullif(error0 * error0 / (n0 - 1) + error1 * error1 / (n1 - 1), 0)
              else nullif(n0 + n1 - 2, 0) end as df,
         -- The normal quantile for the two-sided p (Abramowitz and Stegun, 26.2.22).
         r - (2.30753 + 0.27061 * r) / (1 + 0.99229 * r + 0.04481 * r * r) as z
  from errors
),
margins as (
  -- Student's quantile, within 0.6%: a series in the far tail, where y is small, and else a transform of z.
  select *,
         sqrt(df * case when y < 0.6 then 1 / y + (y / (2 * df + 8) - 1) * (df + 1) / (df + 2)
                        else exp(z * z * (df - 1.5) / power(df - 1, 2)) - 1 end) * sqrt(error0 + error1) as welch,
         z * sqrt(sampling0 + sampling1) + $noise_percent / 100.0 * least(mean0, mean1) as allowance
  from (select *, power(p * sqrt(pi() / 2 * sqrt(df * df + df + 0.5)), 2.0 / df) as y from freedom)
),
intervals as (
  -- The tighter bound holds. With one run on each side, `welch` is NULL and drops out.
  select *,
         greatest(mean1 - mean0 - welch, min1 - max0 - allowance) as low,
         least(mean1 - mean0 + welch, max1 - min0 + allowance) as high
  from margins
)
select event, is_total, symbol, dso,
       cast(round(mean0) as bigint) as before_period, cast(round(mean1) as bigint) as after_period,
       percent(mean1 - mean0, mean0) as change_percent,
       percent(case when low < -mean0 then -mean0 else low end, mean0) as low_percent,
       percent(high, mean0) as high_percent,
       low > 0 or high < 0 as significant,
       percent(sqrt(variance0), mean0) as before_spread_percent, percent(sqrt(variance1), mean1) as after_spread_percent,
       coalesce(n0, 0) as before_runs, coalesce(n1, 0) as after_runs
from intervals
order by event, is_total desc, after_period - before_period desc, symbol, dso;
