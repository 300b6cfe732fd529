//! The list of an archive's recordings. A file that it does not list is not part of the archive.

use std::{collections::BTreeMap, fs, path::Path};

use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, ErrorKind, Result},
    tables::schema::tracepoint::Tracepoint,
};

pub const FILE_NAME: &str = "manifest.json";
const FORMAT: &str = "perf-sql archive";
const VERSION: u64 = 1;
/// Far beyond any real table, and small enough to add up.
const MAX_ROWS: u64 = 1 << 48;

#[derive(Serialize, Deserialize)]
struct Manifest<Recordings> {
    format: String,
    version: u64,
    recordings: Recordings,
}

/// One recording. Its place in the manifest is the number of its files.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    #[serde(rename = "blake3")]
    pub digest: String,
    pub machine: Option<String>,
    pub start_time: Option<u64>,
    pub damage: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_warning: Option<String>,
    pub lost: u64,
    pub events: Vec<(String, u64)>,
    pub rows: BTreeMap<String, u64>,
    pub tracepoints: Vec<Tracepoint>,
}

/// Whether the file is a manifest, even a damaged one or one of a later version.
pub fn is_ours(path: &Path) -> bool {
    fs::read(path).is_ok_and(|bytes| memchr::memmem::find(&bytes, FORMAT.as_bytes()).is_some())
}

pub fn load(folder: &Path) -> Result<Vec<Entry>> {
    let path = folder.join(FILE_NAME);
    let bytes = fs::read(&path).map_err(|error| Error::file("read", &path, error))?;
    let damaged = || {
        let advice = "restore it, or archive the recordings again";
        Error::of_kind(
            ErrorKind::Recording,
            format!(
                "{} is damaged or not an archive's manifest; {advice}",
                path.display()
            ),
        )
    };
    // The version is read first, since a later one may list its recordings in another way.
    let head: Manifest<Option<serde::de::IgnoredAny>> =
        serde_json::from_slice(&bytes).map_err(|_| damaged())?;
    if head.format != FORMAT {
        return Err(damaged());
    }
    if head.version > VERSION {
        let message = format!(
            "{}: the archive has format version {}, and this perf-sql reads up to version {VERSION}; upgrade perf-sql",
            folder.display(),
            head.version
        );
        return Err(Error::of_kind(ErrorKind::Recording, message));
    }
    let manifest: Manifest<Vec<Entry>> = serde_json::from_slice(&bytes).map_err(|_| damaged())?;
    if manifest
        .recordings
        .iter()
        .flat_map(|entry| entry.rows.values())
        .any(|&rows| rows >= MAX_ROWS)
    {
        return Err(damaged());
    }
    Ok(manifest.recordings)
}

pub fn render(entries: &[Entry]) -> serde_json::Result<String> {
    let manifest = Manifest {
        format: FORMAT.into(),
        version: VERSION,
        recordings: entries,
    };
    Ok(serde_json::to_string_pretty(&manifest)? + "\n")
}
