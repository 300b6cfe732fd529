//! A result with stacks as the data of flame graphs and timelines, one for each event of each recording.

use std::{cmp::Reverse, collections::BTreeMap};

use datafusion::arrow::{
    array::RecordBatch,
    datatypes::{DataType, Schema},
};
use serde::Serialize;

use super::{
    folding::{Cells, Folder, Nodes},
    lanes::{self, Lane},
    paragraph,
};
use crate::{
    error::{Error, Result},
    output::{
        cells::escape,
        samples::{Sample, Samples, UNTIMED, common_factor},
        stacks::STATES,
    },
    units::{is_clock, is_duration},
};

const MAX_SOURCES: usize = 8;
const MAX_BUCKETS: i64 = 400;
/// From so many samples on, those that the page cannot tell apart are added up as they come.
const MAX_UNMERGED: usize = 1 << 22;

pub struct Profile {
    samples: Samples,
    /// The columns that a flame graph has no use for.
    unshown: Vec<String>,
    is_clock_in_nanoseconds: bool,
    merges_at: usize,
    /// The length of the buckets that times have been rounded to.
    width: i64,
}

/// What the page's script draws from.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    title: String,
    /// SQL that chooses its event and its recording.
    conditions: Vec<String>,
    weight_name: &'a str,
    is_duration: bool,
    is_comparison: bool,
    /// The hues of the outermost frames, if those are states.
    states: BTreeMap<&'static str, u32>,
    /// What a weight of 1 stands for.
    unit: i64,
    lanes: Vec<Lane>,
    nodes: Nodes,
    whole: Cells,
    timeline: Option<Timeline>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Timeline {
    clock: &'static str,
    is_in_nanoseconds: bool,
    /// The first bucket starts at this many times their width.
    first: i64,
    width: i64,
    buckets: i64,
    cells: Cells,
}

/// Adds up the samples that differ only in their weights, and leaves them in the order of their times and threads.
fn merge(samples: &mut Vec<Sample>) {
    let key = |sample: &Sample| {
        (
            sample.time,
            u64::from(sample.thread) << 32 | u64::from(sample.leaf),
        )
    };
    samples.sort_unstable_by_key(key);
    samples.dedup_by(|later, kept| {
        let is_same = key(later) == key(kept);
        if is_same {
            kept.weights =
                [0, 1].map(|side| kept.weights[side].saturating_add(later.weights[side]));
        }
        is_same
    });
}

fn span(samples: &[Sample]) -> Option<(i64, i64)> {
    let times = || {
        samples
            .iter()
            .map(|sample| sample.time)
            .filter(|&time| time != UNTIMED)
    };
    times().min().zip(times().max())
}

/// The least of 1, 2, 10, 20, 100 and so on that gives few enough buckets. Each of those divides the next.
fn bucket_width((first, last): (i64, i64), least: i64) -> i64 {
    let widths = (0..=18).flat_map(|power| [10i64.pow(power), 2 * 10i64.pow(power)]);
    let fits = |&width: &i64| {
        width >= least
            && last.div_euclid(width).abs_diff(first.div_euclid(width)) < MAX_BUCKETS as u64
    };
    widths.into_iter().find(fits).unwrap_or(i64::MAX)
}

impl Profile {
    /// `None` unless the result has a column `stack`, or one of texts that is named after it, such as `fold(stack)`.
    pub fn new(schema: &Schema) -> Option<Self> {
        let is_stack = |name: &str, kind: &DataType| match kind {
            DataType::List(item) => item.data_type().is_string() && name.contains("stack"),
            _ => {
                kind.is_string()
                    && (name == "stack" || (name.contains("fold(") && name.contains("stack")))
            }
        };
        let column = schema
            .fields()
            .iter()
            .position(|field| is_stack(field.name(), field.data_type()))?;
        let samples = Samples::new(schema)
            .ok()
            .filter(|samples| samples.stacks.column() == column)?;
        let is_label = |name: &str| {
            ["recording", "event", "pid", "tid", "comm", "percent"].contains(&name)
                || Some(name) == samples.clock
        };
        let fields = schema.fields().iter().enumerate();
        let unshown = fields
            .filter(|(place, field)| !samples.stacks.reads(*place) && !is_label(field.name()));
        let clock = samples
            .clock
            .and_then(|clock| schema.field_with_name(clock).ok());
        Some(Self {
            unshown: unshown.map(|(_, field)| field.name().clone()).collect(),
            is_clock_in_nanoseconds: clock
                .is_some_and(|clock| clock.name() == "time" || is_duration(clock)),
            samples,
            merges_at: MAX_UNMERGED,
            width: 1,
        })
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        self.samples.add(batch)?;
        let all = &mut self.samples.all;
        if all.len() >= self.merges_at {
            self.width = span(all).map_or(self.width, |span| bucket_width(span, self.width));
            for sample in all.iter_mut().filter(|sample| sample.time != UNTIMED) {
                sample.time = sample
                    .time
                    .saturating_sub(sample.time.rem_euclid(self.width))
                    .max(UNTIMED + 1);
            }
            merge(all);
            self.merges_at = MAX_UNMERGED.max(2 * all.len());
        }
        Ok(())
    }

