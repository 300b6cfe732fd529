//! Replays the records that change state, in time order, into histories that can be asked about any moment.

use foldhash::HashMap;

use super::{
    Environment,
    data::Whereabouts,
    loss::Totals,
    maps::Maps,
    metadata::Metadata,
    row::moment,
    tasks::Tasks,
    walk::{Kept, Survey},
};
use crate::{
    error::Result,
    format::{
        bytes::text,
        record::{Body, Mode, real_time},
    },
};

pub struct History {
    pub tasks: Tasks,
    pub maps: Maps,
    pub cgroups: HashMap<u64, String>,
    pub losses: Totals,
}

pub fn replay(
    survey: &Survey,
    metadata: &Metadata,
    stored: Whereabouts,
    environment: &Environment,
) -> Result<History> {
    let moment_of = |kept: &Kept| moment(metadata.is_timed, kept.stamp, kept.position);
    let mut kept: Vec<&Kept> = survey.kept.iter().collect();
    kept.sort_by_key(|kept| moment_of(kept));
    let parsed = || {
        kept.iter().filter_map(|kept| {
            let record = kept.record(metadata.endian)?;
            Some((kept, record, record.parse()?.0))
        })
    };
    let mut mentions: Vec<_> = survey.mentions.iter().map(|(task, at)| (*at, *task)).collect();
    mentions.sort_unstable();
    let mut mentions = mentions.into_iter().peekable();

    let (mut tasks, mut cgroups) = (Tasks::default(), HashMap::default());
    let mut losses = Totals::new(&metadata.features);
    let mut maps = Maps::new(parsed().map(|(.., body)| body));
    for (kept, record, body) in parsed() {
        environment.progress.check()?;
        let (at, time) = (moment_of(kept), real_time(kept.stamp));
        while let Some((first_seen, task)) = mentions.next_if(|(first_seen, _)| *first_seen < at) {
            tasks.mention(task, first_seen);
        }
        match body {
            Body::Comm { pid, tid, name, is_exec } => {
                tasks.rename((pid, tid), &text(name), is_exec, at, time)
            }
            Body::Fork(fork) => tasks.fork(&fork, record.misc_bit(13) || fork.time == 0, at, time),
            Body::Exit(exit) => tasks.exit(&exit, at, time),
            Body::Mmap(mmap) => match record.mode() {
                Some(Mode::Kernel) => maps.add_kernel(&mmap, &metadata.features, at, time),
                Some(Mode::GuestKernel | Mode::GuestUser) => maps.add_guest(&mmap, time),
                _ => maps.add_user(&mmap, &metadata.features, &mut tasks, at, time),
            },
            Body::KernelSymbol { address, length, unregister, name } => {
                maps.add_kernel_symbol(address, length, (!unregister).then_some(name), at);
            }
            Body::Cgroup { id, path } => _ = cgroups.insert(id, text(path).into_owned()),
            other => losses.add(&other, time),
        }
    }
    mentions.for_each(|(first_seen, task)| _ = tasks.mention(task, first_seen));
    tasks.arrange_tree();
    maps.finish(metadata, stored, &environment.symbols);
    Ok(History { tasks, maps, cgroups, losses })
}
