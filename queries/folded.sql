-- One line for each stack, for a flame graph: add `-o x.svg`, `-o x.folded` or `-o x.pb.gz`.
--
-- record: perf record -g
-- needs: frames
-- param: event stack_event: the event; by default the one with the most stacks
-- filters: time pid tid comm cpu
-- column: stack: The functions, root first, joined by `;`. If the event is one for each kind of core, those are the roots
-- column: period: The sum of the periods of its samples
-- column: recording: The recording
select case when $event_is_hybrid then concat(event, ';', fold(stack)) else fold(stack) end as stack,
       sum(period) as period, recording
from samples
where event = $event and stack is not null and $filters
group by 1, 3
order by recording, period desc, stack;
