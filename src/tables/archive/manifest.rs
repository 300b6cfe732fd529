//! The list of an archive's recordings. A file that it does not list is not part of the archive.

use std::{collections::BTreeMap, fs, path::Path};

use serde_json::{Value, json};

use crate::{
    error::{Error, Result, fail},
    tables::definitions::tracepoints::Tracepoint,
};

pub const FILE_NAME: &str = "manifest.json";
const FORMAT: &str = "perf-sql archive";
const VERSION: u64 = 1;

/// One recording. Its place in the manifest is the number of its files.
#[derive(Debug, Clone)]
pub struct Entry {
    pub name: String,
    pub digest: String,
    pub machine: Option<String>,
    pub start_time: Option<u64>,
    pub damage: Option<String>,
    pub lost: u64,
    pub events: Vec<(String, u64)>,
    pub(super) rows: BTreeMap<String, u64>,
    pub(in crate::tables) tracepoints: Vec<Tracepoint>,
}

/// Whether the file is a manifest, even a damaged one or one of a later version.
pub fn is_ours(path: &Path) -> bool {
    fs::read(path).is_ok_and(|bytes| memchr::memmem::find(&bytes, FORMAT.as_bytes()).is_some())
}

pub fn load(folder: &Path) -> Result<Vec<Entry>> {
    let path = folder.join(FILE_NAME);
    let bytes = fs::read(&path).map_err(|error| Error::file("read", &path, error))?;
    let manifest: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let version = manifest["version"].as_u64().filter(|_| manifest["format"] == FORMAT);
    if let Some(version) = version.filter(|&version| version > VERSION) {
        fail!(
            "{}: the archive has format version {version}, and this perf-sql reads up to version {VERSION}; upgrade perf-sql",
            folder.display()
        );
    }
    version.and_then(|_| list(&manifest["recordings"], entry)).ok_or_else(|| {
        Error::new(format!(
            "{} is damaged or not an archive's manifest; restore it, or archive the recordings again",
            path.display()
        ))
    })
}

fn list<T>(value: &Value, item: fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    value.as_array()?.iter().map(item).collect()
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn entry(value: &Value) -> Option<Entry> {
    Some(Entry {
        name: text(&value["name"])?,
        digest: text(&value["blake3"])?,
        machine: text(&value["machine"]),
        start_time: value["start_time"].as_u64(),
        damage: text(&value["damage"]),
        lost: value["lost"].as_u64()?,
        events: list(&value["events"], |event| Some((text(&event[0])?, event[1].as_u64()?)))?,
        rows: value["rows"]
            .as_object()?
            .iter()
            .map(|(table, rows)| Some((table.clone(), rows.as_u64().filter(|rows| rows >> 48 == 0)?)))
            .collect::<Option<_>>()?,
        tracepoints: list(&value["tracepoints"], Tracepoint::from_json)?,
    })
}

pub fn render(entries: &[Entry]) -> String {
    let entry = |entry: &Entry| {
        json!({
            "name": entry.name,
            "blake3": entry.digest,
            "machine": entry.machine,
            "start_time": entry.start_time,
            "damage": entry.damage,
            "lost": entry.lost,
            "events": entry.events,
            "rows": entry.rows,
            "tracepoints": Value::from_iter(entry.tracepoints.iter().map(Tracepoint::to_json)),
        })
    };
    format!(
        "{:#}\n",
        json!({ "format": FORMAT, "version": VERSION, "recordings": Value::from_iter(entries.iter().map(entry)) })
    )
}
