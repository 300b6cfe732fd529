-- The devices' addresses, ports and registers that made KVM's guests wait, like `perf kvm stat report --event mmio` or `ioport`.
--
-- record: perf kvm stat record -p PID
-- param: vcpu integer: only this CPU of the guests
-- filters: time pid tid comm cpu
-- column: space: `mmio` for a device's memory, `port` or `msr`
-- column: address: The guest's physical address, or the number of the port or the register
-- column: is_write: Whether the guest wrote
-- column: accesses: How often
-- column: total_time duration: Nanoseconds that they took, where that was seen
-- column: min_time duration: Nanoseconds of the shortest
-- column: avg_time duration: Nanoseconds of one, on average
-- column: max_time duration: Nanoseconds of the longest
-- column: recording: The recording
select space, address, is_write, count(*) as accesses, sum(duration) as total_time, min(duration) as min_time,
       cast(round(avg(duration)) as bigint) as avg_time, max(duration) as max_time, recording
from vm_accesses
where ($vcpu is null or vcpu = $vcpu) and $filters
group by recording, space, address, is_write
order by recording, accesses desc, space, address, is_write;
