-- How long block devices took, by device and operation.
--
-- record: perf record -a -e block:block_rq_issue -e block:block_rq_complete
-- filters: time pid tid comm cpu
-- column: device: The device, as MAJOR:MINOR
-- column: operation: The kernel's letters, as in `R` or `WS`
-- column: requests: Requests issued
-- column: bytes: Their size together
-- column: avg_time duration: Nanoseconds from issue to completion, on average
-- column: p50 duration: Nanoseconds of the median request
-- column: p99 duration: Nanoseconds at the 99th percentile
-- column: max_time duration: Nanoseconds of the longest
-- column: recording: The recording
select device, operation, count(*) as requests, sum(bytes) as bytes,
       cast(round(avg(duration)) as bigint) as avg_time,
       cast(round(percentiles(duration, [0.5, 0.99])[1]) as bigint) as p50,
       cast(round(percentiles(duration, [0.5, 0.99])[2]) as bigint) as p99,
       max(duration) as max_time, recording
from block_requests
group by recording, device, operation
order by recording, requests desc, device, operation;
