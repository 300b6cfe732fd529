//! What a result is about, for the titles of pictures. It travels as the metadata of the result's schema.

use std::collections::HashMap;

use datafusion::arrow::datatypes::Schema;

const KEYS: [&str; 2] = ["perf_sql.event", "perf_sql.recording"];

#[derive(Debug, Clone, Default)]
pub struct Subject {
    pub event: Option<String>,
    pub recording: Option<String>,
}

fn listed(names: &[String], what: &str) -> Option<String> {
    match names {
        [] => None,
        [_] | [_, _] => Some(names.join(" and ")),
        [first, others @ ..] => Some(format!("{first} and {} more {what}", others.len())),
    }
}

impl Subject {
    pub fn new(events: &[String], recordings: &[String]) -> Self {
        Self {
            event: listed(events, "events"),
            recording: listed(recordings, "recordings"),
        }
    }

    pub fn of(schema: &Schema) -> Self {
        let [event, recording] = KEYS.map(|key| schema.metadata().get(key).cloned());
        Self { event, recording }
    }

    pub fn into_metadata(self) -> HashMap<String, String> {
        let entries = KEYS.into_iter().zip([self.event, self.recording]);
        entries
            .filter_map(|(key, value)| Some((key.into(), value?)))
            .collect()
    }
}
