//! From a chunk of a hardware trace to rows.

use super::{
    Recording,
    on_cpu::OnCpu,
    row::{Row, Selection},
};
use crate::{
    format::{
        bytes::prefetch_after,
        spe::packets::{SpeRecord, after_padding},
    },
    open::{
        chunk::{Chunk, TracePart},
        traces::Stream,
    },
    state::tasks::TaskState,
};

impl Recording {
    /// The rows of `count` records from the offset `next` on, which it moves past them, as it does `part`'s context.
    pub(super) fn traced(
        &self,
        chunk: &Chunk,
        part: &mut TracePart,
        next: &mut usize,
        count: usize,
        selection: &Selection,
    ) -> Vec<Row> {
        let (segment, stream) = (
            &self.data.segments[usize::from(chunk.segment)],
            &self.traces.streams[part.stream as usize],
        );
        let is_wanted = |event| selection.takes_traces() && selection.wants_event(event);
        let Some(decoded) = stream
            .decoded
            .as_ref()
            .filter(|decoded| is_wanted(decoded.event))
        else {
            return Vec::new();
        };
        let (bytes, mut rows) = (&segment.bytes[..chunk.range.end], Vec::with_capacity(count));
        let mut last = (0, TaskState::default());
        for _ in 0..count {
            let at = after_padding(bytes, *next);
            let Ok(record) = SpeRecord::parse(&bytes[at..]) else {
                break;
            };
            prefetch_after(bytes, at, record.size);
            *next = at + record.size;
            part.context = record.context().or(part.context.filter(|_| part.is_run));
            if selection.only_accesses
                && !record
                    .operation()
                    .is_some_and(|operation| operation.is_access())
            {
                continue;
            }
            let stamp = record.stamp(self.traces.clock);
            let row = Row::of_trace(
                segment.base + at as u64,
                chunk.segment,
                record.size,
                stamp,
                decoded,
            );
            let task = match record.context() {
                Some(tid) => Some((-1, tid)),
                None => self.task_without_context(stream, &row, part.context),
            };
            let task = task.map(|task| self.with_pid(task, &row, &mut last));
            rows.push(row.of_task(task, record.mode(), false));
        }
        rows
    }

    fn task_without_context(
        &self,
        stream: &Stream,
        row: &Row,
        last_context: Option<i32>,
    ) -> Option<(i32, i32)> {
        let Some(cpu) = stream.cpu else {
            return Some((-1, stream.tid.or(last_context)?));
        };
        let on_cpu = self.on_cpu.get_or_init(|| OnCpu::of(self));
        let by_switches = row
            .time()
            .filter(|_| on_cpu.knows(cpu))
            .map(|time| on_cpu.at(cpu, time));
        // Where a recording of some tasks has only one, nothing else can have run.
        let only = || stream.tid.filter(|_| self.tasks.threads.len() == 1);
        by_switches.unwrap_or_else(|| Some((-1, last_context.or_else(only)?)))
    }

    /// `last` is a tid and its state, which the next row most likely has too. The pid stays -1 if no record tells it.
    #[inline(always)]
    fn with_pid(
        &self,
        (pid, tid): (i32, i32),
        row: &Row,
        last: &mut (i32, TaskState),
    ) -> (i32, i32) {
        if pid != -1 {
            return (pid, tid);
        }
        let at = self.moment(row);
        if last.0 != tid || !last.1.valid.contains(&at) {
            *last = (tid, self.tasks.state((-1, tid), at));
        }
        (
            last.1
                .thread
                .map_or(-1, |thread| self.tasks.threads[thread as usize].pid),
            tid,
        )
    }
}
