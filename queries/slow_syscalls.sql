-- System calls that took long, the longest first.
--
-- record: perf record -e 'raw_syscalls:*'
-- param: min duration = 1ms: leave out shorter calls
-- param: name text: only this system call
-- filters: time=start_time pid tid comm cpu
-- column: start_time: When it was called
-- column: duration duration: Nanoseconds until it returned
-- column: tid: The thread
-- column: comm: Its name
-- column: name: The system call
-- column: result: What it returned
-- column: error: The name of its error
-- column: args: Its arguments
-- column: recording: The recording
select start_time, duration, tid, comm, name, result, error, args, recording
from syscall_spans
where duration >= $min and ($name is null or name = $name) and $filters
order by recording, duration desc, start_time, tid;
