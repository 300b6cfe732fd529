-- Samples and task events in time order. Start-up records come first, and equal times keep file order.
--
-- record: perf record, with --switch-events and --sample-cpu for more
-- param: event text: only this event, or a record type such as FORK
-- filters: time pid tid comm cpu
-- column: time: The time. Start-up records take the first time and closing ones the last
-- column: cpu: The CPU
-- column: pid: The process
-- column: tid: The thread
-- column: comm: Its name at that time
-- column: event: A sample's event, or the type of another record
-- column: detail: Where a sample fell, a tracepoint's fields, or what happened
-- column: time_known: Whether the record itself has that time
-- column: recording: The recording
select time, cpu, pid, tid, comm, event, detail, time_known, recording
from trace_records
where $filters
  and ($event is null or lower($event) in (
    lower(event), split_part(lower(event), ':', 1),
    -- The `cycles` of `cpu_core/cycles/P`.
    regexp_replace(lower(event), '^[^/]*/(?:cpu-(cycles)|([^/,:]+)).*', '\1\2'),
    -- And its `cycles:P`.
    regexp_replace(lower(event), '^[^/]*/(?:cpu-(cycles)|([^/,:]+))[^/:]*(?::(\w+))?/(\w*)$', '\1\2:\3\4')))
order by time, sequence;
