//! Samples in the Firefox Profiler's processed format.

use std::io::{BufWriter, IntoInnerError};

use datafusion::arrow::{array::RecordBatch, datatypes::Schema};
use flate2::{Compression, write::GzEncoder};
use foldhash::HashMap;
use fxprof_processed_profile::{
    CategoryHandle, CpuDelta, Frame, FrameFlags, FrameInfo, Profile, ReferenceTimestamp,
    SamplingInterval, StackHandle, ThreadHandle, Timestamp,
};

use super::{
    Sink, Writer,
    samples::{Samples, UNTIMED, common_factor},
    stacks::{SEVERAL_EVENTS, Tree},
};
use crate::{
    error::{Error, Result, fail},
    units::is_clock,
};

pub struct FirefoxWriter<'a> {
    samples: Samples,
    out: Sink<'a>,
}

impl<'a> FirefoxWriter<'a> {
    pub fn new(schema: &Schema, out: Sink<'a>) -> Result<Self> {
        match Samples::new(schema) {
            Ok(samples) if samples.clock.is_some() => Ok(Self { samples, out }),
            _ => fail!("the Firefox Profiler needs the columns stack and elapsed; use -q profile"),
        }
    }
}

/// Each thread has stacks of its own, by the nodes of our tree.
type Stacks = HashMap<(u32, usize), StackHandle>;

fn stack_of(
    leaf: usize,
    (id, thread): (u32, ThreadHandle),
    tree: &Tree,
    known: &mut Stacks,
    profile: &mut Profile,
) -> Option<StackHandle> {
    let path = std::iter::successors(Some(leaf), |&node| Some(tree.nodes[node].parent));
    let new: Vec<_> = path
        .take_while(|&node| node != 0 && !known.contains_key(&(id, node)))
        .collect();
    for node in new.into_iter().rev() {
        let frame = FrameInfo {
            frame: Frame::Label(profile.intern_string(&tree.names[tree.nodes[node].name])),
            category_pair: CategoryHandle::OTHER.into(),
            flags: FrameFlags::empty(),
        };
        let (frame, caller) = (
            profile.intern_frame(thread, frame),
            known.get(&(id, tree.nodes[node].parent)),
        );
        known.insert(
            (id, node),
            profile.intern_stack(thread, caller.copied(), frame),
        );
    }
    known.get(&(id, leaf)).copied()
}

impl Writer for FirefoxWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.samples.add(batch)?;
        match &self.samples.sources[..] {
            [first, second, ..] if first.event != second.event => fail!("{SEVERAL_EVENTS}"),
            [_, _, ..] => fail!("a profile is of one recording; open only that one"),
            _ => Ok(()),
        }
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Samples {
            stacks,
            clock,
            mut all,
            threads,
            sources,
            ..
        } = self.samples;
        let tree = &stacks.tree;
        tree.require_stacks()?;
        all.sort_by_key(|sample| sample.time);
        let start = all.first().map_or(0, |first| first.time);
        if start == UNTIMED {
            fail!("a sample has no time; record with -T, or add WHERE elapsed IS NOT NULL");
        }
        let start = if clock == Some("elapsed") {
            start.min(0)
        } else {
            start
        };
        // The viewer's weights have 31 bits, and count samples where all have one period.
        let weights = || all.iter().map(|sample| sample.weights[0]);
        let unit =
            common_factor(weights()).max(weights().max().unwrap_or(0) / i64::from(i32::MAX) + 1);
        let event = sources[0].event.as_ref().or(tree.subject.event.as_ref());
        let is_time = tree.is_duration
            || (tree.weight_name == "period" && event.is_some_and(|event| is_clock(event)));
        let interval = match weights().min() {
            Some(least @ 1..) if is_time => SamplingInterval::from_nanos(least.cast_unsigned()),
            _ => SamplingInterval::from_millis(1),
        };
        let title = event.into_iter().chain(
            sources[0]
                .recording
                .as_ref()
                .or(tree.subject.recording.as_ref()),
        );
        let title = Vec::from_iter(title.map(String::as_str)).join(" in ");
        let mut profile = Profile::new(
            &title,
            ReferenceTimestamp::from_millis_since_unix_epoch(0.0),
            interval,
        );
        profile.set_symbolicated(true);

        let (mut processes, mut handles, mut known) = (
            HashMap::default(),
            vec![None; threads.len()],
            Stacks::default(),
        );
        for sample in &all {
            let time = Timestamp::from_nanos_since_reference(sample.time.abs_diff(start));
            let handle = *handles[sample.thread as usize].get_or_insert_with(|| {
                let thread = &threads[sample.thread as usize];
                let (name, is_main) = (
                    thread.name.as_deref().unwrap_or("[unknown]"),
                    thread.pid == thread.tid,
                );
                let [pid, tid] = [thread.pid, thread.tid].map(|id| id.unwrap_or(0) as u32);
                let process = *processes
                    .entry(pid)
                    .or_insert_with(|| profile.add_process(name, pid, time));
                if is_main {
                    profile.set_process_name(process, name);
                }
                let handle = profile.add_thread(process, tid, time, is_main);
                profile.set_thread_name(handle, name);
                handle
            });
            let stack = stack_of(
                sample.leaf as usize,
                (sample.thread, handle),
                tree,
                &mut known,
                &mut profile,
            );
            let spent = CpuDelta::from_nanos(if is_time {
                sample.weights[0].cast_unsigned()
            } else {
                0
            });
            profile.add_sample(
                handle,
                time,
                stack,
                spent,
                (sample.weights[0] / unit) as i32,
            );
        }
        let mut out = BufWriter::new(GzEncoder::new(self.out, Compression::fast()));
        serde_json::to_writer(&mut out, &profile)
            .map_err(|error| Error::from(std::io::Error::from(error)))?;
        Ok(out
            .into_inner()
            .map_err(IntoInnerError::into_error)?
            .try_finish()?)
    }
}
