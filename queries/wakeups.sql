-- Who wakes whom. An interrupt's wakeup counts for the thread that it interrupted.
--
-- record: perf sched record, or perf record -e sched:sched_switch -e sched:sched_waking --switch-events --sample-cpu
-- filters: time=start_time pid tid comm cpu
-- column: waker_tid: The thread that was running; 0 is idle
-- column: waker_comm: Its last name
-- column: tid: The thread that it woke
-- column: comm: Its last name
-- column: wakeups: Wakeups after which the thread got a CPU
-- column: avg_delay duration: Nanoseconds until it did, on average
-- column: max_delay duration: Nanoseconds of the longest such delay
-- column: recording: The recording
select waker_tid, waker.comm as waker_comm, s.tid, woken.comm, count(*) as wakeups,
       cast(round(avg(delay)) as bigint) as avg_delay, max(delay) as max_delay, s.recording
from (select * from sched_slices where $filters) s
left join threads waker on waker.thread_id = s.waker_thread_id
left join threads woken on woken.thread_id = s.thread_id
where waker_tid is not null
group by s.recording, s.waker_thread_id, s.thread_id, waker_tid, waker.comm, s.tid, woken.comm
order by recording, wakeups desc, waker_tid, tid, s.waker_thread_id, s.thread_id;
