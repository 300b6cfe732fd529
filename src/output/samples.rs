//! A result with stacks as samples: each with its time, its thread, and the recording and event that it is of.

use datafusion::arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch},
    compute::cast,
    datatypes::{DataType, Int64Type, Schema},
};
use foldhash::HashMap;

use super::stacks::StackReader;
use crate::error::Result;

/// Stands for no time, and comes before all others.
pub const UNTIMED: i64 = i64::MIN;

#[derive(Clone, Copy)]
pub struct Sample {
    pub time: i64,
    /// The node of the tree at which its stack ends.
    pub leaf: u32,
    pub thread: u32,
    /// Its weight, and for a comparison its weight before.
    pub weights: [i64; 2],
}

/// Without a column `tid`, all threads of one name.
pub struct Thread {
    pub source: usize,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub name: Option<String>,
    named_at: i64,
}

/// The samples of one event of one recording, which are never added to those of another.
pub struct Source {
    pub recording: Option<String>,
    pub event: Option<String>,
    pub rows: u64,
}

pub struct Samples {
    pub stacks: StackReader,
    /// The name of the column that has the times.
    pub clock: Option<&'static str>,
    pub all: Vec<Sample>,
    pub threads: Vec<Thread>,
    pub sources: Vec<Source>,
    thread_ids: HashMap<ThreadKey<String>, u32>,
    source_ids: HashMap<[Option<String>; 2], usize>,
}

/// The recording, the event and a name, and the pid and tid.
type ThreadKey<Text> = ([Option<Text>; 3], [Option<i64>; 2]);

fn text(column: &Option<ArrayRef>, row: usize) -> Option<&str> {
    Some(
        column
            .as_ref()
            .filter(|column| column.is_valid(row))?
            .as_string_view()
            .value(row),
    )
}

fn number(column: &Option<ArrayRef>, row: usize) -> Option<i64> {
    Some(
        column
            .as_ref()
            .filter(|column| column.is_valid(row))?
            .as_primitive::<Int64Type>()
            .value(row),
    )
}

impl Samples {
    pub fn new(schema: &Schema) -> Result<Self> {
        let is_time = |name: &&str| {
            schema
                .field_with_name(name)
                .is_ok_and(|field| field.data_type().is_integer())
        };
        Ok(Self {
            stacks: StackReader::new(schema)?,
            clock: ["elapsed", "time"].into_iter().find(is_time),
            all: Vec::new(),
            threads: Vec::new(),
            sources: Vec::new(),
            thread_ids: HashMap::default(),
            source_ids: HashMap::default(),
        })
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let column = |name: &str, kind| {
            batch
                .column_by_name(name)
                .map(|column| cast(column, &kind))
                .transpose()
        };
        let [recordings, events, names] =
            ["recording", "event", "comm"].map(|name| column(name, DataType::Utf8View));
        let [pids, tids, times] = ["pid", "tid", self.clock.unwrap_or_default()]
            .map(|name| column(name, DataType::Int64));
        let (texts, numbers, times) = ([recordings?, events?, names?], [pids?, tids?], times?);
        let (mut known, mut last) = (HashMap::<ThreadKey<&str>, u32>::default(), None);
        for (row, (leaf, weights)) in self.stacks.read(batch)?.into_iter().enumerate() {
            let key = (
                texts.each_ref().map(|it| text(it, row)),
                numbers.each_ref().map(|it| number(it, row)),
            );
            let time = number(&times, row).unwrap_or(UNTIMED);
            let thread = match last {
                Some((last_key, thread)) if last_key == key => thread,
                _ => *known.entry(key).or_insert_with(|| self.thread(key, time)),
            };
            last = Some((key, thread));
            self.sources[self.threads[thread as usize].source].rows += 1;
            self.all.push(Sample {
                time,
                leaf: leaf as u32,
                thread,
                weights,
            });
        }
        Ok(())
    }

    /// A thread goes by the last name that it had.
    fn thread(
        &mut self,
        ([recording, event, name], [pid, tid]): ThreadKey<&str>,
        time: i64,
    ) -> u32 {
        let [recording, event, name] = [recording, event, name].map(|text| text.map(String::from));
        let source = *self
            .source_ids
            .entry([recording.clone(), event.clone()])
            .or_insert_with(|| {
                self.sources.push(Source {
                    recording: recording.clone(),
                    event: event.clone(),
                    rows: 0,
                });
                self.sources.len() - 1
            });
        let key = (
            [recording, event, name.clone().filter(|_| tid.is_none())],
            [pid, tid],
        );
        let id = *self.thread_ids.entry(key).or_insert_with(|| {
            self.threads.push(Thread {
                source,
                pid,
                tid,
                name: None,
                named_at: UNTIMED,
            });
            self.threads.len() as u32 - 1
        });
        let thread = &mut self.threads[id as usize];
        if time >= thread.named_at {
            (thread.name, thread.named_at) = (name, time);
        }
        id
    }
}

/// The greatest number that divides all weights, and at least 1.
pub fn common_factor(weights: impl Iterator<Item = i64>) -> i64 {
    let mut factor = 0;
    for mut other in weights {
        while other != 0 && factor != 1 && other != factor {
            (factor, other) = (other, factor % other);
        }
    }
    factor.max(1)
}
