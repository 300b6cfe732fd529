-- The totals of memory samples and of contended lines, like the first tables of `perf c2c report`.
--
-- record: perf c2c record
-- param: line_size 32|64|128|256: bytes in a line, by default the recording's; 128 allows for adjacent-line prefetch
-- filters: all
-- column: records: Samples with a data source
-- column: loads: Those that read
-- column: stores: Those that wrote
-- column: local_hitm: Loads that found their line modified in another core of their node
-- column: remote_hitm: Loads that found it modified on another node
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
-- column: loads_no_address: Loads without an address, which count in no level
-- column: stores_no_address: Stores without an address
-- column: neither: Samples that are neither a load nor a store
-- column: unmapped: Loads and stores whose code or data is in no mapping
-- column: locked: Locked operations
-- column: blocked_by_data: Loads that could not be forwarded from a store
-- column: blocked_by_address: Loads that waited for a store's address
-- column: loads_miss: Loads that missed the level that they name
-- column: loads_io: Loads served by a device
-- column: loads_uncached: Loads of uncached memory
-- column: dram_shared: Loads from memory of a line that another cache held
-- column: llc_misses: Loads served by memory or by another node
-- column: shared_lines: Contended lines
-- column: shared_loads: Loads of those lines
-- column: shared_stores: Stores to those lines
-- column: shared_locked: Locked operations on them
-- column: shared_lfb: Their loads served by a fill buffer
-- column: shared_l1: Their loads served by L1
-- column: shared_l2: Their loads served by L2
-- column: shared_llc: Their loads served by the last-level cache, local HITMs included
-- column: recording: The recording
with sampled as (
  select recording, count(*) as records,
         count(*) filter (where is_load) as loads,
         count(*) filter (where is_store) as stores,
         count(*) filter (where not is_load and not is_store) as neither,
         count(*) filter (where locked) as locked,
         count(*) filter (where blocked_by_data) as blocked_by_data,
         count(*) filter (where blocked_by_address) as blocked_by_address
  from mem_samples where $filters group by 1
),
placed as (
  -- A recording without addresses has no row here, so below its `zero` is NULL, for unknown.
  select recording, 0 as zero,
         count(*) filter (where is_load) as placed_loads,
         count(*) filter (where is_store) as placed_stores,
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
         count(*) filter (where dso is null or data_dso is null) as unmapped,
         count(*) filter (where is_load and not hit) as loads_miss,
         count(*) filter (where served_by = 'IO') as loads_io,
         count(*) filter (where served_by = 'uncached') as loads_uncached,
         count(*) filter (where served_by in ('RAM', 'remote RAM') and snoop = 'hit') as dram_shared
  from mem_accesses group by 1
),
lines as (
  select recording,
         count(*) filter (where is_load) as loads,
         count(*) filter (where is_store) as stores,
         count(*) filter (where locked) as locked,
         count(*) filter (where served_by = 'LFB') as lfb,
         count(*) filter (where served_by = 'L1') as l1,
         count(*) filter (where served_by = 'L2') as l2,
         count(*) filter (where served_by = 'L3' or local_hitm) as llc
  from mem_accesses where near_contention is not false
  group by recording, line_id having bool_or(contended)
),
shared as (
  select recording, count(*) as shared_lines, sum(loads) as shared_loads, sum(stores) as shared_stores,
         sum(locked) as shared_locked, sum(lfb) as shared_lfb, sum(l1) as shared_l1, sum(l2) as shared_l2,
         sum(llc) as shared_llc
  from lines group by 1
)
select records, loads, stores, local_hitm, remote_hitm, local_peer, remote_peer,
       loads_lfb, loads_l1, loads_l2, loads_llc, loads_remote, local_dram, remote_dram,
       stores_hit, stores_miss, stores_unknown, loads - coalesce(placed_loads, 0) as loads_no_address,
       stores - coalesce(placed_stores, 0) as stores_no_address, neither, unmapped,
       locked, blocked_by_data, blocked_by_address, loads_miss, loads_io, loads_uncached, dram_shared,
       local_dram + remote_dram + remote_hitm + loads_remote as llc_misses,
       coalesce(shared_lines, zero) as shared_lines, coalesce(shared_loads, zero) as shared_loads,
       coalesce(shared_stores, zero) as shared_stores, coalesce(shared_locked, zero) as shared_locked,
       coalesce(shared_lfb, zero) as shared_lfb, coalesce(shared_l1, zero) as shared_l1,
       coalesce(shared_l2, zero) as shared_l2, coalesce(shared_llc, zero) as shared_llc,
       recording
from sampled left join placed using (recording) left join shared using (recording)
order by recording;