    pub fn html(mut self, bytes: usize) -> Result<String> {
        let all = std::mem::take(&mut self.samples.all);
        let Samples {
            sources, threads, ..
        } = &self.samples;
        // Where time went comes first, and then what happened most often.
        let is_time = |event: &String| is_clock(event) || event.contains("cycles");
        let mut order = Vec::from_iter(0..sources.len());
        order.sort_by_key(|&index| {
            let source = &sources[index];
            (
                !source.event.as_ref().is_some_and(is_time),
                &source.recording,
                Reverse(source.rows),
                &source.event,
            )
        });
        let hidden = order.split_off(order.len().min(MAX_SOURCES)).len();
        let mut parts = vec![Vec::new(); sources.len()];
        match &mut parts[..] {
            [only] => *only = all,
            parts => all
                .into_iter()
                .for_each(|sample| parts[threads[sample.thread as usize].source].push(sample)),
        }
        let rows: u64 = order.iter().map(|&index| sources[index].rows).sum();
        let data = |&index: &usize| {
            let share = (1.0 / order.len() as f64 + sources[index].rows as f64 / rows as f64) / 2.0;
            self.data(
                index,
                std::mem::take(&mut parts[index]),
                (share * bytes as f64) as usize,
            )
        };
        let json =
            serde_json::to_string(&Vec::from_iter(order.iter().map(data))).map_err(Error::new)?;
        // In a script element, only `<` can begin anything.
        let mut out = format!(
            "<div class=\"profile\"><script type=\"application/json\">{}</script>\
             <noscript>The flame graph needs JavaScript.</noscript></div>\n",
            json.replace('<', "\\u003c")
        );
        let tree = &self.samples.stacks.tree;
        let may_mix = tree.weight_name == "period"
            && !tree.has_states
            && tree.subject.event.is_none()
            && sources[0].event.is_none();
        let notes = [
            (hidden > 0).then(|| format!("Of the events and recordings, {hidden} are left out; choose one with -p event=NAME or WHERE.")),
            (!self.unshown.is_empty()).then(|| format!("These columns are not shown: {}.", self.unshown.join(", "))),
            may_mix.then(|| "Periods of several events may have been added up; select the column event to keep them apart.".into()),
        ];
        out.extend(notes.iter().flatten().map(|note| paragraph("note", note)));
        Ok(out)
    }

    fn data(&self, source: usize, mut samples: Vec<Sample>, bytes: usize) -> Data<'_> {
        let (tree, source) = (&self.samples.stacks.tree, &self.samples.sources[source]);
        let unit = common_factor(samples.iter().flat_map(|sample| sample.weights));
        let mut weights = vec![None; self.samples.threads.len()];
        for sample in &samples {
            let weight: &mut i64 = weights[sample.thread as usize].get_or_insert(0);
            *weight = weight.saturating_add(sample.weights[0]);
        }
        let weights = (0..)
            .zip(weights)
            .filter_map(|(id, weight)| Some((id, weight?)))
            .collect();
        let (lanes, lane_of) = lanes::assign(&self.samples.threads, &weights);
        let span = span(&samples);
        let width = span.map_or(1, |span| bucket_width(span, self.width));
        let (first, last) = span.map_or((0, 0), |(first, last)| {
            (first.div_euclid(width), last.div_euclid(width))
        });
        for sample in &mut samples {
            sample.time = if sample.time == UNTIMED {
                -1
            } else {
                sample.time.div_euclid(width) - first
            };
            (sample.thread, sample.weights) = (
                lane_of[sample.thread as usize],
                sample.weights.map(|weight| weight / unit),
            );
        }
        merge(&mut samples);
        let mut untimed =
            Vec::from_iter(samples.iter().map(|sample| Sample { time: 0, ..*sample }));
        merge(&mut untimed);
        samples.retain(|sample| sample.time >= 0);

        // Far fewer stacks fit once each is told by its time, so the whole recording has a finer tree.
        let (mut folder, clock) = (
            Folder::new(tree, &untimed),
            self.samples.clock.filter(|_| first < last),
        );
        let whole = folder.fold(&untimed, if clock.is_some() { bytes / 2 } else { bytes });
        let timeline = clock.map(|clock| Timeline {
            clock,
            is_in_nanoseconds: self.is_clock_in_nanoseconds,
            first,
            width,
            buckets: last - first + 1,
            cells: folder.fold(&samples, bytes / 2),
        });
        let has_many = self
            .samples
            .sources
            .iter()
            .any(|other| other.recording != source.recording);
        let event = source.event.as_ref().or(tree
            .subject
            .event
            .as_ref()
            .filter(|_| !tree.has_states));
        let names = event
            .into_iter()
            .chain(source.recording.as_ref().filter(|_| has_many));
        let is_clock_period = tree.weight_name == "period"
            && source.event.as_ref().is_some_and(|event| is_clock(event));
        let columns = [
            ("event", source.event.as_ref()),
            ("recording", source.recording.as_ref().filter(|_| has_many)),
        ];
        let condition = |(column, value): (_, Option<&String>)| {
            Some(format!(
                "{column} = '{}'",
                escape(value?).replace('\'', "''")
            ))
        };
        Data {
            conditions: columns.into_iter().filter_map(condition).collect(),
            title: escape(&Vec::from_iter(names.map(String::as_str)).join(" in ")).into(),
            weight_name: &tree.weight_name,
            is_duration: tree.is_duration || is_clock_period,
            is_comparison: tree.is_comparison,
            states: STATES.into_iter().filter(|_| tree.has_states).collect(),
            unit,
            lanes,
            nodes: folder.nodes,
            whole,
            timeline,
        }
    }
}
