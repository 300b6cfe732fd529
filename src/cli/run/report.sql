-- The sections of `perf-sql --report FILE.html`. Change a copy, and run it with `-f`.
--
-- Each result is a section. The first line of the comment above it is its title. With `only with:`, it is left out if it has
-- no rows, and does not run unless the recording has the table that is named there.

-- Recording
select recording, duration, samples, lost, host, kernel, arch, cpus, cpu_model, perf_version, command_line
from recordings
order by recording_index;

-- Health
-- How far to trust the figures, worst first. Of unknown symbols and short stacks, shares under 1% are left out.
select problem, subject, count, percent, advice, event, recording
from health
where problem not in ('unknown symbols', 'short stacks') or percent >= 1
order by count > 0 desc, percent desc, recording, problem, subject, event;

-- What changed
-- The 100 functions whose share changed most, from the first recording to the others.
-- only with: two recordings
select symbol, dso, before_percent, after_percent, delta, significant, period_change, before_samples, after_samples, event
from diff
where before_percent is not null and after_percent is not null
order by abs(delta) desc, symbol
limit 100;

-- Changed stacks
-- only with: two recordings
select * from diff_folded qualify max(before_period) over () > 0 and max(after_period) over () > 0;

-- Contended cache lines
-- The 100 worst.
-- only with: mem_samples
select cacheline, hitm_percent, sharing, data_symbol, records, loads, stores, local_hitm, remote_hitm, total_peer, recording
from c2c
where rank <= 100
order by recording, rank;

-- Who touches them
-- The accesses to the 10 worst lines.
-- only with: mem_samples
select cacheline, line_offset, coalesce(data_field, data_member) as member, symbol, comm, tid, sum(loads) as loads,
       sum(stores) as stores, sum(local_hitm) as local_hitm, sum(remote_hitm) as remote_hitm, source_file, source_line, rank,
       recording
from c2c_detail
where rank <= 10
group by all
order by recording, rank, line_offset, loads + stores desc, tid, symbol, source_line;

-- Timeline and stacks
-- Drag over the timeline or choose a thread to narrow the flame graph, and click a frame to zoom.
-- only with: samples
-- filters: all
select recording, event, pid, tid, comm, elapsed, coalesce(stack, [coalesce(symbol, '[' || trim(dso, '[]') || ']')]) as stack, period
from samples
where $filters;

-- Hot functions
-- The 100 with the largest share of their own, for each event.
-- only with: samples
select percent, samples, symbol, dso, period, event, recording
from hotspots
qualify row_number() over (partition by recording, event order by period desc, samples desc, symbol, dso) <= 100
order by recording, sum(samples) over (partition by recording, event) desc, event, period desc, symbol, dso;

-- Source
-- The sampled lines of the five hottest functions that have their source here, with three lines around each.
-- only with: samples
-- param: event one_event: the event
-- filters: time pid tid comm cpu
with lines as materialized (
  select function_id, symbol, dso, source_file, source_line, count(*) as samples, sum(period) as period
  from samples
  where event = $event and function_id is not null and $filters
  group by all
),
hot as (
  select function_id, symbol, dso, sum(period) as total from lines group by all order by total desc, symbol limit 20
),
listing as (
  select * from hot join source_lines using (function_id) left join lines using (function_id, symbol, dso, source_file, source_line)
  where source is not null
  qualify max(samples) over (partition by function_id, source_file order by source_line
                             range between 3 preceding and 3 following) > 0
)
select percent(coalesce(period, 0), total) as percent, coalesce(samples, 0) as samples, source_line, source, source_file,
       symbol, dso, function_id, recording
from listing
qualify dense_rank() over (order by total desc, function_id) <= 5
order by total desc, function_id, sum(period) over (partition by function_id, source_file) desc, source_file, source_line;

-- Wall-clock time
-- Where threads ran, waited for a CPU, or were blocked.
-- only with: sched.sched_switch
select stack, period, state, recording from wall_clock;

-- Waiting for a CPU
-- only with: sched.sched_switch
select * exclude (thread_id, max_delay_end) from sched_latency;

-- Locks
-- The locks that threads waited for, worst first.
-- only with: lock_waits
select * exclude (lock_id, is_idle) from locks;

-- System calls
-- only with: syscall_spans
select * from syscall_summary;

-- Allocations
-- only with: allocations
select * from allocation_sites;

-- Interrupts and work queues
-- only with: kernel_work
select * from kwork;

-- Exits of guests
-- only with: vm_exits
select * from kvm_exits;

-- Counters
-- only with: counters
select * from stat;

-- Events
-- only with: samples
select event, samples, frequency, period as fixed_period, array_to_string(fields, ' ') as fields, recording
from events
where samples > 0
order by recording, samples desc;
