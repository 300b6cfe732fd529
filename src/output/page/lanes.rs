//! The rows of a timeline. The busiest threads have one each, and the others share one for each name.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::Serialize;

use crate::output::{cells::escape, samples::Thread};

const MAX_LANES: usize = 48;
/// With more threads than lanes, a thread needs this share of the weight for one of its own.
const LEAST_SHARE: f64 = 0.02;

#[derive(Serialize)]
pub struct Lane {
    label: String,
    /// SQL that chooses its samples, if that is short.
    condition: Option<String>,
}

fn name_of(thread: &Thread) -> String {
    escape(thread.name.as_deref().unwrap_or_default()).into()
}

fn lane_of(threads: &[&Thread]) -> Lane {
    let (name, tids) = (
        name_of(threads[0]),
        Vec::from_iter(threads.iter().filter_map(|thread| thread.tid)),
    );
    let is_one_name = threads.iter().all(|thread| thread.name == threads[0].name);
    let label = match (threads, threads[0].tid.or(threads[0].pid)) {
        ([_], Some(id)) => format!("{name} {id}").trim_start().into(),
        ([_], None) => name,
        _ if is_one_name => format!("{name} ×{}", threads.len()),
        _ => format!("{} others", threads.len()),
    };
    let condition = match tids[..] {
        [tid] if threads.len() == 1 => Some(format!("tid = {tid}")),
        [_, ..] if tids.len() == threads.len() && tids.len() <= 1000 => Some(format!(
            "tid in ({})",
            Vec::from_iter(tids.iter().map(i64::to_string)).join(", ")
        )),
        _ => None,
    };
    Lane { label, condition }
}

/// The lanes, busiest first, and for each of all `threads` its lane. `weights` has those that get one.
pub fn assign(threads: &[Thread], weights: &BTreeMap<u32, i64>) -> (Vec<Lane>, Vec<u32>) {
    let whole: f64 = weights.values().map(|&weight| weight as f64).sum();
    let mut groups = BTreeMap::<_, (i64, Vec<u32>)>::new();
    for (&id, &weight) in weights {
        let has_own = weights.len() <= MAX_LANES || weight as f64 > LEAST_SHARE * whole;
        let thread = &threads[id as usize];
        let group = groups
            .entry((&thread.name, has_own.then_some((thread.tid, id))))
            .or_default();
        group.0 = group.0.saturating_add(weight);
        group.1.push(id);
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_key(|group| Reverse(group.0));
    let mut groups = Vec::from_iter(groups.into_iter().map(|group| group.1));
    if groups.len() > MAX_LANES {
        let others = groups.split_off(MAX_LANES - 1).concat();
        groups.push(others);
    }
    let mut lanes = vec![0; threads.len()];
    for (lane, group) in (0..).zip(&groups) {
        group.iter().for_each(|&id| lanes[id as usize] = lane);
    }
    let describe = |group: &Vec<u32>| {
        lane_of(&Vec::from_iter(
            group.iter().map(|&id| &threads[id as usize]),
        ))
    };
    (groups.iter().map(describe).collect(), lanes)
}
