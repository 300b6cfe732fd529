-- The basic blocks that the branch stacks pass through, with their executions, cycles and mispredictions.
--
-- The CPU times the stretch from one taken branch to the next, so those cycles go to the block that ends the stretch.
-- Without a function's code, only the recorded branches divide it into blocks.
--
-- record: perf record -b
-- param: symbol text: only this function
-- filters: all
-- column: event: The event
-- column: symbol: The function
-- column: symbol_offset: Bytes from its start to the block; NULL after a branch whose size is unknown
-- column: executions: How often the branch stacks show the block running
-- column: taken: How often it ended with a taken branch
-- column: cycles: The cycles of the stretches that ended so
-- column: mean_cycles: Their mean
-- column: cycles_percent: Its share of the event's cycles
-- column: mispredictions: How often that branch was mispredicted
-- column: dso_address: The block's address as objdump shows it
-- column: branch_ip: The address at which its taken branch ran; the lowest, if there are several
-- column: dso: The function's file
-- column: function_id: The function in `instructions`
-- column: recording: The recording
with runs as (
  -- Code without a symbol is placed by its address, which means something only within one process.
  select recording, event, from_dso as dso, from_symbol as symbol, function_id,
         case when function_id is null then pid end as process,
         coalesce(from_offset, signed(from_ip)) as last, run_size, min(from_ip) as branch_ip, count(*) as taken,
         sum(cycles) as cycles, count(cycles) as timed, sum(mispredicted::int) as mispredictions
  from branches
  where run_size is not null and ($symbol is null or from_symbol = $symbol) and $filters
  group by 1, 2, 3, 4, 5, 6, 7, 8
),
code as (
  select functions.*, symbol_offset as place, dso_address, size, starts_block
  from (select distinct recording, event, dso, symbol, function_id from runs) functions
  join instructions using (function_id)
),
borders as (
  select recording, event, dso, symbol, function_id, process, last - run_size as place, true as is_instruction,
         taken as change from runs
  union all by name
  select recording, event, dso, symbol, function_id, process, last + coalesce(size, 1) as place,
         size is not null as is_instruction, -taken as change, taken, cycles, timed, mispredictions, branch_ip
  from runs left join (select function_id, event, place as last, size from code) using (function_id, event, last)
  union all by name
  select * exclude (size, starts_block, dso_address), true as is_instruction, dso_address - unsigned(place) as start
  from code where starts_block
),
blocks as (
  select recording, event, dso, symbol, function_id, process, place, bool_or(is_instruction) as is_instruction,
         sum(sum(change)) over ahead as executions, max(max(start)) over ahead as start,
         lead(sum(taken)) over ahead as taken, lead(sum(cycles)) over ahead as cycles, lead(sum(timed)) over ahead as timed,
         lead(sum(mispredictions)) over ahead as mispredictions, lead(min(branch_ip)) over ahead as branch_ip
  from borders group by 1, 2, 3, 4, 5, 6, 7
  window ahead as (partition by recording, event, dso, symbol, function_id, process order by place)
)
select event, symbol, case when is_instruction and function_id is not null then place end as symbol_offset,
       executions, coalesce(taken, 0) as taken, cycles, cycles::double / nullif(timed, 0) as mean_cycles,
       percent(cycles, sum(cycles) over (partition by recording, event)) as cycles_percent, mispredictions,
       start + unsigned(place) as dso_address, branch_ip, dso, function_id, recording
from blocks where executions > 0
order by recording, event, cycles desc nulls last, executions desc, dso, symbol, function_id, process, place;
