-- Each time a thread left a CPU, with its wait, delay and run time, like `perf sched timehist`.
--
-- record: perf sched record
-- param: tid integer: only this thread
-- param: cpu integer: only this CPU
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
where end_time is not null and ($tid is null or tid = $tid) and ($cpu is null or cpu = $cpu)
order by recording, time, cpu, tid;
