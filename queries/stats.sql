-- Records by type, and samples by event, like `perf report --stats`.
--
-- record: perf record
-- filters: time pid tid cpu event
-- column: type: The record type
-- column: event: For samples, their event
-- column: records: How many
-- column: percent: Their share of all records
-- column: bytes: Their size together
-- column: recording: The recording
select type, event, count(*) as records,
       percent(count(*), sum(count(*)) over (partition by recording)) as percent,
       sum(size) as bytes, recording
from (
  select recording, type, type_id, size, case when type = 'SAMPLE' then event end as event from records where $filters
)
group by recording, type_id, type, event
order by recording, type_id, event;
