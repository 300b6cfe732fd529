-- Why KVM's guests left their CPUs, and how long the host kept them, like `perf kvm stat report`.
--
-- record: perf kvm stat record -p PID
-- param: vcpu integer: only this CPU of the guests
-- filters: time=start_time pid tid comm cpu
-- column: reason: Why, as the kernel names it
-- column: exits: How often
-- column: exits_percent: Their share of all exits
-- column: total_time duration: Nanoseconds until the guest ran again, where that was seen
-- column: time_percent: Their share of all such time
-- column: min_time duration: Nanoseconds of the shortest exit
-- column: avg_time duration: Nanoseconds of an exit, on average
-- column: max_time duration: Nanoseconds of the longest exit
-- column: unfinished: Exits whose end was not seen
-- column: reason_code: The number behind `reason`
-- column: recording: The recording
select reason, count(*) as exits, percent(count(*), sum(count(*)) over whole) as exits_percent,
       sum(duration) as total_time, percent(sum(duration), sum(sum(duration)) over whole) as time_percent,
       min(duration) as min_time, cast(round(avg(duration)) as bigint) as avg_time, max(duration) as max_time,
       count(*) - count(duration) as unfinished, reason_code, recording
from vm_exits
where ($vcpu is null or vcpu = $vcpu) and $filters
group by recording, reason, reason_code
window whole as (partition by recording)
order by recording, exits desc, reason, reason_code;
