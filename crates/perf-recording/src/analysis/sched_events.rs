//! The scheduler's tracepoints, as the analyses of scheduling read them.

use crate::{
    format::{
        record::Kinds,
        tracing::TraceField,
        uapi::{PERF_RECORD_SWITCH, PERF_RECORD_SWITCH_CPU_WIDE},
    },
    recording::Recording,
};

pub(crate) const SWITCH_KINDS: Kinds =
    Kinds::of(&[PERF_RECORD_SWITCH, PERF_RECORD_SWITCH_CPU_WIDE]);

#[derive(Clone, Copy)]
pub(crate) enum SchedRole<'a> {
    Switch {
        previous: &'a TraceField,
        state: &'a TraceField,
        next: &'a TraceField,
    },
    Wakeup {
        tid: &'a TraceField,
    },
    Runtime {
        tid: &'a TraceField,
        runtime: &'a TraceField,
    },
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
                ("sched_switch", _) => SchedRole::Switch {
                    previous: field("prev_pid")?,
                    state: field("prev_state")?,
                    next: field("next_pid")?,
                },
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
            .any(|role| matches!(role, Some(SchedRole::Switch { .. })));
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
