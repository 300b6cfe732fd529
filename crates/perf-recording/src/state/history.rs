//! Replays the records that change state, in time order, into histories that can be asked about any moment.

use std::path::Path;

use foldhash::HashMap;

use super::{
    identity::Identities, losses::LossTotals, maps::Maps, origins::OriginFinder, tasks::Tasks,
};
use crate::{
    error::Result,
    format::{
        attr::Flag,
        bytes::text,
        record::{Body, CpuMode, Mmap, real_time},
        uapi::{PERF_RECORD_COMM, PERF_RECORD_EXIT, PERF_RECORD_MISC_FORK_EXEC},
    },
    open::{
        context::OpenContext, data::Storage, metadata::Metadata, moment::Moment, untimed,
        untimed::FileClock, walk::Survey,
    },
};

pub(crate) struct History {
    pub tasks: Tasks,
    pub maps: Maps,
    pub cgroups: HashMap<u64, String>,
    pub losses: LossTotals,
    pub file_clock: FileClock,
}

pub(crate) fn replay(
    path: &Path,
    survey: &Survey,
    metadata: &Metadata,
    stored: Storage,
    environment: &OpenContext,
) -> Result<History> {
    let kept = untimed::in_order(survey, metadata);
    let parsed = || {
        kept.iter().filter_map(|(at, kept)| {
            let record = kept.record(metadata.endian)?;
            Some((*at, real_time(kept.stamp), record, record.parse()?.0))
        })
    };
    let file_clock = FileClock::new(survey, metadata);
    let first_seen = |at: Moment| {
        if at >> 64 == 0 {
            file_clock.moment_at(at as u64)
        } else {
            at
        }
    };
    let mut mentions: Vec<_> = survey
        .mentions
        .iter()
        .map(|(task, at)| (first_seen(*at), *task))
        .collect();
    mentions.sort_unstable();
    let mut mentions = mentions.into_iter().peekable();

    let (mut tasks, mut cgroups) = (Tasks::default(), HashMap::default());
    let mut names = parsed().filter(|(_, _, record, _)| record.kind == PERF_RECORD_COMM);
    let starts_workload = names.any(|(.., body)| {
        matches!(
            body,
            Body::Comm {
                name: b"perf-exec",
                ..
            }
        )
    });
    let mut losses = LossTotals::new(crate::open::switch_output::is_continuation(
        path,
        metadata,
        starts_workload,
    ));
    let mut maps = Maps::new(parsed().map(|(.., body)| body));
    let mmaps = parsed().filter_map(|(.., body)| {
        if let Body::Mmap(mmap) = body {
            Some(mmap)
        } else {
            None
        }
    });
    let may_look =
        metadata.is_local() == Some(true) && environment.symbols.options().symfs.is_none();
    let exits = parsed().filter(|(_, _, record, _)| record.kind == PERF_RECORD_EXIT);
    let exited = exits.filter_map(|(.., body)| match body {
        Body::Exit(task) if task.pid == task.tid => Some(task.pid),
        _ => None,
    });
    let identities = Identities::new(mmaps, &exited.collect(), metadata, &stored, may_look);
    let has_guests = metadata
        .layouts
        .all()
        .iter()
        .any(|layout| layout.attr.has(Flag::ExcludeHost));
    for (at, time, record, body) in parsed() {
        environment.progress.check()?;
        while let Some((first_seen, task)) = mentions.next_if(|(first_seen, _)| *first_seen < at) {
            tasks.mention(task, first_seen);
        }
        match body {
            Body::Comm {
                pid,
                tid,
                name,
                is_exec,
            } => tasks.rename((pid, tid), &text(name), is_exec, at, time),
            Body::Fork(fork) => tasks.fork(
                &fork,
                record.has_misc(PERF_RECORD_MISC_FORK_EXEC) || fork.time == 0,
                at,
                time,
            ),
            Body::Exit(exit) => tasks.exit(&exit, at, time),
            Body::Mmap(mmap) => match owner(record.mode(), &mmap, has_guests) {
                Some(CpuMode::Kernel) => maps.add_kernel(&mmap, &metadata.features, at, time),
                Some(CpuMode::GuestKernel | CpuMode::GuestUser) => maps.add_guest(&mmap, time),
                _ => maps.add_user(&mmap, &identities, &mut tasks, at, time),
            },
            Body::KernelSymbol {
                address,
                length,
                unregister,
                name,
            } => {
                maps.add_kernel_symbol(address, length, (!unregister).then_some(name), at);
            }
            Body::Cgroup { id, path } => _ = cgroups.insert(id, text(path).into_owned()),
            other => losses.add(&other, time),
        }
    }
    mentions.for_each(|(first_seen, task)| _ = tasks.mention(task, first_seen));
    tasks.arrange_tree();
    maps.finish(&metadata.features);
    OriginFinder {
        metadata,
        tasks: &tasks,
        stored: &stored,
        store: &environment.symbols,
    }
    .link(&mut maps);
    Ok(History {
        tasks,
        maps,
        cgroups,
        losses,
        file_clock,
    })
}

/// `perf inject -B` garbles the mode of a mapping that it first meets in a callchain, into one of these two.
fn owner(recorded: Option<CpuMode>, mmap: &Mmap, has_guests: bool) -> Option<CpuMode> {
    match recorded {
        Some(CpuMode::GuestUser | CpuMode::Hypervisor) if !has_guests => {
            let is_kernel = mmap.start >> 63 == 1 || mmap.path.starts_with(b"[kernel.");
            Some(if is_kernel && mmap.path != b"[vsyscall]" {
                CpuMode::Kernel
            } else {
                CpuMode::User
            })
        }
        other => other,
    }
}
