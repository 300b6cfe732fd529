//! One thread's part of a scan: cheap filters, grouping, frames or branches, costly filters, and columns.

use std::sync::Arc;

use datafusion::arrow::{
    array::{ArrayRef, AsArray, Int64Array, RecordBatch},
    buffer::BooleanBuffer,
    datatypes::Int64Type,
};
use perf_recording::{
    recording::row::{Part, Row, Selection},
    resolve::{
        passages::{Passage, Passages},
        resolver::Resolver,
    },
};

use super::{
    builder::Builder,
    grouping::{Tally, retain},
    needs::Needs,
    pool::{Contributor, Pool},
    row_source::Items,
    stage::{MAX_GROUPS, Stage},
};
use crate::{
    error::Result,
    tables::schema::{
        claims::Run,
        column::Column,
        job::{Filter, Job, ScanMode, batch},
        key::Key,
        table::Emit,
    },
};

const BATCH_ROWS: usize = 8192;
/// Deep stacks come in smaller batches.
const BATCH_CALLS: usize = 1 << 17;
/// So many frames stay in the cache while they are grouped.
const GROUPED_FRAMES: usize = 2048;
/// With a pool, a thread keeps at least so many groups for itself, so that the commonest stacks take no lock.
const FEWEST_OWN_GROUPS: usize = 4000;

pub struct Worker<'a> {
    job: &'a Job,
    builder: Builder<'a>,
    items: Option<Items>,
    has_labels: bool,
    with_inlined: bool,
    /// Whether the first round goes by [`Key::Chain`]. Its rows then hold no ids, and each stack is made only after it.
    is_by_chain: bool,
    early: Vec<&'a Filter>,
    late: Vec<&'a Filter>,
    /// `None` unless the job is grouped.
    summed: Option<&'a [usize]>,
    samples: Stage,
    /// Set if the first round's groups go there.
    pool: Option<Contributor>,
    expanded: Stage,
}

