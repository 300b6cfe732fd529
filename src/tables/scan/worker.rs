//! One thread's part of a scan: cheap filters, grouping, frames or branches, costly filters, and columns.

use std::sync::Arc;

use datafusion::arrow::{
    array::{ArrayRef, AsArray, Int64Array, RecordBatch},
    buffer::BooleanBuffer,
    datatypes::Int64Type,
};
use perf_recording::{
    recording::row::{Part, Row},
    resolve::{
        passages::{Passage, Passages},
        resolver::Resolver,
    },
};

use super::{
    builder::{Builder, GroupKey},
    grouping::{Groups, Keys, Tally, retain},
    row_source::Items,
};
use crate::{
    error::Result,
    tables::schema::{
        column::Column,
        job::{Filter, Job, ScanMode, batch},
        key::Key,
        table::Emit,
    },
};

const BATCH_ROWS: usize = 8192;
/// Deep stacks come in smaller batches.
const BATCH_CALLS: usize = 1 << 17;
/// More groups than this are passed on, to be grouped further by the query.
const MAX_GROUPS: usize = 1 << 18;

/// One round of grouping. It stops when it does not pay.
struct Stage {
    keys: Vec<GroupKey>,
    groups: Groups,
    is_active: bool,
}

impl Stage {
    fn new(mut keys: Vec<GroupKey>, summed: usize, is_wanted: bool) -> Self {
        keys.retain(|key| key.0 != Key::Constant);
        keys.sort_unstable();
        keys.dedup();
        if keys.contains(&(Key::Operand, None)) {
            keys.retain(|key| key.0 != Key::Location);
        }
        let is_active = is_wanted
            && keys.len() + summed <= Keys::MAX
            && keys.iter().all(|key| key.0 != Key::Row);
        Self {
            keys,
            groups: Groups::new(summed),
            is_active,
        }
    }

    /// Takes in rows, and returns those that should go on now.
    fn add(&mut self, mut tally: Tally, builder: &mut Builder) -> Option<Tally> {
        if !self.is_active {
            return Some(tally);
        }
        let mut keys = builder.keys(&self.keys, &mut tally.rows);
        // A summed column is NULL in all rows of a group or in none, so its values can still be counted.
        for (place, sums) in (self.keys.len()..).zip(&tally.sums) {
            let unknown = sums.iter().enumerate().filter(|(_, sum)| sum.is_none());
            unknown.for_each(|(row, _)| keys.set(row, place, None));
        }
        self.groups.add(&tally, &keys);
        (self.groups.len() > MAX_GROUPS).then(|| {
            self.is_active = self.groups.pays();
            self.groups.take()
        })
    }
}

pub struct Worker<'a> {
    job: &'a Job,
    builder: Builder<'a>,
    items: Option<Items>,
    has_labels: bool,
    with_inlined: bool,
    early: Vec<&'a Filter>,
    late: Vec<&'a Filter>,
    /// `None` unless the job is grouped.
    summed: Option<&'a [usize]>,
    samples: Stage,
    expanded: Stage,
}

