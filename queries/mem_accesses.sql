-- The loads and stores that have an address, each placed in its line. The c2c queries build on it.
--
-- record: perf c2c record
-- param: line_size 32|64|128|256: bytes in a line, by default the recording's; 128 allows for adjacent-line prefetch
-- filters: all
-- column: line_id: The line: equal for the same memory
-- column: cacheline: Its address in this process
-- column: line_offset: Bytes from its start
-- column: ...: The other columns of `mem_samples`
select case when $line_size is null then line_id else (line_id + line_offset) & -cast($line_size as bigint) end as line_id,
       case when $line_size is null then cacheline else addr & -cast($line_size as bigint) end as cacheline,
       case when $line_size is null then line_offset else signed(addr) & (cast($line_size as bigint) - 1) end as line_offset,
       * exclude (line_id, cacheline, line_offset, line_size)
from mem_samples
where addr <> 0 and (is_load or is_store) and $filters
order by time, sample_id;
