-- Which code causes page faults, and in which memory.
--
-- record: perf record -d -c 1 -e page-faults
-- needs: page faults
-- filters: all
-- column: event: The event
-- column: comm: The thread's name
-- column: symbol: The function
-- column: dso: Its file
-- column: faults: Faults, as the sum of the samples' periods
-- column: percent: Their share of the event's faults
-- column: pages: Different 4 KiB pages among the samples; NULL without addresses
-- column: memory: `file`, `heap`, `stack`, `anonymous`, or `other` for what the kernel maps; NULL without `-d`
-- column: path: The file, or the mapping's name
-- column: mapped_by: The thread that mapped it; NULL if it was there from the start, or if several may have
-- column: recording: The recording
with faults as (
  select recording, event, comm, symbol, dso, map_id, addr >> 12 as page, sum(period) as faults
  from samples
  where event ~ '^((page|minor|major)-faults|faults|exceptions:page_fault)' and $filters
  group by 1, 2, 3, 4, 5, 6, 7
),
mappings as (
  select map_id, path, case when time is not null and not has_other_mappers then tid end as mapped_by,
         case when path = '[heap]' then 'heap' when path like '[stack%' then 'stack'
              when path ~ '^(//anon|\[anon|/dev/zero|/anon_hugepage|/SYSV)' then 'anonymous'
              when path like '/%' then 'file' else 'other' end as memory
  from mmaps
)
select event, comm, symbol, dso, sum(faults) as faults,
       percent(sum(faults), sum(sum(faults)) over (partition by recording, event)) as percent,
       nullif(count(distinct page), 0) as pages, memory, path, mapped_by, recording
from faults left join mappings using (map_id)
group by recording, event, comm, symbol, dso, memory, path, mapped_by
order by recording, event, faults desc, comm, symbol, dso, path, mapped_by;