impl<'a> Worker<'a> {
    pub fn new(
        columns: &'a [Column<Row>],
        items: Option<Items>,
        job: &'a Job,
        mut resolver: Resolver<'a>,
    ) -> Self {
        let info = |column: &usize| &columns[*column].info;
        let is_late = |filter: &&Filter| {
            filter
                .columns
                .iter()
                .map(info)
                .any(|info| info.is_costly || info.is_per_item)
        };
        let (late, mut early): (Vec<_>, Vec<_>) = job.filters.iter().partition(is_late);
        // A bare flag costs least. It cannot fail, so it may pass the filters that guard it.
        early.sort_by_key(|filter| !filter.is_bare_flag());
        let summed = if let ScanMode::Grouped { summed } = &job.mode {
            Some(&summed[..])
        } else {
            None
        };
        let kept = job
            .projection
            .iter()
            .filter(|column| !summed.unwrap_or_default().contains(column));
        let needed: Vec<&usize> = kept
            .chain(late.iter().flat_map(|filter| &filter.columns))
            .collect();

        let key = |column: &&usize| {
            (
                info(column).key,
                (info(column).key == Key::Value).then_some(**column),
            )
        };
        let looked_up = columns.iter().position(|column| column.info.is_looked_up);
        resolver.passages = looked_up
            .and_then(|column| job.wanted_ids(column, resolver.slot))
            .map(|functions| Passages::new(resolver.recording, functions));
        let is_by_passage = resolver.passages.is_some()
            && (needed.iter().map(|column| info(column)))
                .all(|it| !it.is_per_item || it.is_by_passage);
        let items_key = items.map(|items| match items {
            Items::Frames if is_by_passage => (Key::Passage, None),
            Items::Frames => (Key::Stack, None),
            Items::Branches => (Key::Row, None),
        });
        // Group by stack id first and by the frames' names second, so that each stack is symbolized once.
        // Symbols load in the background during the first round.
        let unnamed = |key: GroupKey| {
            if key.0 == Key::Labels {
                (Key::Stack, None)
            } else {
                key
            }
        };
        let sample_keys = needed
            .iter()
            .filter(|column| !info(column).is_per_item)
            .map(key)
            .map(unnamed)
            .chain(items_key);
        let has_key = |key| needed.iter().any(|column| info(column).key == key);
        let has_second_round = items.is_some() || (has_key(Key::Labels) && !has_key(Key::Stack));
        resolver.locations.preload = needed.iter().filter_map(|column| info(column).detail).max();
        resolver.stacks.shares_code = !needed.iter().any(|column| info(column).is_frame_address);
        let sums = summed.map_or(0, <[_]>::len);
        Self {
            job,
            items,
            has_labels: has_key(Key::Labels),
            with_inlined: !job.excludes("inlined")
                || needed.iter().any(|column| info(column).counts_inlined),
            samples: Stage::new(sample_keys.collect(), sums, summed.is_some()),
            expanded: Stage::new(
                needed.iter().map(key).collect(),
                sums,
                summed.is_some() && has_second_round,
            ),
            builder: Builder {
                columns,
                resolver,
                verdicts: Default::default(),
            },
            early,
            late,
            summed,
        }
    }

    pub fn add(&mut self, mut rows: Vec<Row>, emit: Emit) -> Result<()> {
        // An empty batch tells whether anyone still listens.
        emit(RecordBatch::new_empty(Arc::clone(&self.job.schema)))?;
        for (column, wanted) in &self.job.wanted_values {
            let is_per_item = self.builder.columns[*column].info.is_per_item;
            if let Some(wanted) = wanted.get().filter(|_| !is_per_item) {
                let values =
                    (self.builder.columns[*column].fill)(&mut self.builder.resolver, &rows);
                let values = values.as_primitive::<Int64Type>().values();
                retain(
                    &mut rows,
                    &BooleanBuffer::collect_bool(values.len(), |row| wanted.contains(&values[row])),
                );
            }
        }
        self.builder.filter(&self.early, &mut rows, |_| ())?;
        if self.builder.resolver.passages.is_some() {
            rows.retain_mut(|row| {
                let passage = self.builder.resolver.passage(row);
                if let Passage::Numbered(number) = passage {
                    row.set_part(Part::WithPassage(number));
                }
                passage != Passage::Nowhere
            });
        }
        let sums = self
            .summed
            .unwrap_or_default()
            .iter()
            .map(|&column| self.builder.integers(column, &rows))
            .collect();
        if let Some(tally) = self.samples.add(
            Tally {
                counts: vec![1; rows.len()],
                sums,
                rows,
            },
            &mut self.builder,
        ) {
            self.expand(tally, emit)?;
        }
        if self.builder.resolver.is_full() {
            self.flush(emit)?;
            self.builder.resolver.make_room();
            self.builder.verdicts.clear();
        }
        Ok(())
    }

