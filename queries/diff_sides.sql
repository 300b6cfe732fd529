-- Which recordings count as before a change, and which as after. `diff` and `diff_folded` build on it.
--
-- record: perf record, once before the change and once after
-- needs: counterpart to compare with
-- param: before recordings: a LIKE pattern for the recordings before the change; by default the first
-- param: after recordings: a LIKE pattern for those after it; by default all others
-- note query: select concat(case when is_after then 'after' else 'before' end, ' the change: ', min(recording),
-- note query:   case when runs > 1 then concat(' to ', max(recording), ', ', runs, ' recordings') end)
-- note query: from diff_sides where (select count(*) from recordings) > 2 group by is_after, runs order by is_after
-- column: recording: The recording
-- column: is_after: Whether it is from after the change
-- column: runs: How many recordings its side has
select recording, is_after, count(*) over (partition by is_after) as runs
from (
  select recording,
         case when recording like $before then false
              when recording like $after then true
              when $before is null and $after is null then recording_index > 0
              when $before is null then false
              when $after is null then true end as is_after
  from recordings
)
where is_after is not null
qualify min(is_after) over () <> max(is_after) over ()
order by is_after, recording;
