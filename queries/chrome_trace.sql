-- Slices and system calls as a timeline. Add `-o x.json`, and open that in Perfetto's viewer.
--
-- record: perf sched record, or perf record -e 'raw_syscalls:*' --switch-events --sample-cpu
-- param: recording text: only this recording; by default the first
-- filters: time=start_time pid tid comm cpu
-- column: name: The thread or the system call
-- column: cat: `sched`, `syscall`, or `__metadata` for the name of a track
-- column: ph: `X` for a stretch of time, `M` for a name
-- column: ts: Its start, in microseconds
-- column: dur: Its length, in microseconds
-- column: pid: The process; CPUs are the threads of one that does not exist
-- column: tid: The thread
-- column: args: What the viewer shows beside it
with slices as (
  select *, 0x40000001 + coalesce(cpu, 0x10000 + tid) as track,
         coalesce('CPU ' || cpu, 'running ' || tid) as track_name
  from sched_slices
  where duration is not null and tid <> 0 and $filters
),
entries as (
  select recording, coalesce(comm, ':' || tid) as name, 'sched' as cat, start_time, duration,
         0x40000000 as pid, track as tid, 'tid ' || tid || ', then ' || end_state as note
  from slices
  union all
  select recording, coalesce(name, 'syscall ' || number), 'syscall', start_time, duration, pid, tid,
         'returned ' || coalesce(error, cast(result as text))
  from syscall_spans where duration is not null and $filters
  union all
  select distinct recording, 'thread_name', '__metadata', 0, 0, 0x40000000, track, track_name from slices
  union all
  select distinct recording, 'process_name', '__metadata', 0, 0, 0x40000000, 0x40000000, 'CPUs' from slices
  union all
  select recording, unnest(case when pid = tid then ['thread_name', 'process_name'] else ['thread_name'] end),
         '__metadata', 0, 0, pid, tid, comm
  from threads
  where comm is not null and thread_id in (select thread_id from syscall_spans where $filters)
)
select name, cat, case cat when '__metadata' then 'M' else 'X' end as ph,
       start_time / 1e3 as ts, duration / 1e3 as dur, pid, tid, named_struct('name', note) as args
from entries
where recording in (
  select recording from recordings where recording = $recording or ($recording is null and recording_index = 0)
)
order by start_time, pid, tid, name, duration desc, note;
