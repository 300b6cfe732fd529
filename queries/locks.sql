-- The locks that threads waited for, worst first, like `perf lock contention` with futexes beside the kernel's locks.
--
-- A futex counts as a lock if its waiters expect the value of a held mutex or read-write lock, as glibc, musl and Rust
-- write it. The others are condition variables, semaphores, barriers and joins, on which threads wait when they are idle.
-- The writers of Rust's `RwLock` wait on a counter, and so are among those too.
--
-- record: perf record -d --call-graph dwarf -e 'syscalls:sys_*_futex' -e sched:sched_waking, or perf lock record
-- needs: waits for a lock (-p idle=true shows those on other futexes)
-- param: idle boolean = false: whether to show the other futexes too
-- filters: time=start_time pid tid comm cpu
-- column: lock_address: Its address; the lowest, if it is mapped at several
-- column: lock_name: The static object that holds it
-- column: kind: `futex`, `pi-futex`, or the kind of a lock of the kernel
-- column: waits: How often a thread waited for it
-- column: total_wait duration: Nanoseconds of all waits whose length is known
-- column: max_wait duration: Nanoseconds of the longest
-- column: avg_wait duration: Nanoseconds of one, on average
-- column: waiter: The commonest function that waited
-- column: releaser: The commonest function that woke a waiter
-- column: threads: How many threads waited
-- column: unfinished: Waits whose end was not seen
-- column: is_idle: Whether it is one of the other futexes
-- column: pid: The process that waited; NULL if several did
-- column: lock_id: The lock in `lock_waits`
-- column: recording: The recording
with kinds as (
  select min(lock_address) as lock_address, min(lock_name) as lock_name,
         case when min(kind) = max(kind) then min(kind) else split_part(min(kind), ':', 1) end as kind, count(*) as waits,
         sum(duration) as total_wait, max(duration) as max_wait, cast(round(avg(duration)) as bigint) as avg_wait,
         mode(caller) as waiter, mode(waker_caller) as releaser, count(distinct thread_id) as threads,
         count(*) - count(duration) as unfinished, is_idle,
         case when min(pid) = max(pid) then min(pid) end as pid, lock_id, recording,
         max(futex_value) between 1 and 0x3fffffff and is_idle as is_counter
  from (select *, coalesce(futex_value not in (2, 3) and futex_value not between 0x40000000 and 0xfffffffe, false) as is_idle
        from lock_waits where error is distinct from 'EAGAIN' and $filters)
  group by recording, lock_id, is_idle
),
-- A counter passes through the values of a held lock. Memory that was a semaphore at another time does not.
locks as (
  select * exclude (is_counter) replace (is_idle or bool_or(is_counter) over (partition by recording, lock_id) is true as is_idle)
  from kinds
)
select * from locks where $idle or not is_idle
order by recording, total_wait desc nulls last, waits desc, lock_address, lock_id;
