-- Each block request from its issue to its completion, paired by device and sector.
--
-- record: perf record -a -e block:block_rq_issue -e block:block_rq_complete
-- tracepoint: block.block_rq_issue: dev bigint, sector bigint, nr_sector bigint, rwbs text
-- tracepoint: block.block_rq_complete: dev bigint, sector bigint, nr_sector bigint
-- filters: time pid tid comm cpu
-- column: start_time: When it was issued
-- column: duration duration: Nanoseconds until it completed; NULL if that was not recorded, or records were lost meanwhile
-- column: device: The device, as MAJOR:MINOR
-- column: operation: The kernel's letters, as in `R` or `WS`
-- column: sector: Its first sector
-- column: bytes: Its size
-- column: comm: The thread that issued it
-- column: pid: The process that issued it
-- column: tid: The thread
-- column: cpu: Its CPU
-- column: recording: The recording
with steps as (
  select recording, time, sample_id, dev, sector, nr_sector, rwbs, false as is_end,
         common_comm as comm, common_pid as pid, common_tid as tid, cpu
  from block.block_rq_issue
  union all
  select recording, time, sample_id, dev, sector, nr_sector, null, true, null, null, null, null
  from block.block_rq_complete
  union all
  select recording, coalesce(resumed, time), null, null, null, null, null, null, null, null, null, null
  from lost where type = 'LOST' and exists (select 1 from block.block_rq_issue)
),
-- A request can complete on any CPU, so a loss on any may hide its end.
counted as (
  select *, count(*) filter (where is_end is null) over (partition by recording order by time) as losses from steps
),
paired as (
  select *, case when lead(is_end) over request and lead(losses) over request = losses
                 then lead(time) over request end as end_time
  from counted
  -- A flush has no sectors to be told apart by.
  where nr_sector > 0
  window request as (partition by recording, dev, sector order by time, sample_id)
)
select time as start_time, end_time - time as duration, (dev >> 20) || ':' || (dev & 0xfffff) as device,
       rwbs as operation, sector, nr_sector * 512 as bytes, comm, pid, tid, cpu, recording
from paired
where not is_end and $filters
order by recording, time, sample_id;
