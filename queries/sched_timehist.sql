-- Each time a thread left a CPU, with its wait, delay and run time, like `perf sched timehist`.
--
-- record: perf sched record, or perf record -e sched:sched_switch -e sched:sched_waking --switch-events --sample-cpu
-- filters: time=end_time pid tid comm cpu
-- column: time: When it left the CPU
-- column: cpu: The CPU
-- column: tid: The thread; 0 is idle
-- column: comm: Its name
-- column: wait duration: Nanoseconds since it left a CPU before this slice
-- column: delay duration: Nanoseconds of that wait for which it was runnable
-- column: duration duration: Nanoseconds for which it then ran
-- column: end_state: How it left
-- column: waker_tid: Who woke it
-- column: recording: The recording
select end_time as time, cpu, tid, comm, wait, delay, duration, end_state, waker_tid, recording
from sched_slices
where end_time is not null and $filters
order by recording, time, cpu, tid;
