-- The members of data types that the sampled instructions touch, like `perf report -s type,typeoff`.
--
-- record: perf mem record
-- needs: samples at instructions whose data has a known type, which takes a build with -g
-- param: symbol text: only this function
-- param: dso text: only code of this file
-- filters: all
-- column: event: The event
-- column: data_type: The type; of its typedefs, the first by name
-- column: data_member: Its member; NULL for a type that has none
-- column: samples: Samples at instructions that touch it
-- column: period: The sum of their periods
-- column: percent: Its share of the event's period among the chosen samples, those without a type included
-- column: type_percent: The same for the whole type
-- column: weight: The sum of their latencies, where the CPU timed them
-- column: type_id: The type in `type_members`, since several can have one name
-- column: recording: The recording
with members as (
  select event, min(min(data_type)) over (partition by type_id) as data_type, data_member, count(*) as samples, sum(period) as period,
         percent(sum(period), sum(sum(period)) over whole) as percent,
         percent(sum(sum(period)) over (partition by recording, event, type_id), sum(sum(period)) over whole) as type_percent,
         sum(weight) as weight, type_id, recording
  from samples
  where ($symbol is null or symbol = $symbol) and ($dso is null or dso = $dso) and $filters
  group by recording, event, type_id, data_member
  window whole as (partition by recording, event)
)
select * from members where data_type is not null
order by recording, event, period desc, samples desc, data_type, data_member, type_id;
