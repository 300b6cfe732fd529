//! The records of `perf sched stats record`: copies of the lines of /proc/schedstat.

use super::{
    record::Record,
    uapi::{PERF_RECORD_SCHEDSTAT_CPU, PERF_RECORD_SCHEDSTAT_DOMAIN},
};

/// The scheduler's counters for a CPU or for one of its domains, as they stood at one time.
pub struct Snapshot {
    pub time: u64,
    pub cpu: u32,
    pub domain: Option<u16>,
    pub counters: Vec<(String, u64)>,
}

impl Snapshot {
    /// `None` for another record, and for a version of /proc/schedstat whose fields are not known.
    pub fn parse(record: Record) -> Option<Self> {
        let mut body = record.body();
        let (time, cpu, version, domain) = (body.u64()?, body.u32()?, body.u16()?, body.u16()?);
        let domain = (record.kind == PERF_RECORD_SCHEDSTAT_DOMAIN).then_some(domain);
        let (narrow, wide): (Vec<String>, &[&str]) = match (record.kind, version) {
            (PERF_RECORD_SCHEDSTAT_CPU, 15..=17) => (
                [
                    "yld_count",
                    "array_exp",
                    "sched_count",
                    "sched_goidle",
                    "ttwu_count",
                    "ttwu_local",
                ]
                .map(String::from)
                .into(),
                &["rq_cpu_time", "run_delay", "pcount"],
            ),
            (PERF_RECORD_SCHEDSTAT_DOMAIN, 15..=17) => (domain_counters(version), &[]),
            _ => return None,
        };
        let mut counters = Vec::new();
        for name in narrow {
            counters.push((name, body.u32()?.into()));
        }
        for &name in wide {
            counters.push((name.into(), body.u64()?));
        }
        Some(Self {
            time,
            cpu,
            domain,
            counters,
        })
    }
}

fn domain_counters(version: u16) -> Vec<String> {
    let states = if version == 15 {
        ["idle", "busy", "newidle"]
    } else {
        ["busy", "idle", "newidle"]
    };
    let imbalances: &[&str] = match version {
        15 | 16 => &["imbalance"],
        _ => &[
            "imbalance_load",
            "imbalance_util",
            "imbalance_task",
            "imbalance_misfit",
        ],
    };
    let outcomes = ["gained", "hot_gained", "nobusyq", "nobusyg"];
    let balancing = [&["count", "balanced", "failed"], imbalances, &outcomes].concat();
    let groups = states
        .map(|state| (format!("{state}_lb"), &balancing[..]))
        .into_iter()
        .chain([
            ("alb".into(), &["count", "failed", "pushed"][..]),
            ("sbe".into(), &["count", "balanced", "pushed"]),
            ("sbf".into(), &["count", "balanced", "pushed"]),
            (
                "ttwu".into(),
                &["wake_remote", "move_affine", "move_balance"],
            ),
        ]);
    groups
        .flat_map(|(group, names)| names.iter().map(move |name| format!("{group}_{name}")))
        .collect()
}
