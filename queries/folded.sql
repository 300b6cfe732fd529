-- One line for each stack, for a flame graph: add `-o x.svg`, `-o x.folded` or `-o x.pb.gz`.
--
-- record: perf record -g
-- needs: frames
-- param: event stack_event: the event; by default the one with the most stacks
-- param: pid integer: only this process
-- param: tid integer: only this thread
-- param: comm text: only threads of this name
-- param: since time: from this time on, as in 1.5s from the start
-- param: until time: before this time
-- column: stack: The functions, root first, joined by `;`. If the event is one for each kind of core, those are the roots
-- column: period: The sum of the periods of its samples
-- column: recording: The recording
select case when $event_is_hybrid then concat(event, ';', fold(stack)) else fold(stack) end as stack,
       sum(period) as period, recording
from samples
where event = $event and stack is not null
  and ($pid is null or pid = $pid)
  and ($tid is null or tid = $tid)
  and ($comm is null or comm = $comm)
  and ($since is null or time >= $since)
  and ($until is null or time < $until)
group by 1, 3
order by recording, period desc, stack;
