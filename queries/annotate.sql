-- Every instruction of one function, with its samples, its source and its jumps, like `perf annotate`.
--
-- record: perf record -g
-- needs: samples in such a function, or no symbols for them (dsos.status says why)
-- param: symbol text: the function; by default the one with the most samples
-- param: dso text: only functions of this file
-- filters: all
-- column: percent: The instruction's share of the function's period
-- column: samples: Samples at the instruction
-- column: call_samples: For a call, the samples in what it calls; NULL if no stack passes through it
-- column: executions: How often the branch stacks show it running, from `perf record -b`
-- column: cycles: For a taken branch, the mean cycles since the taken branch before
-- column: mispredictions: For a taken branch, how often it was mispredicted
-- column: dso_address: The address as objdump shows it
-- column: jumps: A drawing of the jumps; those that go back, as loops do, have heavy lines
-- column: instruction: The instruction
-- column: source_line: Its source line
-- column: source: That line's text
-- column: inlined: The innermost inlined function that it is part of
-- column: data_type: The type that its memory operand touches
-- column: data_member: The member of that type
-- column: source_file: Its source file
-- column: source_status: `ok`, or why there is no text and what to do
-- column: period: The sum of the periods of `samples`
-- column: call_period: The sum of the periods of `call_samples`
-- column: symbol_offset: Bytes from the start of the function
-- column: symbol: The function
-- column: dso: Its file
-- column: event: Of the chosen events, the one with the most samples in the function
-- column: function_id: The function in `instructions`, since several can have one name
-- column: recording: The recording
with spots as materialized (
  select recording, event, dso, symbol, function_id, symbol_offset, count(*) as samples, sum(period) as period
  from samples
  where symbol is not null and ($symbol is null or symbol = $symbol) and ($dso is null or dso = $dso) and $filters
  group by 1, 2, 3, 4, 5, 6
),
chosen as materialized (
  select recording, event, dso, symbol, function_id, sum(samples) as total_samples, sum(period) as total_period
  from spots group by 1, 2, 3, 4, 5
  qualify row_number() over (partition by recording, case when $symbol is not null then concat(dso, function_id) end
                             order by sum(samples) desc, sum(period) desc, event, dso, symbol, function_id) = 1
),
calls as (
  select function_id, event, call_offset as symbol_offset, count(*) as call_samples, sum(period) as call_period
  from (select function_id from chosen) join frames using (function_id)
  where not inlined and not leaf and not repeated_call and $filters
  group by 1, 2, 3
),
-- A run of instructions starts at the target of one taken branch, and ends with the next.
runs as (
  select function_id, event, from_offset - case when is_end then 0 else run_size end as symbol_offset,
         count(*) filter (where not is_end) as entered, count(*) filter (where is_end) as taken,
         avg(cycles) filter (where is_end) as cycles, sum(mispredicted::int) filter (where is_end) as mispredictions
  from branches, unnest([false, true]) ends(is_end)
  where run_size is not null and $filters
  group by 1, 2, 3
),
-- A function whose code cannot be had still gets a row for each sampled address.
sampled as (
  select chosen.*, symbol_offset, samples, period
  from chosen join spots using (recording, event, dso, symbol)
  where chosen.function_id is not distinct from spots.function_id
),
code as (
  select chosen.*, symbol_offset, dso_address, jumps, instruction, source_file, source_line, source, source_status,
         inlined, data_type, data_member
  from chosen join instructions using (function_id)
)
select percent(coalesce(period, 0), total_period) as percent, coalesce(samples, 0) as samples, call_samples,
       sum(coalesce(entered, 0) - coalesce(taken, 0)) over (whole order by symbol_offset) + coalesce(taken, 0)
         + 0 * sum(taken) over whole as executions,
       cycles, mispredictions, dso_address, jumps, instruction, source_line, source, inlined, data_type, data_member,
       source_file, source_status, coalesce(period, 0 * total_period) as period, call_period,
       symbol_offset, symbol, dso, event, function_id, recording
from code
full join sampled using (recording, event, dso, symbol, function_id, total_samples, total_period, symbol_offset)
left join calls using (function_id, event, symbol_offset)
left join runs using (function_id, event, symbol_offset)
window whole as (partition by function_id)
order by recording, total_samples desc, dso, function_id, symbol_offset;
