-- Each function's period in each run, matched across builds. `regressions` builds on it.
--
-- Symbols match without Rust's hash and the compiler's suffixes, and files without their version or hash. Files
-- that even so occur on one side only count as one file, so a function is followed into a renamed one.
--
-- record: perf record, before the change and after
-- needs: counterpart to compare with
-- param: before text: a LIKE pattern for the recordings before the change; by default the first
-- param: after text: a LIKE pattern for those after it; by default all others
-- filters: all
-- column: event: The event
-- column: symbol: The function, without suffixes
-- column: dso: Its file; of several that match, the busiest after the change, or else before
-- column: recording: The recording; one without samples of the function has no row
-- column: is_after: Whether that is from after the change
-- column: period: The function's period there
-- column: sampling_variance: The variance that sampling alone gives that period
with named as (
  select event, recording, is_after, period, sampling_variance,
         -- Such as ::h0123456789abcdef, .isra.0.cold, .llvm.123 and " [clone .part.0]".
         regexp_replace(symbol, '(::h[0-9a-f]{16}|( \[clone | \()?\.(cold|localalias|(cold|constprop|isra|llvm|lto_priv|part|__uniq)\.\d+)[\])]?)+$', '') as symbol,
         -- Generated code is named after its process, which differs from run to run.
         case when dso like '[JIT] %' or dso like 'jitted-%.so' then '[JIT]' else dso end as dso
  from (
    select recording, event, symbol, dso, sum(period) as period,
           sum(cast(period as double) * period) as sampling_variance
    from samples
    where $filters
    group by 1, 2, 3, 4
  )
  join diff_sides using (recording)
),
unversioned as (
  -- Such as the hash of libstd-0123456789abcdef.so, and the numbers of libfoo-1.2.so, libz.so.1 and python3.11.
  select *, regexp_replace(dso, '-[0-9a-f]{16}|[-.]\d+|\d+(\.\d+)+', '', 'g') as stem from named
),
matched as (
  select *, case when stem is null or min(is_after) over file <> max(is_after) over file then stem else '*' end as family
  from unversioned
  window file as (partition by stem)
),
labelled as (
  select event, symbol, recording, is_after, period, sampling_variance,
         first_value(dso) over (partition by event, symbol, family order by is_after desc, period desc, dso) as dso
  from matched
)
select event, symbol, dso, recording, is_after, sum(period) as period, sum(sampling_variance) as sampling_variance
from labelled
group by 1, 2, 3, 4, 5
order by event, symbol, dso, is_after, recording;
