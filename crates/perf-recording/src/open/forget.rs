//! Dropping the records of tasks and mappings that were gone before a window began.
//!
//! A first pass tells the lives of a tid apart, and which have ended. A second one goes back in time, and keeps a name or a
//! mapping only if a thread that still lives has it, or has inherited it.

use std::{collections::BTreeMap, ops::Range};

use foldhash::{HashMap, HashSet};

use super::{metadata::Metadata, untimed, walk::Survey};
use crate::format::{
    record::{Body, Lifecycle, Mmap, Record},
    uapi::PERF_RECORD_MISC_FORK_EXEC,
};

/// A thread is still sampled for a moment after its EXIT record, and the buffers of other CPUs come a little later.
const GRACE: u64 = 1_000_000_000;

type Task = (i32, i32);

/// One life of a tid. That of a main thread also stands for its process.
#[derive(Default)]
struct Life {
    main: usize,
    creator: Option<usize>,
    has_exited: bool,
    /// An exec ends the other threads, which are those among the first so many lives.
    lives_at_exec: usize,
    is_needed: bool,
    /// Whether the name that it has at the point which the second pass has reached is needed. The same for its mappings.
    needs_name: bool,
    needs_maps: bool,
    /// The addresses that later mappings hide: those of files, and those of anonymous memory, which may hold moved code.
    hidden: [Ranges; 2],
}

/// Ranges that do not touch: their ends by their starts.
#[derive(Default)]
struct Ranges(BTreeMap<u64, u64>);

impl Ranges {
    /// Whether the range has an address that was not there.
    fn add(&mut self, Range { mut start, mut end }: Range<u64>) -> bool {
        while let Some((&first, &last)) = self
            .0
            .range(..=end)
            .next_back()
            .filter(|(_, last)| **last >= start)
        {
            if first <= start && end <= last {
                return false;
            }
            self.0.remove(&first);
            (start, end) = (start.min(first), end.max(last));
        }
        self.0.insert(start, end);
        true
    }
}

#[derive(Default)]
struct Lives {
    all: Vec<Life>,
    current: HashMap<Task, usize>,
}

impl Lives {
    fn of(&mut self, task: Task) -> usize {
        self.current
            .get(&task)
            .copied()
            .unwrap_or_else(|| self.begin(task))
    }

    fn begin(&mut self, (pid, tid): Task) -> usize {
        let main = if pid == tid {
            self.all.len()
        } else {
            self.of((pid, pid))
        };
        self.all.push(Life {
            main,
            ..Life::default()
        });
        self.current.insert((pid, tid), self.all.len() - 1);
        self.all.len() - 1
    }

    /// The life that a record is about, if any.
    fn follow(&mut self, record: Record, body: &Body) -> Option<usize> {
        Some(match *body {
            Body::Fork(ref fork) => {
                let has_creator = fork.ptid != -1 && fork.ptid != fork.tid;
                let creator = has_creator.then(|| self.of((fork.ppid, fork.ptid)));
                let task = (fork.pid, fork.tid);
                // A task that starts while perf lists the existing ones gets both kinds of FORK.
                let is_same = |known: &usize| {
                    let known = &self.all[*known];
                    is_listing(record, fork) || (!known.has_exited && known.creator == creator)
                };
                let known = self.current.get(&task).copied().filter(is_same);
                let life = known.unwrap_or_else(|| self.begin(task));
                self.all[life].creator = creator;
                life
            }
            Body::Comm {
                pid, tid, is_exec, ..
            } => {
                let life = self.of((pid, tid));
                if is_exec {
                    (self.all[life].has_exited, self.all[life].lives_at_exec) =
                        (false, self.all.len());
                }
                life
            }
            Body::Exit(ref exit) => {
                let life = self.of((exit.pid, exit.tid));
                self.all[life].has_exited = true;
                life
            }
            Body::Mmap(ref mmap) if mmap.pid != -1 => self.of((mmap.pid, mmap.tid)),
            _ => return None,
        })
    }

    fn need_the_living(&mut self) {
        for life in self.current.values().copied().collect::<Vec<_>>() {
            let Life {
                main, has_exited, ..
            } = self.all[life];
            if !has_exited && (life == main || life >= self.all[main].lives_at_exec) {
                self.need(life).needs_name = true;
                (self.all[main].needs_name, self.all[main].needs_maps) = (true, true);
            }
        }
    }

    fn need(&mut self, life: usize) -> &mut Life {
        let main = self.all[life].main;
        self.all[main].is_needed = true;
        self.all[life].is_needed = true;
        &mut self.all[life]
    }

