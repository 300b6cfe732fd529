-- Every contended cache line, worst first, like the first table of `perf c2c report`.
--
-- record: perf c2c record
-- param: by total|local|remote|peer: rank by all, local or remote HITMs, or by peer snoops; by default peer on Arm, else total
-- param: line_size 32|64|128|256: bytes in a line, by default the recording's; 128 allows for adjacent-line prefetch
-- filters: all
-- column: cacheline: The line's address; the lowest, if it is mapped at several
-- column: records: Samples that touched it
-- column: loads: Those that read
-- column: stores: Those that wrote
-- column: local_hitm: Loads that found it modified in another core of their node
-- column: remote_hitm: Loads that found it modified on another node
-- column: hitm_percent: Its share of what the lines are ranked by
-- column: sharing: `false`, `true`, `mixed` or `unknown`; see the function `sharing`
-- column: data_symbol: The object that contended loads read
-- column: total_hitm: Local and remote HITMs
-- column: local_peer: Loads served by a peer cache of this node
-- column: remote_peer: Loads served by a peer cache of another node
-- column: loads_lfb: Loads served by a fill buffer
-- column: loads_l1: Loads served by L1
-- column: loads_l2: Loads served by L2, without HITMs
-- column: loads_llc: Loads served by the last-level cache, without HITMs
-- column: loads_remote: Loads served by another node's cache, without HITMs
-- column: local_dram: Loads served by this node's memory
-- column: remote_dram: Loads served by another node's memory
-- column: stores_hit: Stores that hit L1
-- column: stores_miss: Stores that missed L1
-- column: stores_unknown: Stores without a level
-- column: total_peer: Local and remote peer snoops
-- column: data_node: The NUMA node of the memory
-- column: physical_lines: How many physical lines backed it
-- column: rank: Its place in the ranking, from 1
-- column: line_id: The line in `c2c_detail` and `mem_accesses`
-- column: recording: The recording
with lines as (
  select line_id, recording, min(cacheline) as cacheline, count(*) as records,
         count(*) filter (where is_load) as loads,
         count(*) filter (where is_store) as stores,
         count(*) filter (where local_hitm) as local_hitm,
         count(*) filter (where remote_hitm) as remote_hitm,
         count(*) filter (where local_peer) as local_peer,
         count(*) filter (where remote_peer) as remote_peer,
         count(*) filter (where served_by = 'LFB') as loads_lfb,
         count(*) filter (where served_by = 'L1') as loads_l1,
         count(*) filter (where served_by = 'L2') as loads_l2,
         count(*) filter (where served_by = 'L3') as loads_llc,
         count(*) filter (where served_by = 'remote cache') as loads_remote,
         count(*) filter (where served_by = 'RAM') as local_dram,
         count(*) filter (where served_by = 'remote RAM') as remote_dram,
         count(*) filter (where store_result = 'hit') as stores_hit,
         count(*) filter (where store_result = 'miss') as stores_miss,
         count(*) filter (where store_result = 'unknown') as stores_unknown,
         sharing(thread_id, line_offset, is_store) as sharing,
         min(data_symbol) filter (where contended) as data_symbol,
         min(data_node) filter (where contended) as data_node,
         nullif(count(distinct phys_addr - line_offset), 0) as physical_lines
  from mem_accesses where near_contention is not false
  group by line_id, recording having bool_or(contended)
),
scored as (
  select *, case coalesce($by, case when arch = 'aarch64' then 'peer' end)
              when 'local' then local_hitm
              when 'remote' then remote_hitm
              when 'peer' then local_peer + remote_peer
              else local_hitm + remote_hitm end as score
  from lines join (select recording, arch from recordings) using (recording)
)
select cacheline, records, loads, stores, local_hitm, remote_hitm,
       percent(score, sum(score) over (partition by recording)) as hitm_percent,
       sharing, data_symbol, local_hitm + remote_hitm as total_hitm, local_peer, remote_peer,
       loads_lfb, loads_l1, loads_l2, loads_llc, loads_remote, local_dram, remote_dram,
       stores_hit, stores_miss, stores_unknown, local_peer + remote_peer as total_peer, data_node, physical_lines,
       row_number() over (partition by recording order by score desc, records desc, cacheline, line_id) as rank,
       line_id, recording
from scored
order by recording, rank;
