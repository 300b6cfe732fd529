-- The source of one function, with the samples of each line.
--
-- record: perf record -g
-- needs: samples in such a function, or no symbols for them (dsos.status says why)
-- param: symbol text: the function; by default the one with the most samples
-- param: dso text: only functions of this file
-- param: context integer = 3: lines to show around those that have instructions, up to 10
-- filters: all
-- column: percent: The line's share of the function's period
-- column: samples: Samples on the line
-- column: call_samples: Samples in what the line calls
-- column: source_line: The line's number; NULL for the instructions that have none
-- column: source: Its text
-- column: instructions: How many of the function's instructions come from it
-- column: inlined: The inlined function that they are part of
-- column: source_file: Its file
-- column: source_status: `ok`, or why there is no text and what to do
-- column: period: The sum of the periods of `samples`
-- column: call_period: The sum of the periods of `call_samples`
-- column: symbol: The function
-- column: dso: Its file
-- column: event: The event, as in `annotate`
-- column: function_id: The function in `instructions`
-- column: recording: The recording
with lines as (
  select recording, event, dso, symbol, function_id, source_file, source_line, sum(percent) as percent,
         sum(samples) as samples, sum(period) as period, sum(call_samples) as call_samples,
         sum(call_period) as call_period, count(instruction) as instructions, min(inlined) as inlined
  from annotate group by 1, 2, 3, 4, 5, 6, 7
),
texts as (
  select functions.*, source_file, source_line, source, source_status
  from (select distinct recording, event, dso, symbol, function_id from lines) functions
  join source_lines using (function_id)
  where distance <= greatest($context, 0)
),
listing as (
  select *, sum(samples) over (partition by function_id) as in_function,
         sum(samples) over (partition by function_id, source_file) as in_file
  from texts full join lines using (recording, event, dso, symbol, function_id, source_file, source_line)
)
select coalesce(percent, 0) as percent, coalesce(samples, 0) as samples, call_samples, source_line, source,
       coalesce(instructions, 0) as instructions, inlined, source_file, source_status, coalesce(period, 0) as period,
       call_period, symbol, dso, event, function_id, recording
from listing
order by recording, in_function desc, dso, function_id, in_file desc nulls last, source_file, source_line;
