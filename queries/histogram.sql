-- Any duration in power-of-two buckets, with bars.
--
-- record: whatever the table needs
-- param: table name = syscall_spans: a table, view or saved query that has the column `recording`
-- param: column name = duration: its column of nanoseconds
-- param: time_column name = start_time: its column that `since` and `until` compare with
-- filters: time=$time_column pid tid comm cpu
-- column: low duration: Nanoseconds from which the bucket starts
-- column: high duration: Nanoseconds before which it ends
-- column: count: Rows in it
-- column: percent: Their share
-- column: bar: The count, against the fullest bucket
-- column: recording: The recording
with buckets as (
  select recording, power_of_two($column) as low, count(*) as count
  from $table
  where $column is not null and $filters
  group by 1, 2
)
select low, greatest(2 * low, 1) as high, count,
       percent(count, sum(count) over (partition by recording)) as percent,
       bar(count, max(count) over (partition by recording)) as bar,
       recording
from buckets
order by recording, low;
