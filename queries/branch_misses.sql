-- The branches that the CPU mispredicts most.
--
-- record: perf record -b, or perf record -e arm_spe/branch_filter=1/
-- param: symbol text: only branches in this function
-- filters: all
-- column: event: The event
-- column: from_symbol: The function of the branch
-- column: from_ip: The branch instruction
-- column: to_symbol: The function of its target
-- column: branches: How often the branch stacks hold it
-- column: misses: How often it was mispredicted
-- column: miss_percent: The share mispredicted, weighted by period
-- column: miss_period: The periods of the samples, summed over its misses
-- column: from_address: The instruction as objdump shows it
-- column: from_dso: Its file
-- column: recording: The recording
select event, from_symbol, from_ip, to_symbol, count(*) as branches,
       count(*) filter (where mispredicted) as misses,
       percent(sum(period) filter (where mispredicted), sum(period)) as miss_percent,
       sum(period) filter (where mispredicted) as miss_period,
       from_address, from_dso, recording
from branches
where mispredicted is not null and ($symbol is null or from_symbol = $symbol) and $filters
group by recording, event, from_dso, from_symbol, from_ip, from_address, to_symbol
having misses > 0
order by recording, event, miss_period desc, misses desc, from_ip, from_dso, to_symbol;