impl<'a> Worker<'a> {
    pub fn new(
        columns: &'a [Column<Row>],
        items: Option<Items>,
        job: &'a Job,
        selection: &Selection,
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
        let needed = kept.chain(late.iter().flat_map(|filter| &filter.columns));
        let looked_up = columns.iter().position(|column| column.info.is_looked_up);
        resolver.passages = looked_up
            .and_then(|column| job.wanted_ids(column, resolver.slot))
            .map(|functions| Passages::new(resolver.recording, functions));
        let needs = Needs {
            columns: needed.map(|column| (*column, info(column))).collect(),
            items,
            has_passages: resolver.passages.is_some(),
            excludes_inlined: job.excludes("inlined"),
            has_one_event: selection.has_one_event(resolver.recording),
        };
        resolver.locations.preload = needs.detail();
        resolver.stacks.precision = needs.precision();
        let (stack_key, sums) = (
            needs.stack_key(resolver.recording),
            summed.map_or(0, <[_]>::len),
        );
        let samples = Stage::new(needs.first_keys(stack_key), sums, summed.is_some());
        Self {
            job,
            items,
            has_labels: needs.has_key(Key::Labels),
            with_inlined: needs.with_inlined(),
            is_by_chain: stack_key == Key::Chain && samples.is_active,
            samples,
            pool: None,
            expanded: Stage::new(
                needs.second_keys(),
                sums,
                summed.is_some() && needs.has_second_round(),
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

    /// Groups chains together with the other partitions of the run, where that is possible.
    pub fn join_pool(&mut self, run: &Run) {
        let is_portable =
            self.samples.has_portable_keys() && !self.builder.resolver.recording.has_runtimes();
        if self.is_by_chain && is_portable && self.job.share.1 > 1 {
            let summed = self.summed.map_or(0, <[_]>::len);
            self.pool = Some(Contributor::join(run.share(|| Pool::new(summed))));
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
        let tally = Tally {
            counts: vec![1; rows.len()],
            sums,
            rows,
        };
        if self.pool.is_some() && self.samples.is_active {
            self.samples.group(tally, &mut self.builder);
            if self.samples.groups.len() > (MAX_GROUPS / self.job.share.1).max(FEWEST_OWN_GROUPS) {
                self.empty_first_round(emit)?;
            }
        } else if let Some(tally) = self.samples.add(tally, &mut self.builder) {
            self.expand(tally, emit)?;
        }
        let own_rows = self.builder.resolver.recording.sample_count() as usize / self.job.share.1;
        if self.is_by_chain && self.samples.groups.will_not_pay(own_rows) {
            self.samples.is_active = false;
            let tally = self.samples.groups.take();
            self.expand(tally, emit)?;
        }
        if self.builder.resolver.is_full() {
            self.empty_first_round(emit)?;
            self.make_room(emit)?;
        }
        Ok(())
    }

    fn empty_first_round(&mut self, emit: Emit) -> Result<()> {
        let tally = match &self.pool {
            Some(pool) => {
                let (tally, keys) = self.samples.groups.take_with_keys();
                pool.pour(tally, &keys)
            }
            None => self.samples.groups.take(),
        };
        self.expand(tally, emit)
    }

    /// The first round must be empty.
    fn make_room(&mut self, emit: Emit) -> Result<()> {
        let tally = self.expanded.groups.take();
        self.finish(tally, emit)?;
        self.builder.resolver.make_room();
        self.builder.verdicts.clear();
        Ok(())
    }

    /// Passes on all groups.
    pub fn flush(&mut self, emit: Emit) -> Result<()> {
        self.empty_first_round(emit)?;
        for share in self
            .pool
            .take()
            .into_iter()
            .flat_map(Contributor::into_shares)
        {
            self.expand(share, emit)?;
        }
        let tally = self.expanded.groups.take();
        self.finish(tally, emit)
    }

    fn expand(&mut self, samples: Tally, emit: Emit) -> Result<()> {
        match self.items {
            Some(items) if !self.is_by_chain => self.add_items(items, samples, emit),
            None if !self.is_by_chain && !self.expanded.is_active => self.finish(samples, emit),
            items => self.in_batches(samples, |worker, batch| {
                if let Some(items) = items {
                    worker.add_items(items, batch, emit)?;
                } else {
                    worker.add_stacks(batch, emit)?;
                }
                if worker.is_by_chain && worker.builder.resolver.is_full() {
                    worker.make_room(emit)?;
                }
                Ok(())
            }),
        }
    }

    fn add_stacks(&mut self, mut samples: Tally, emit: Emit) -> Result<()> {
        for row in samples.rows.iter_mut().filter(|_| self.is_by_chain) {
            row.set_part(
                self.builder
                    .resolver
                    .namesake_of_sample(row)
                    .map_or(Part::Whole, Part::WithStack),
            );
        }
        let full = self.expanded.add(samples, &mut self.builder);
        full.map_or(Ok(()), |tally| self.finish(tally, emit))
    }

    /// Gives the second round a row for each frame or branch.
    fn add_items(&mut self, items: Items, samples: Tally, emit: Emit) -> Result<()> {
        let mut expanded = Tally::empty(samples.sums.len());
        let batch_rows = if self.expanded.is_active {
            GROUPED_FRAMES
        } else {
            BATCH_ROWS
        };
        let mut first_frame = self.builder.resolver.frame_count();
        for (index, sample) in samples.rows.iter().enumerate() {
            let resolver = &mut self.builder.resolver;
            let numbers = items.of(resolver, sample, self.with_inlined);
            let wanted = numbers.filter(|&item| resolver.wants_frame(item));
            expanded.extend_like(wanted.map(|item| items.part(item)), &samples, index);
            let passing = resolver.frame_count() - first_frame;
            if expanded.rows.len().max(passing as usize) < batch_rows
                && index + 1 < samples.rows.len()
            {
                continue;
            }
            self.job.progress.check()?;
            let mut first_group = self.expanded.groups.len();
            if let Some(tally) = self.expanded.add(expanded.take(), &mut self.builder) {
                self.finish(tally, emit)?;
                (first_frame, first_group) = (0, 0);
            }
            if items == Items::Frames {
                let kept = &mut self.expanded.groups.rows_mut()[first_group..];
                self.builder.resolver.keep_only_frames(first_frame, kept);
                first_frame = self.builder.resolver.frame_count();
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
            let (resolver, end) = (
                &mut self.builder.resolver,
                tally.rows.len().min(start + BATCH_ROWS),
            );
            // The rows of groups lie all over the file.
            let mut count = match self.summed {
                Some(_) => resolver.recording.revisit(&tally.rows[start..end]),
                None => end - start,
            };
            if self.has_labels {
                let mut calls = 0;
                let is_full = |row: &Row| {
                    calls += row
                        .known_stack()
                        .map_or(0, |stack| resolver.stacks.calls(stack).len());
                    calls > BATCH_CALLS
                };
                count = tally.rows[start..][..count]
                    .iter()
                    .position(is_full)
                    .map_or(count, |last| last + 1);
            }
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
        if self.job.takes_dictionaries {
            let arrays = self
                .builder
                .build_dictionaries(&self.job.projection, &mut rows)?;
            let names = self.job.schema.fields().iter().map(|field| field.name());
            return emit(RecordBatch::try_from_iter(names.zip(arrays))?);
        }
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
