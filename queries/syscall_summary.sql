-- Calls, errors and time for each system call, like `perf trace -s`.
--
-- record: perf record -e 'raw_syscalls:*'
-- filters: time=start_time pid tid comm cpu
-- column: name: The system call
-- column: calls: How often it was called, unfinished calls too
-- column: errors: How often it failed
-- column: total_time duration: Nanoseconds in the calls whose both ends were seen
-- column: p50 duration: Nanoseconds of the median call
-- column: p99 duration: Nanoseconds at the 99th percentile
-- column: max_time duration: Nanoseconds of the longest call
-- column: number: The call's number
-- column: recording: The recording
select name, count(*) as calls, count(error) as errors, sum(duration) as total_time,
       cast(round(percentiles(duration, [0.5, 0.99])[1]) as bigint) as p50,
       cast(round(percentiles(duration, [0.5, 0.99])[2]) as bigint) as p99,
       max(duration) as max_time, number, recording
from syscall_spans
where $filters
group by recording, number, name
order by recording, total_time desc, calls desc, number;
