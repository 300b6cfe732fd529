//! One line for people about any record.

use std::{fmt::Write, rc::Rc};

use super::locations::{LocationId, Locations};
use crate::{
    format::{
        bytes::text, record::Body, sample::readings, stat::StatRecord, tracing::TraceFormat,
        uapi::PERF_RECORD_HEADER_FEATURE,
    },
    recording::{Recording, row::Row},
};

/// By location, the lines of samples.
#[derive(Default)]
pub(super) struct Descriptions(Vec<Option<Rc<str>>>);

impl Descriptions {
    pub fn describe(&mut self, locations: &mut Locations, row: &Row) -> Option<Rc<str>> {
        let recording = locations.recording;
        if !row.is_sample {
            return describe_record(recording, row).map(Rc::from);
        }
        if let Some((format, payload)) = recording
            .event(row)?
            .format
            .as_deref()
            .zip(recording.payload(row))
        {
            return Some(describe_fields(format, payload).into());
        }
        let location = locations.location(row)?;
        self.0.resize(self.0.len().max(location as usize + 1), None);
        let line = self.0[location as usize]
            .get_or_insert_with(|| describe_location(locations, location).into());
        Some(Rc::clone(line))
    }
}

fn describe_record(recording: &Recording, row: &Row) -> Option<String> {
    let record = recording.record(row)?;
    Some(match record.parse()?.0 {
        Body::Mmap(mmap) => {
            let end = mmap.start.saturating_add(mmap.length);
            format!(
                "{:#x}-{end:#x} at {:#x} of {}",
                mmap.start,
                mmap.page_offset,
                text(mmap.path)
            )
        }
        Body::Comm { name, is_exec, .. } => {
            format!("{} {}", if is_exec { "exec" } else { "named" }, text(name))
        }
        Body::Fork(fork) => format!(
            "{} of {}/{}",
            if fork.pid == fork.ppid {
                "thread"
            } else {
                "child"
            },
            fork.ppid,
            fork.ptid
        ),
        Body::Exit(exit) => format!("parent {}", exit.ppid),
        Body::Lost { count, .. } => format!("{count} records lost"),
        Body::LostSamples { count, filtered } => {
            format!(
                "{count} samples {}",
                if filtered { "filtered out" } else { "lost" }
            )
        }
        Body::Throttle { stream_id, .. } => format!("stream {stream_id}"),
        Body::Read { values, .. } => {
            let attr = &recording
                .metadata
                .layouts
                .all()
                .get(row.event_index().unwrap_or(0))?
                .attr;
            readings(values, attr)
                .map(|reading| reading.value.to_string())
                .collect::<Vec<_>>()
                .join(" ")
        }
        Body::Switch {
            is_out,
            preempted,
            other,
        } => {
            let direction = if !is_out {
                "in"
            } else if preempted {
                "out, preempted"
            } else {
                "out"
            };
            let other = other.map(|(pid, tid)| {
                format!(", {} {pid}/{tid}", if is_out { "next" } else { "previous" })
            });
            format!("{direction}{}", other.unwrap_or_default())
        }
        Body::KernelSymbol {
            address,
            length,
            unregister,
            name,
        } => {
            format!(
                "{} {} at {address:#x}, {length} bytes",
                if unregister { "removed" } else { "added" },
                text(name)
            )
        }
        Body::Cgroup { id, path } => format!("{id} is {}", text(path)),
        Body::DeferredCallchain { cookie, addresses } => {
            format!("cookie {cookie:#x}, {} frames", addresses.len() / 8)
        }
        Body::Namespaces { links, .. } => format!("{} namespaces", links.len() / 16),
        Body::Aux { size, flags, .. } => format!("{size} bytes of trace, flags {flags:#x}"),
        Body::Other => match StatRecord::parse(record) {
            Some(StatRecord::Reading { reading, .. }) => format!("total {}", reading.value),
            Some(StatRecord::Round { since_start }) => format!("{since_start} ns after the start"),
            Some(StatRecord::Threads(threads)) => format!("{} threads", threads.len()),
            None if record.kind == PERF_RECORD_HEADER_FEATURE => {
                format!("feature {}", record.body().u64()?)
            }
            None => format!("{} bytes", record.stride()),
        },
    })
}

fn describe_location(locations: &mut Locations, location: LocationId) -> String {
    let function = locations.function(location);
    let dso = locations.dso(location).map_or("unknown", |dso| &dso.name);
    match function.name.zip(function.offset) {
        Some((name, offset)) => format!("{}+{offset:#x} ({dso})", locations.names.name(name)),
        None => format!("{:#x} ({dso})", locations.get(location).address),
    }
}

fn describe_fields(format: &TraceFormat, payload: &[u8]) -> String {
    let mut line = String::new();
    for field in &format.fields {
        let separator = if line.is_empty() { "" } else { " " };
        _ = write!(
            line,
            "{separator}{}={}",
            field.name,
            field.describe(payload).as_deref().unwrap_or("NULL")
        );
    }
    line
}