    /// Takes a step back in time. `None` if the record is needed whenever its life is.
    fn needs(&mut self, life: usize, record: Record, body: &Body) -> Option<bool> {
        let main = self.all[life].main;
        let is_needed = match body {
            Body::Comm { is_exec, .. } => {
                let ends_maps = *is_exec && std::mem::take(&mut self.all[main].needs_maps);
                std::mem::take(&mut self.all[life].needs_name) || ends_maps
            }
            Body::Mmap(mmap) => {
                let process = &mut self.all[main];
                let range = mmap.start..mmap.start.saturating_add(mmap.length);
                process.needs_maps && process.hidden[usize::from(is_of_file(mmap))].add(range)
            }
            Body::Fork(fork) if !is_listing(record, fork) => {
                let Life {
                    creator,
                    needs_name,
                    needs_maps,
                    ..
                } = self.all[life];
                if needs_name {
                    self.need(creator?).needs_name = true;
                }
                if needs_maps {
                    let parent = self.need(creator?).main;
                    (self.all[parent].needs_maps, self.all[parent].hidden) =
                        (true, Default::default());
                }
                return None;
            }
            _ => return None,
        };
        if is_needed {
            self.need(life);
        }
        Some(is_needed)
    }
}

/// Whether perf made the record up, for a task that already ran.
fn is_listing(record: Record, fork: &Lifecycle) -> bool {
    record.has_misc(PERF_RECORD_MISC_FORK_EXEC) || fork.time == 0
}

fn is_of_file(mmap: &Mmap) -> bool {
    let is_anonymous = |name: &&[u8]| mmap.path.starts_with(name);
    mmap.path.starts_with(b"/")
        && ![&b"//anon"[..], b"/anon_hugepage", b"/dev/zero"]
            .iter()
            .any(is_anonymous)
}

/// Drops the kept records, mentions and counters that no row from `start` on needs.
pub(super) fn forget_state(survey: &mut Survey, metadata: &Metadata, start: u64) {
    let (mut lives, mut past, mut dropped) = (Lives::default(), Vec::new(), HashSet::default());
    let horizon = start.saturating_sub(GRACE);
    for (at, kept) in untimed::in_order(survey, metadata) {
        let (time, record) = ((at >> 64) as u64, kept.record(metadata.endian));
        let Some((record, (body, _))) = record.and_then(|record| Some((record, record.parse()?)))
        else {
            continue;
        };
        if matches!(body, Body::Lost { .. } | Body::LostSamples { .. }) {
            dropped.extend((time < start).then_some(kept.position));
        } else if time < horizon {
            past.push((kept.position, lives.follow(record, &body), record, body));
        }
    }
    // A task that has been reaped has -1 for its pid or tid.
    let is_whole = |task: &Task| (task.0 == -1) == (task.1 == -1);
    let is_past = |first: &u128| ((first >> 64) as u64) < horizon;
    for (&task, _) in survey
        .mentions
        .iter()
        .filter(|(task, first)| is_whole(task) && is_past(first))
    {
        lives.of(task);
    }
    lives.need_the_living();

    let (mut undecided, mut unregistered) = (Vec::new(), HashSet::default());
    for (position, life, record, body) in past.iter().rev() {
        let is_needed = match (life, body) {
            (Some(life), _) => lives.needs(*life, *record, body).unwrap_or_else(|| {
                undecided.push((*position, *life));
                true
            }),
            (
                _,
                Body::KernelSymbol {
                    address,
                    unregister: true,
                    ..
                },
            ) => {
                unregistered.insert(*address);
                false
            }
            (_, Body::KernelSymbol { address, .. }) => !unregistered.contains(address),
            _ => true,
        };
        dropped.extend((!is_needed).then_some(*position));
    }
    let is_gone = |life: usize| !lives.all[life].is_needed;
    dropped.extend(
        undecided
            .into_iter()
            .filter(|(_, life)| is_gone(*life))
            .map(|(position, _)| position),
    );
    survey.kept.retain(|kept| !dropped.contains(&kept.position));
    let is_task_gone = |task: &Task| lives.current.get(task).is_some_and(|life| is_gone(*life));
    survey
        .mentions
        .retain(|task, first| !is_past(first) || (is_whole(task) && !is_task_gone(task)));
    let ended: HashSet<_> = lives
        .current
        .keys()
        .filter(|task| is_task_gone(task))
        .map(|task| task.1)
        .collect();
    survey
        .counters
        .retain(|counter, _| counter.tid.is_none_or(|tid| !ended.contains(&tid)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_new_unless_earlier_ones_cover_it_together() {
        let mut ranges = Ranges::default();
        let added =
            [10..20, 30..40, 15..35, 12..38, 5..12, 5..40, 41..50].map(|range| ranges.add(range));
        assert_eq!(added, [true, true, true, false, true, false, true]);
    }
}
