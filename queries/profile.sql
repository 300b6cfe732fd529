-- Each sample with its time, thread and stack. Add `-o x.json.gz` for the Firefox Profiler.
--
-- record: perf record -g
-- needs: samples with a time
-- param: event stack_event: the event; by default the one with the most stacks
-- filters: time pid tid comm cpu
-- column: elapsed duration: Nanoseconds since the first sample
-- column: pid: The process
-- column: tid: The thread
-- column: comm: The thread's name
-- column: stack: The functions, leaf first; without a stack, the one that ran. If the event is one for each kind of core, those are the roots
-- column: period: How many events the sample stands for
-- column: recording: The recording
select elapsed, pid, tid, comm, case when $event_is_hybrid then array_append(frames, event) else frames end as stack, period, recording
from (select *, coalesce(stack, [coalesce(symbol, '[' || trim(dso, '[]') || ']')]) as frames from samples)
where event = $event and elapsed is not null and $filters
order by recording, elapsed;