    /// Passes on all groups.
    pub fn flush(&mut self, emit: Emit) -> Result<()> {
        let tally = self.samples.groups.take();
        self.expand(tally, emit)?;
        let tally = self.expanded.groups.take();
        self.finish(tally, emit)
    }

    fn expand(&mut self, samples: Tally, emit: Emit) -> Result<()> {
        let Some(items) = self.items else {
            if !self.expanded.is_active {
                return self.finish(samples, emit);
            }
            return self.in_batches(samples, |worker, batch| {
                worker
                    .expanded
                    .add(batch, &mut worker.builder)
                    .map_or(Ok(()), |tally| worker.finish(tally, emit))
            });
        };
        let mut expanded = Tally::empty(samples.sums.len());
        for (index, sample) in samples.rows.iter().enumerate() {
            for item in items.of(&mut self.builder.resolver, sample, self.with_inlined) {
                if self.builder.resolver.wants_frame(item) {
                    let mut row = *sample;
                    row.set_part(items.part(item));
                    expanded.push_like(row, &samples, index);
                }
            }
            if expanded.rows.len() >= BATCH_ROWS || index + 1 == samples.rows.len() {
                self.job.progress.check()?;
                if let Some(tally) = self.expanded.add(expanded.take(), &mut self.builder) {
                    self.finish(tally, emit)?;
                }
            }
        }
        Ok(())
    }

    fn finish(&mut self, tally: Tally, emit: Emit) -> Result<()> {
        if self.summed.is_none() && tally.rows.len() <= 2 * BATCH_ROWS {
            return self.emit_batch(tally, emit);
        }
        self.in_batches(tally, |worker, batch| worker.emit_batch(batch, emit))
    }

    fn in_batches(
        &mut self,
        tally: Tally,
        mut take: impl FnMut(&mut Self, Tally) -> Result<()>,
    ) -> Result<()> {
        let mut start = 0;
        while start < tally.rows.len() {
            self.job.progress.check()?;
            let mut next = &tally.rows[start..tally.rows.len().min(start + BATCH_ROWS)];
            if self.has_labels {
                let mut calls = 0;
                let is_full = |row: &Row| {
                    calls += row
                        .known_stack()
                        .map_or(0, |stack| self.builder.resolver.stacks.calls(stack).len());
                    calls > BATCH_CALLS
                };
                next = &next[..next
                    .iter()
                    .position(is_full)
                    .map_or(next.len(), |last| last + 1)];
            }
            // The rows of groups lie all over the file.
            let count = if self.summed.is_some() {
                self.builder.resolver.recording.revisit(next)
            } else {
                next.len()
            };
            take(self, tally.slice(start..start + count))?;
            start += count;
        }
        Ok(())
    }

    fn emit_batch(&mut self, tally: Tally, emit: Emit) -> Result<()> {
        self.job.progress.check()?;
        let Tally {
            mut rows,
            mut counts,
            mut sums,
        } = tally;
        self.builder.filter(&self.late, &mut rows, |passes| {
            retain(&mut counts, passes);
            sums.iter_mut().for_each(|sums| retain(sums, passes));
        })?;
        rows.truncate(self.job.limit.unwrap_or(usize::MAX));
        let sum_of = |column: &usize| self.summed?.iter().position(|summed| summed == column);
        let plain: Vec<usize> = self
            .job
            .projection
            .iter()
            .copied()
            .filter(|column| sum_of(column).is_none())
            .collect();
        let mut built = self.builder.build(&plain, &mut rows)?.into_iter();
        let array = |column| match sum_of(column) {
            Some(sum) => Some(Arc::new(sums[sum].iter().collect::<Int64Array>()) as ArrayRef),
            None => built.next(),
        };
        let mut arrays: Vec<_> = self.job.projection.iter().filter_map(array).collect();
        arrays.extend(
            self.job
                .wants_counts()
                .then(|| Arc::new(Int64Array::from(counts)) as ArrayRef),
        );
        emit(batch(&self.job.schema, arrays, rows.len())?)
    }
}
