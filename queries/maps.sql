-- Each process's mappings as they last were, inherited ones too, like `perf report --mmaps`.
--
-- record: perf record, with -d for data mappings
-- filters: pid=m.pid comm
-- column: pid: The process
-- column: comm: Its last name
-- column: start_addr: The first address
-- column: end_addr: The address after the last
-- column: prot: The protection
-- column: page_offset: The offset into the file
-- column: path: The file
-- column: recording: The recording
select m.pid, t.comm, start_addr, end_addr, prot, page_offset, path, m.recording
from final_maps m join threads t using (thread_id)
where $filters
order by tree_order, start_addr;
