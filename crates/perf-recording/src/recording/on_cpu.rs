//! Which task each CPU ran, for the samples of a trace that do not name theirs.

use foldhash::HashMap;

use super::Recording;
use crate::format::{
    attr::Flag,
    record::{Body, Kinds},
    uapi::*,
};

type Task = (i32, i32);

/// By CPU, from each time on, the task. It is unknown between the switches of a recording that sees only its own.
pub(super) struct OnCpu(HashMap<u32, Vec<(u64, Option<Task>)>>);

#[derive(Clone, Copy)]
enum Change {
    /// The tasks before and after.
    Switch(Option<Task>, Option<Task>),
    Loss,
}

impl OnCpu {
    pub fn of(recording: &Recording) -> Self {
        let kinds = [
            PERF_RECORD_SWITCH,
            PERF_RECORD_SWITCH_CPU_WIDE,
            PERF_RECORD_ITRACE_START,
            PERF_RECORD_LOST,
        ];
        let mut changes = HashMap::<u32, Vec<(u64, Change)>>::default();
        let mut has_switches = recording
            .metadata
            .layouts
            .all()
            .iter()
            .any(|layout| layout.attr.has(Flag::ContextSwitch));
        for row in recording.rows_of(Kinds::of(&kinds)) {
            let (own, body) = (recording.trailer(&row).task, recording.body(&row));
            has_switches |= matches!(body, Some(Body::Switch { .. }));
            let change = match body {
                Some(Body::Switch {
                    is_out: true,
                    other,
                    ..
                }) => Change::Switch(own, other),
                Some(Body::Switch { other, .. }) => Change::Switch(other, own),
                Some(Body::Lost { .. }) => Change::Loss,
                _ => Change::Switch(None, own),
            };
            if let Some((cpu, time)) = recording.cpu(&row).zip(row.time()) {
                changes.entry(cpu).or_default().push((time, change));
            }
        }
        // A task that starts a trace may leave the CPU unseen, unless switches are recorded.
        let changes = changes.into_iter().filter(|_| has_switches);
        Self(
            changes
                .map(|(cpu, changes)| (cpu, timeline(changes)))
                .collect(),
        )
    }

    pub fn at(&self, cpu: u32, time: u64) -> Option<Task> {
        let steps = self.0.get(&cpu)?;
        steps[..steps.partition_point(|step| step.0 <= time)]
            .last()?
            .1
    }

    pub fn knows(&self, cpu: u32) -> bool {
        self.0.contains_key(&cpu)
    }
}

fn timeline(mut changes: Vec<(u64, Change)>) -> Vec<(u64, Option<Task>)> {
    changes.sort_by_key(|change| change.0);
    let mut steps = vec![(0, None)];
    for (time, change) in changes {
        let is_first = steps.len() == 1;
        let last = steps.len() - 1;
        // A task that has been reaped has no tid any more.
        let known = |task: Option<Task>| task.filter(|task| task.1 != -1);
        match change {
            Change::Switch(before, after) => {
                if is_first {
                    steps[0].1 = known(before);
                }
                steps.push((time, known(after)));
            }
            Change::Loss => {
                steps[last].1 = None;
                steps.push((time, None));
            }
        }
    }
    steps
}
