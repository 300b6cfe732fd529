-- Who touches each contended line: by offset, instruction and thread, with mean latencies.
--
-- record: perf c2c record
-- param: cacheline integer: only the line at this address
-- param: by total|local|remote|peer: rank by all, local or remote HITMs, or by peer snoops; by default peer on Arm, else total
-- param: line_size 32|64|128|256: bytes in a line, by default the recording's; 128 allows for adjacent-line prefetch
-- filters: all
-- column: cacheline: The line's address, as in `c2c`
-- column: line_offset: Bytes from its start
-- column: data_field: The member of a static object, or else the object
-- column: symbol: The function
-- column: tid: The thread
-- column: loads: Its loads
-- column: stores: Its stores
-- column: local_hitm: Loads that found the line modified in another core of their node
-- column: remote_hitm: Loads that found it modified on another node
-- column: source_file: The instruction's source file
-- column: source_line: Its line
-- column: ip: The instruction's address
-- column: dso: The function's file
-- column: pid: The process
-- column: comm: The thread's name
-- column: records: Its samples
-- column: local_peer: Loads served by a peer cache of this node
-- column: remote_peer: Loads served by a peer cache of another node
-- column: stores_hit: Stores that hit L1
-- column: stores_miss: Stores that missed L1
-- column: stores_unknown: Stores without a level
-- column: percent_local_hitm: Its share of the line's local HITMs
-- column: percent_remote_hitm: Its share of the line's remote HITMs
-- column: percent_local_peer: Its share of the line's local peer snoops
-- column: percent_remote_peer: Its share of the line's remote peer snoops
-- column: percent_stores_hit: Its share of the line's stores that hit
-- column: percent_stores_miss: Its share of the line's stores that missed
-- column: percent_stores_unknown: Its share of the line's stores without a level
-- column: mean_local_hitm: Mean cycles of its local HITMs
-- column: mean_remote_hitm: Mean cycles of its remote HITMs
-- column: mean_local_peer: Mean cycles of its local peer snoops
-- column: mean_remote_peer: Mean cycles of its remote peer snoops
-- column: mean_load: Mean cycles of its other loads
-- column: cpu_count: How many CPUs it ran on
-- column: cpus: Those CPUs
-- column: nodes: Their NUMA nodes
-- column: data_node: The NUMA node of the memory
-- column: physical_lines: How many physical lines it touched
-- column: rank: The line's place in `c2c`
-- column: line_id: The line in `c2c` and `mem_accesses`
-- column: data_type: The type that the instruction touches, on the heap too
-- column: data_member: Its member
-- column: data_path: The member through arrays too
-- column: recording: The recording
with users as (
  select line_id, line_offset, coalesce(data_field, data_symbol) as data_field,
         ip, symbol, dso, source_file, source_line, pid, tid, comm, data_type, data_member, data_path, count(*) as records,
         count(*) filter (where is_load) as loads,
         count(*) filter (where is_store) as stores,
         count(*) filter (where local_hitm) as local_hitm,
         count(*) filter (where remote_hitm) as remote_hitm,
         count(*) filter (where local_peer) as local_peer,
         count(*) filter (where remote_peer) as remote_peer,
         count(*) filter (where store_result = 'hit') as stores_hit,
         count(*) filter (where store_result = 'miss') as stores_miss,
         count(*) filter (where store_result = 'unknown') as stores_unknown,
         avg(weight) filter (where local_hitm) as mean_local_hitm,
         avg(weight) filter (where remote_hitm) as mean_remote_hitm,
         avg(weight) filter (where local_peer) as mean_local_peer,
         avg(weight) filter (where remote_peer) as mean_remote_peer,
         avg(weight) filter (where is_load and not contended) as mean_load,
         array_agg(distinct cpu) filter (where cpu is not null) as cpu_list,
         ranges(array_agg(distinct node)) as nodes,
         min(data_node) as data_node,
         cardinality(array_agg(distinct signed(phys_addr) - line_offset) filter (where phys_addr is not null)) as physical_lines
  from mem_accesses
  where near_contention is not false
    -- A line lies at the same offset in its page wherever it is mapped.
    and ($cacheline is null or cacheline % 4096 = unsigned($cacheline) % 4096)
  group by 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14
)
select cacheline, line_offset, data_field, symbol, tid, u.loads, u.stores, u.local_hitm, u.remote_hitm,
       source_file, source_line, ip, dso, pid, comm, u.records, u.local_peer, u.remote_peer,
       u.stores_hit, u.stores_miss, u.stores_unknown,
       percent(u.local_hitm, line.local_hitm) as percent_local_hitm,
       percent(u.remote_hitm, line.remote_hitm) as percent_remote_hitm,
       percent(u.local_peer, line.local_peer) as percent_local_peer,
       percent(u.remote_peer, line.remote_peer) as percent_remote_peer,
       percent(u.stores_hit, line.stores_hit) as percent_stores_hit,
       percent(u.stores_miss, line.stores_miss) as percent_stores_miss,
       percent(u.stores_unknown, line.stores_unknown) as percent_stores_unknown,
       mean_local_hitm, mean_remote_hitm, mean_local_peer, mean_remote_peer, mean_load,
       cardinality(cpu_list) as cpu_count, ranges(cpu_list) as cpus, nodes, u.data_node, u.physical_lines,
       rank, line_id, data_type, data_member, data_path, recording
from (select *, row_number() over (order by recording, rank) as place from c2c) line
join users u using (line_id)
where $cacheline is null or cacheline = $cacheline
order by place, line_offset, local_hitm + remote_hitm + local_peer + remote_peer desc, tid, ip, comm;
