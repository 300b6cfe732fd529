-- The loads and stores that have an address, each placed in its line. The c2c queries build on it.
--
-- record: perf c2c record
-- param: line_size 32|64|128|256: bytes in a line, by default the recording's; 128 allows for adjacent-line prefetch
-- column: line_id: The line: equal for the same memory
-- column: cacheline: Its address in this process
-- column: line_offset: Bytes from its start
-- column: contended: Whether another core's cache served the access: a HITM or a peer snoop
-- column: served_by: For a load that hit and was no HITM, its level
-- column: store_result: For a store, `hit` or `miss` in L1, or `unknown` if the CPU names no level
-- column: ...: The other columns of `mem_samples`
select (line_id + line_offset) & -width as line_id,
       addr & -width as cacheline,
       signed(addr) & (width - 1) as line_offset,
       local_hitm or remote_hitm or local_peer or remote_peer as contended,
       case when is_load and hit and not (local_hitm or remote_hitm) then level end as served_by,
       case when is_store and level is null then 'unknown'
            when is_store and level = 'L1' and hit then 'hit'
            when is_store and level = 'L1' then 'miss' end as store_result,
       * exclude (line_id, cacheline, line_offset, line_size, width)
from (select *, coalesce(cast($line_size as bigint), line_size) as width from mem_samples)
where addr <> 0 and (is_load or is_store)
order by time, sample_id;
