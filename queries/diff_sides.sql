-- Which recordings count as before a change, and which as after. `diff` and `diff_folded` build on it.
--
-- record: perf record, once before the change and once after
-- needs: counterpart to compare with
-- param: before text: a LIKE pattern for the recordings before the change; by default the first
-- param: after text: a LIKE pattern for those after it; by default all others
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
