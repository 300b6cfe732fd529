//! The scheduler's tracepoints, as the analyses of scheduling read them.

use super::sched::Departure;
use crate::{
    format::{
        record::Kinds,
        tracing::TraceField,
        uapi::{PERF_RECORD_SWITCH, PERF_RECORD_SWITCH_CPU_WIDE},
    },
    recording::{Recording, row::Row},
};

pub(crate) const SWITCH_KINDS: Kinds =
    Kinds::of(&[PERF_RECORD_SWITCH, PERF_RECORD_SWITCH_CPU_WIDE]);

#[derive(Clone, Copy)]
pub(crate) enum SchedRole<'a> {
    Switch(SwitchFields<'a>),
    Wakeup {
        tid: &'a TraceField,
    },
    Runtime {
        tid: &'a TraceField,
        runtime: &'a TraceField,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct SwitchFields<'a> {
    previous: &'a TraceField,
    state: &'a TraceField,
    next: &'a TraceField,
}

/// A hit of sched_switch.
pub(crate) struct TracedSwitch {
    pub previous: i32,
    pub departure: Departure,
    /// Whether `previous` has left for good.
    pub is_last: bool,
    pub next: i32,
}

impl SwitchFields<'_> {
    pub fn read(self, row: &Row, payload: &[u8]) -> Option<TracedSwitch> {
        let state = self.state.integer(payload)?;
        let letter = self.state.presentation.task_state(state);
        Some(TracedSwitch {
            previous: self.previous.integer(payload)? as i32,
            departure: Departure {
                row: *row,
                state: Some(state),
                is_runnable: letter.starts_with('R'),
            },
            is_last: matches!(letter, "X" | "Z" | "x"),
            next: self.next.integer(payload)? as i32,
        })
    }
}

pub(crate) struct SchedEvents<'a> {
    /// By event.
    pub roles: Vec<Option<SchedRole<'a>>>,
    /// Whether sched_switch was recorded.
    pub has_tracepoint: bool,
    pub has_switch_records: bool,
}

impl<'a> SchedEvents<'a> {
    /// `None` if the recording has no switches.
    pub fn of(recording: &'a Recording) -> Option<Self> {
        let has_waking = recording.metadata.format("sched", "sched_waking").is_some();
        let roles = recording.metadata.events.iter().map(|event| {
            let format = event
                .format
                .as_ref()
                .filter(|format| format.system == "sched")?;
            let field = |name| format.field(name);
            Some(match (&*format.name, has_waking) {
                ("sched_switch", _) => SchedRole::Switch(SwitchFields {
                    previous: field("prev_pid")?,
                    state: field("prev_state")?,
                    next: field("next_pid")?,
                }),
                ("sched_waking" | "sched_wakeup_new", _) | ("sched_wakeup", false) => {
                    SchedRole::Wakeup { tid: field("pid")? }
                }
                ("sched_stat_runtime", _) => SchedRole::Runtime {
                    tid: field("pid")?,
                    runtime: field("runtime")?,
                },
                _ => return None,
            })
        });
        let roles: Vec<_> = roles.collect();
        let has_tracepoint = roles
            .iter()
            .any(|role| matches!(role, Some(SchedRole::Switch(_))));
        let has_switch_records = recording
            .chunks
            .iter()
            .any(|chunk| chunk.kinds.intersects(SWITCH_KINDS));
        (has_tracepoint || has_switch_records).then_some(Self {
            roles,
            has_tracepoint,
            has_switch_records,
        })
    }
}
