//! One of the open recordings, read from perf's file or from an archive.

use std::{fmt, sync::Arc};

use super::{archive::Archived, definitions::tracepoints::Tracepoint};
use crate::recording::{Recording, Stamp};

#[derive(Clone)]
pub enum Source {
    Raw(Arc<Recording>),
    Archived(Arc<Archived>),
}

#[derive(Clone)]
pub struct Member {
    /// The value of the `recording` column. No two members share one.
    pub name: String,
    /// Its place among the open recordings.
    pub slot: u64,
    pub source: Source,
}

impl Member {
    /// The architecture, as `uname -m` names it.
    pub fn machine(&self) -> Option<&str> {
        match &self.source {
            Source::Raw(recording) => recording.metadata.features.machine(),
            Source::Archived(archived) => archived.entry.machine.as_deref(),
        }
    }

    pub fn start_time(&self) -> Option<u64> {
        match &self.source {
            Source::Raw(recording) => recording.start_time(),
            Source::Archived(archived) => archived.entry.start_time,
        }
    }

    /// Each event's name and its number of samples.
    pub fn events(&self) -> Vec<(String, u64)> {
        match &self.source {
            Source::Raw(recording) => {
                recording.metadata.events.iter().map(|event| (event.name.clone(), event.samples)).collect()
            }
            Source::Archived(archived) => archived.entry.events.clone(),
        }
    }

    pub fn events_with_stacks(&self) -> crate::error::Result<Vec<String>> {
        let is_stack = |field: &str| ["callchain", "stack_user"].contains(&field);
        match &self.source {
            Source::Raw(recording) => {
                let events = recording.metadata.events.iter().zip(recording.metadata.layouts.all());
                Ok(events
                    .filter(|(_, layout)| layout.field_names().any(is_stack))
                    .map(|(event, _)| event.name.clone())
                    .collect())
            }
            Source::Archived(archived) => archived.events_with_field(is_stack),
        }
    }

    /// The name of the kernel function or object at `address`.
    pub fn kernel_symbol(&self, address: u64) -> crate::error::Result<Option<String>> {
        match &self.source {
            Source::Raw(recording) => Ok(recording.kernel_symbol(address)),
            Source::Archived(archived) => archived.kernel_symbol(address),
        }
    }

    pub fn stamps(&self) -> &[Stamp] {
        match &self.source {
            Source::Raw(recording) => recording.stamps(),
            Source::Archived(archived) => std::slice::from_ref(&archived.stamp),
        }
    }

    /// Fails if what was opened has since been written over.
    pub fn check_intact(&self) -> crate::error::Result<()> {
        if !self.stamps().iter().all(Stamp::is_intact) {
            crate::error::fail!(
                "{} changed while it was being read; run again once it is complete",
                self.name
            );
        }
        Ok(())
    }

    pub fn damage(&self) -> Option<String> {
        match &self.source {
            Source::Raw(recording) => recording.damage.describe(recording.size()),
            Source::Archived(archived) => archived.entry.damage.clone(),
        }
    }

    /// How many samples were kept, and how many records were lost.
    pub fn kept_and_lost(&self) -> (u64, u64) {
        match &self.source {
            Source::Raw(recording) => (recording.sample_count(), recording.losses.lost()),
            Source::Archived(archived) => (archived.row_count("samples"), archived.entry.lost),
        }
    }

    pub(super) fn tracepoints(&self) -> Vec<Tracepoint> {
        match &self.source {
            Source::Raw(recording) => recording
                .metadata
                .events
                .iter()
                .filter_map(|event| event.format.as_deref())
                .map(Tracepoint::from)
                .collect(),
            Source::Archived(archived) => archived.entry.tracepoints.clone(),
        }
    }
}

impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}
