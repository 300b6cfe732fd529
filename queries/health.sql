-- How far to trust a recording, and what to record differently.
--
-- record: perf record
-- column: problem: `lost`, `throttled`, `damage`, `unknown symbols` or `short stacks`
-- column: subject: The event or file that it concerns; NULL for the whole recording
-- column: count: Records lost, throttlings, bytes skipped, or samples
-- column: percent: The same as a share of all samples, or of all bytes
-- column: advice: The cause and what to do; NULL if there is no such problem
-- column: recording: The recording
with unknown as (
  select recording, dso, dso_path, count(*) as samples
  from samples where symbol is null and ip is not null
  group by 1, 2, 3
),
findings as (
  select recording, 1 as place, 'lost' as problem, cast(null as text) as subject, lost as count,
         case when lost > 0 then 'the buffers were full; record with a larger -m or a lower -F' end as advice
  from recordings
  union all
  select recording, 2, 'throttled', null, count(type),
         case when count(type) > 0 then 'the kernel paused sampling; record with a lower -F or a larger -c' end
  from recordings left join (select recording, type from lost where type = 'THROTTLE') using (recording)
  group by recording
  union all
  select recording, 3, 'damage', null, skipped_bytes, damage from recordings
  union all
  select unknown.recording, 4, 'unknown symbols', dso, samples,
         case when dso is null then 'no recorded mapping holds these addresses; MMAP records were lost or hidden'
              when status = 'ok' then 'its symbols do not cover these addresses'
              else coalesce(status, 'memory that is not a file') end
  from unknown
  left join (select recording, path, min(status) as status from dsos group by 1, 2) as files
    on files.recording = unknown.recording and path = dso_path
  union all
  select recording, 5, 'short stacks', null, count(*), stack_status
  from samples where stack_truncated
  group by recording, stack_status
)
select problem, subject, count,
       percent(count, case problem when 'damage' then size when 'lost' then samples + lost else samples end) as percent,
       advice, recording
from findings join recordings using (recording)
order by recording, place, count desc, subject, advice;
