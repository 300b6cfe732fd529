-- Samples over time, in buckets with bars.
--
-- record: perf record -T
-- needs: such samples with a time
-- param: bucket duration: the length of a bucket; by default one that gives 10 to 50 of them
-- filters: all
-- column: event: The event
-- column: elapsed duration: Nanoseconds from the first sample to the bucket's start
-- column: samples: Samples in the bucket
-- column: period: The sum of their periods
-- column: bar: The period, against the event's fullest bucket
-- column: recording: The recording
with scale as (
  select recording, duration,
         greatest(1, coalesce($bucket, cast(case
           when duration < 5 * decade then decade / 10 else decade / 2 end as bigint))) as width
  from (select recording, duration, power(10.0, floor(log10(greatest(duration, 1)))) as decade from recordings)
  where duration is not null
),
counted as (
  select recording, event, elapsed / width * width as elapsed, 1 as samples, period, width
  from samples join scale using (recording)
  where elapsed is not null and $filters
  -- Quiet buckets get a row too, up to a number that anyone could read.
  union all
  select recording, event, unnest(range(0, least(duration + 1, 10000 * width), width)), 0, 0, width
  from events join scale using (recording)
  where samples > 0
)
select event, elapsed, sum(samples) as samples, sum(period) as period,
       bar(sum(period), max(sum(period)) over (partition by recording, event)) as bar,
       recording
from counted
where $filters(event)
  and ($since is null or start_time(recording) + elapsed + width > $since)
  and ($until is null or start_time(recording) + elapsed < $until)
group by recording, event, elapsed
order by recording, event, elapsed;
