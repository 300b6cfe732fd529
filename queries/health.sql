-- How far to trust a recording, and what to record differently.
--
-- record: perf record
-- column: problem: `lost`, `throttled`, `damage`, `trace gaps`, `corrupt trace`, `unknown core`, `undecoded trace`, `map timeouts`, `unknown symbols` or `short stacks`
-- column: subject: The file or event that it concerns; NULL for the whole recording
-- column: count: Records lost, throttlings, bytes skipped, gaps, processes, samples, or bytes of a trace
-- column: percent: The same as a share of the event's samples, of all samples, or of all bytes
-- column: advice: The cause and what to do; NULL if there is no such problem
-- column: event: The event that the share is of
-- column: recording: The recording
with unknown as (
  select recording, event, dso, dso_path, count(*) as samples
  from samples where symbol is null and ip is not null
  group by 1, 2, 3, 4
),
incidents as (
  select recording, type, event, count(*) as count, sum(count) as records from lost group by 1, 2, 3
),
-- Only these name the event whose samples were lost.
drops as (
  select recording, event, records from incidents where type = 'LOST_SAMPLES' and event is not null and records > 0
),
findings as (
  select recording, 1 as place, 'lost' as problem, cast(null as text) as subject, cast(null as text) as event,
         lost - coalesce(records, 0) as count,
         case when lost > 0 then 'the buffers were full; record with a larger -m or a lower -F' end as advice
  from recordings left join (select recording, sum(records) as records from drops group by 1) using (recording)
  where records is null or lost > records
  union all
  select recording, 1, 'lost', event, event, records, 'the buffers were full; record with a larger -m or a lower -F'
  from drops
  union all
  select recording, 2, 'throttled', event, event, coalesce(count, 0),
         case when count > 0 then 'the kernel paused sampling; record with a lower -F or a larger -c' end
  from recordings left join (select recording, event, count from incidents where type = 'THROTTLE') using (recording)
  union all
  select recording, 3, 'damage', null, null, skipped_bytes, damage from recordings
  union all
  select recording, 4, 'trace gaps', event, null, count,
         case type when 'AUX_TRUNCATED' then 'AUX data was truncated; record with a larger AUX buffer, as in -m ,64M'
                   when 'AUX_PARTIAL' then 'AUX data has holes, as while a guest runs'
                   else 'AUX samples collided; record with a larger -c' end
  from incidents where starts_with(type, 'AUX')
  union all
  select recording, 4, problem, subject, event, sum(count),
         case problem when 'corrupt trace' then 'records of the trace are corrupt or cut, and are left out'
                      when 'unknown core' then 'its data sources are not known, so levels come from event bits, which may not show contention'
                      else 'make samples of it with the perf inject line that opening it prints' end
  from (select *, case problem when 'corrupt trace' then event when 'unknown core' then concat('MIDR ', coalesce(hex(midr), 'unknown'))
                               else kind end as subject,
               case when problem = 'corrupt trace' then dropped
                    when problem = 'unknown core' and source_codes is null then records
                    when problem = 'undecoded trace' and records is null then size end as count
        from traces, unnest(['corrupt trace', 'unknown core', 'undecoded trace']) as problems(problem))
  where count > 0
  group by recording, problem, subject, event
  union all
  select recording, 5, 'map timeouts', null, null, sum(count),
         'perf gave up listing the mappings of a process; record with a larger --proc-map-timeout'
  from incidents where type = 'MAP_TIMEOUT'
  group by recording
  union all
  select unknown.recording, 6, 'unknown symbols', dso, event, samples,
         case when dso is null then 'no recorded mapping holds these addresses; MMAP records were lost or hidden'
              when status = 'ok' then 'its symbols do not cover these addresses'
              else coalesce(status, 'memory that is not a file') end
  from unknown
  left join (select recording, path, min(status) as status from dsos group by 1, 2) as files
    on files.recording = unknown.recording and path = dso_path
  union all
  select recording, 7, 'short stacks', event, event, count(*), stack_status
  from samples where stack_truncated
  group by recording, event, stack_status
)
select problem, subject, count,
       percent(count, case when problem = 'damage' then size
                           when problem = 'lost' then coalesce(own.samples + count, whole.samples + lost)
                           when problem = 'corrupt trace' then own.samples + count
                           when problem not in ('trace gaps', 'undecoded trace', 'map timeouts') then coalesce(own.samples, whole.samples)
                      end) as percent,
       advice, findings.event, findings.recording
from findings
join recordings as whole on whole.recording = findings.recording
left join events as own on own.recording = findings.recording and own.event = findings.event
order by findings.recording, place, count desc, problem, subject, findings.event, advice;
