//! One of the open recordings, read from perf's file or from an archive.

use std::{fmt, sync::Arc};

use perf_recording::{
    open::stamp::Stamp, recording::Recording, resolve::kernel_symbols::kernel_symbol,
};

use crate::{
    error::{Error, ErrorKind, Result},
    tables::{
        archive::read::Archived,
        schema::{
            job::Job,
            table::{Emit, Label, RowCount, Table},
            tracepoint::Tracepoint,
        },
    },
};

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
    pub fn row_count(&self, table: &Table) -> RowCount {
        match &self.source {
            Source::Raw(recording) => table.reader.row_count(recording),
            Source::Archived(archived) => RowCount::Exact(archived.row_count(&table.name)),
        }
    }

    pub fn read(&self, table: &Table, job: &Job, emit: Emit) -> Result<()> {
        let label = Label {
            name: &self.name,
            slot: self.slot,
        };
        match &self.source {
            Source::Raw(recording) => table.reader.read(job, label, recording, emit),
            Source::Archived(archived) => archived.read(table, job, label, emit),
        }
    }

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
            Source::Raw(recording) => recording
                .metadata
                .events
                .iter()
                .map(|event| (event.name.clone(), event.samples))
                .collect(),
            Source::Archived(archived) => archived.entry.events.clone(),
        }
    }

    /// The events whose samples have any of these fields.
    pub fn events_with_field(&self, fields: &[&str]) -> Result<Vec<String>> {
        let is_wanted = |field: &str| fields.contains(&field);
        match &self.source {
            Source::Raw(recording) => {
                let events = recording
                    .metadata
                    .events
                    .iter()
                    .zip(recording.metadata.layouts.all());
                Ok(events
                    .filter(|(_, layout)| layout.field_names().any(is_wanted))
                    .map(|(event, _)| event.name.clone())
                    .collect())
            }
            Source::Archived(archived) => archived.events_with_field(is_wanted),
        }
    }

    /// The name of the kernel function or object at `address`.
    pub fn kernel_symbol(&self, address: u64) -> Result<Option<String>> {
        match &self.source {
            Source::Raw(recording) => Ok(kernel_symbol(recording, address)),
            Source::Archived(archived) => archived.kernel_symbol(address),
        }
    }

    pub fn stamps(&self) -> &[Stamp] {
        match &self.source {
            Source::Raw(recording) => recording.stamps(),
            Source::Archived(archived) => std::slice::from_ref(&archived.stamp),
        }
    }

    /// Fails if what was opened has since been written over, or cut short.
    pub fn check_intact(&self) -> Result<()> {
        let message = if self.is_cut() || !self.stamps().iter().all(Stamp::is_intact) {
            format!(
                "{} changed while it was being read; run again once it is complete",
                self.name
            )
        } else if self.has_cut_binary() {
            "a binary was cut short while it was being read; open the recordings again".into()
        } else {
            return Ok(());
        };
        Err(Error::of_kind(ErrorKind::Changed, message))
    }

    /// Whether opening it again would give the same.
    pub fn is_current(&self) -> bool {
        self.stamps().iter().all(Stamp::is_current) && !self.is_cut() && !self.has_cut_binary()
    }

    fn has_cut_binary(&self) -> bool {
        matches!(&self.source, Source::Raw(recording) if recording.environment.symbols.may_be_cut())
    }

    fn is_cut(&self) -> bool {
        matches!(&self.source, Source::Raw(recording) if recording.is_cut())
    }

    pub fn damage(&self) -> Option<String> {
        match &self.source {
            Source::Raw(recording) => {
                let parts = [
                    recording.damage.describe(recording.size()),
                    recording.traces.damage(),
                ];
                parts
                    .into_iter()
                    .flatten()
                    .reduce(|first, second| format!("{first}; {second}"))
            }
            Source::Archived(archived) => archived.entry.damage.clone(),
        }
    }

    pub fn trace_warning(&self) -> Option<String> {
        match &self.source {
            Source::Raw(recording) => recording.traces.warning(&self.name),
            Source::Archived(archived) => archived.entry.trace_warning.clone(),
        }
    }

    /// How many samples were kept, and how many records were lost.
    pub fn kept_and_lost(&self) -> (u64, u64) {
        match &self.source {
            Source::Raw(recording) => (recording.sample_count(), recording.losses.lost()),
            Source::Archived(archived) => (archived.row_count("samples"), archived.entry.lost),
        }
    }

    pub(crate) fn tracepoints(&self) -> Vec<Tracepoint> {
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
