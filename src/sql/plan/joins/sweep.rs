//! Merges sorted points with ranges that are sorted by their starts. It holds only the ranges that are still open.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, new_null_array},
        buffer::NullBuffer,
        compute::{cast, filter_record_batch, kernels::numeric::add, take_arrays},
        datatypes::{DataType, SchemaRef},
        row::{RowConverter, Rows, SortField},
    },
    common::{JoinType, ScalarValue},
    error::Result,
    execution::{
        SendableRecordBatchStream, TaskContext,
        memory_pool::{MemoryConsumer, MemoryReservation},
    },
    physical_plan::{PhysicalExpr, stream::RecordBatchReceiverStreamBuilder},
};
use futures::TryStreamExt;
use tokio::sync::mpsc::Sender;

use super::{
    open_ranges::{NOWHERE, OpenRanges, Place},
    ordinals::ordinals,
    ranges::SweepOverflow,
    sweep_node::{Bound, Matching},
};
use crate::{error::Error, tables::schema::job::batch};

const BATCH_ROWS: usize = 8192;

type Expr = Arc<dyn PhysicalExpr>;

#[derive(Debug)]
pub struct Task {
    pub matching: Matching<Expr>,
    /// The types in which the two sides are compared.
    pub time_type: DataType,
    pub key_types: Vec<DataType>,
    pub schema: SchemaRef,
    /// The columns of both sides.
    pub pair_schema: SchemaRef,
}

/// What becomes of a side's rows, apart from the pairs that they are in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Nothing,
    PaddedIfUnmatched,
    AloneIfMatched(bool),
    Marked,
}

impl Task {
    fn fate(&self, side: usize) -> Fate {
        use JoinType::*;
        match (self.matching.join_type, side) {
            (Left, 0) | (Right, 1) | (Full, _) => Fate::PaddedIfUnmatched,
            (LeftSemi, 0) | (RightSemi, 1) => Fate::AloneIfMatched(true),
            (LeftAnti, 0) | (RightAnti, 1) => Fate::AloneIfMatched(false),
            (LeftMark, 0) | (RightMark, 1) => Fate::Marked,
            _ => Fate::Nothing,
        }
    }

    fn gives_pairs(&self) -> bool {
        self.matching.join_type == JoinType::Inner || self.matching.join_type.is_outer()
    }

    fn times(&self, time: &Expr, rows: &RecordBatch) -> Result<Vec<Option<i128>>> {
        ordinals(
            &values(time, rows, &self.time_type)?,
            self.matching.is_descending,
        )
    }

    /// Each range's first or last point. `inwards` leads from a limit that is left out to that point.
    fn limits(
        &self,
        bound: &Bound<Expr>,
        rows: &RecordBatch,
        inwards: i128,
    ) -> Result<Vec<Option<i128>>> {
        let mut limits = self.times(&bound.value, rows)?;
        limits
            .iter_mut()
            .flatten()
            .for_each(|limit| *limit += inwards * i128::from(!bound.is_included));
        Ok(limits)
    }
}

fn values(expr: &Expr, rows: &RecordBatch, kind: &DataType) -> Result<ArrayRef> {
    Ok(cast(
        &expr.evaluate(rows)?.into_array(rows.num_rows())?,
        kind,
    )?)
}

#[derive(Default)]
struct Keys {
    /// `None` in a join without keys.
    rows: Option<Rows>,
    matchable: Option<NullBuffer>,
}

impl Keys {
    #[inline]
    fn of(&self, row: usize) -> Option<&[u8]> {
        let is_matchable = self
            .matchable
            .as_ref()
            .is_none_or(|rows| rows.is_valid(row));
        is_matchable.then(|| {
            self.rows
                .as_ref()
                .map_or(&[][..], |rows| rows.row(row).data())
        })
    }
}

/// The batch of ranges that is being opened.
#[derive(Default)]
struct Incoming {
    starts: Vec<Option<i128>>,
    ends: Option<Vec<Option<i128>>>,
    keys: Keys,
    next: usize,
}

/// A batch of points, with the pairs that have been found and not yet passed on.
struct Probe {
    points: RecordBatch,
    has_matched: Vec<bool>,
    rows: Vec<u32>,
    places: Vec<Place>,
}

struct Sweep {
    task: Arc<Task>,
    converter: RowConverter,
    /// `None` after the last batch.
    ranges: Option<SendableRecordBatchStream>,
    incoming: Incoming,
    open: OpenRanges,
    memory: MemoryReservation,
    overflow: Option<Arc<SweepOverflow>>,
    out: Sender<Result<RecordBatch>>,
}

pub fn start(
    task: Arc<Task>,
    mut points: SendableRecordBatchStream,
    ranges: SendableRecordBatchStream,
    context: &TaskContext,
) -> Result<SendableRecordBatchStream> {
    let mut stream = RecordBatchReceiverStreamBuilder::new(Arc::clone(&task.schema), 2);
    let mut sweep = Sweep {
        converter: RowConverter::new(task.key_types.iter().cloned().map(SortField::new).collect())?,
        open: OpenRanges::new(&ranges.schema()),
        ranges: Some(ranges),
        incoming: Incoming::default(),
        memory: MemoryConsumer::new("SweepJoin").register(context.memory_pool()),
        overflow: context.session_config().get_extension(),
        out: stream.tx(),
        task,
    };
    stream.spawn(async move {
        while let Some(batch) = points.try_next().await? {
            sweep.probe(batch).await?;
        }
        sweep.finish().await
    });
    Ok(stream.build())
}

impl Sweep {
    fn keys(&self, rows: &RecordBatch, side: usize) -> Result<Keys> {
        let (mut arrays, mut matchable) = (Vec::new(), None);
        for ((left, right, nulls_are_equal), kind) in
            self.task.matching.keys.iter().zip(&self.task.key_types)
        {
            let mut array = values([left, right][side], rows, kind)?;
            if kind.is_floating() {
                // This makes -0 a 0, which it equals.
                array = add(&array, &ScalarValue::new_zero(kind)?.to_scalar()?)?;
            }
            let nulls = array.logical_nulls().filter(|_| !nulls_are_equal);
            matchable = NullBuffer::union(matchable.as_ref(), nulls.as_ref());
            arrays.push(array);
        }
        let rows = (!arrays.is_empty()).then(|| self.converter.convert_columns(&arrays));
        Ok(Keys {
            rows: rows.transpose()?,
            matchable,
        })
    }

    fn ranges_side(&self) -> usize {
        1 - self.task.matching.points_side
    }

    async fn probe(&mut self, points: RecordBatch) -> Result<()> {
        let (task, side) = (Arc::clone(&self.task), self.task.matching.points_side);
        let (times, keys) = (
            task.times(&task.matching.point, &points)?,
            self.keys(&points, side)?,
        );
        // Padding a point in its place keeps the points in order.
        let pads_at_once =
            task.fate(side) == Fate::PaddedIfUnmatched && task.matching.rest.is_none();
        let needs_pairs = task.gives_pairs() || task.matching.rest.is_some();
        let mut probe = Probe {
            has_matched: vec![false; times.len()],
            points,
            rows: Vec::new(),
            places: Vec::new(),
        };
        for (row, time) in times.into_iter().enumerate() {
            if let Some((time, key)) = time.zip(keys.of(row)) {
                while self.open_up_to(time) {
                    if self.open.is_untidy() {
                        self.pass_on_pairs(&mut probe).await?;
                        self.release(Some(time)).await?;
                    }
                    self.read_ranges().await?;
                }
                if needs_pairs {
                    probe.places.extend(self.open.around(key, time));
                } else if task.fate(side) == Fate::Nothing {
                    self.open.settle_around(key, time);
                } else {
                    probe.has_matched[row] = self.open.is_any_around(key, time);
                }
            }
            if pads_at_once && probe.places.len() == probe.rows.len() {
                probe.places.push(NOWHERE);
            }
            probe.rows.resize(probe.places.len(), row as u32);
            if probe.rows.len() >= BATCH_ROWS {
                self.pass_on_pairs(&mut probe).await?;
            }
        }
        self.pass_on_pairs(&mut probe).await?;
        let columns_at = |rows: &[u32]| {
            Ok(take_arrays(
                probe.points.columns(),
                &UInt32Array::from(rows.to_vec()),
                None,
            )?)
        };
        let verdicts: Vec<_> = (0..).zip(probe.has_matched.iter().copied()).collect();
        self.send(self.by_fate(side, &verdicts, columns_at)?).await
    }

    /// Opens the incoming ranges that have started by then. Tells whether the next batch may have more of those.
    #[inline]
    fn open_up_to(&mut self, point: i128) -> bool {
        let Incoming {
            starts,
            ends,
            keys,
            next,
        } = &mut self.incoming;
        // Those without a start come last, and are never opened.
        while let Some(start) = starts.get(*next) {
            if start.is_none_or(|start| start > point) {
                return false;
            }
            let end = ends.as_ref().map(|ends| ends[*next].unwrap_or(i128::MIN));
            if let Some(key) = keys
                .of(*next)
                .filter(|_| end.is_none_or(|end| end >= point))
            {
                self.open.open(key, *next, end);
            }
            *next += 1;
        }
        self.ranges.is_some()
    }

    async fn read_ranges(&mut self) -> Result<()> {
        let batch = match &mut self.ranges {
            Some(ranges) => ranges.try_next().await?,
            None => None,
        };
        let Some(batch) = batch else {
            self.ranges = None;
            return Ok(());
        };
        let (task, matching) = (&self.task, &self.task.matching);
        self.incoming = Incoming {
            starts: task.limits(&matching.start, &batch, 1)?,
            ends: matching
                .end
                .as_ref()
                .map(|end| task.limits(end, &batch, -1))
                .transpose()?,
            keys: self.keys(&batch, self.ranges_side())?,
            next: 0,
        };
        self.open.hold(&batch);
        Ok(())
    }

    async fn pass_on_pairs(&mut self, probe: &mut Probe) -> Result<()> {
        let (rows, places) = (
            UInt32Array::from(std::mem::take(&mut probe.rows)),
            std::mem::take(&mut probe.places),
        );
        if places.is_empty() {
            return Ok(());
        }
        let mut sides = [
            take_arrays(probe.points.columns(), &rows, None)?,
            self.open.columns_at(&places)?,
        ];
        sides.rotate_left(self.task.matching.points_side);
        let mut pairs = batch(&self.task.pair_schema, sides.concat(), places.len())?;
        let verdicts = self
            .task
            .matching
            .rest
            .as_ref()
            .map(|rest| values(rest, &pairs, &DataType::Boolean))
            .transpose()?;
        let verdicts = verdicts.as_ref().map(|verdicts| verdicts.as_boolean());
        for (pair, (&row, place)) in rows.values().iter().zip(places).enumerate() {
            if verdicts.is_none_or(|verdicts| verdicts.is_valid(pair) && verdicts.value(pair)) {
                probe.has_matched[row as usize] = true;
                self.open.note_match(place);
            }
        }
        if !self.task.gives_pairs() {
            return Ok(());
        } else if let Some(verdicts) = verdicts {
            pairs = filter_record_batch(&pairs, verdicts)?;
        }
        self.send(batch(
            &self.task.schema,
            pairs.columns().to_vec(),
            pairs.num_rows(),
        )?)
        .await
    }

    /// Lets go of the ranges that end before `point`, or of all.
    async fn release(&mut self, point: Option<i128>) -> Result<()> {
        for closed in self.open.close(point).chunks(BATCH_ROWS) {
            self.send(self.by_fate(self.ranges_side(), closed, |places| {
                self.open.columns_at(places)
            })?)
            .await?;
        }
        let outcome = self.memory.try_resize(self.open.tidy()?);
        outcome.inspect_err(|_| self.overflow.iter().for_each(|overflow| overflow.note()))
    }

    async fn finish(mut self) -> Result<()> {
        while self.task.fate(self.ranges_side()) != Fate::Nothing {
            self.release(None).await?;
            if self.ranges.is_none() {
                break;
            }
            self.read_ranges().await?;
        }
        Ok(())
    }

    /// The result's rows for some rows of one side, given whether each has matched.
    fn by_fate<Row: Copy>(
        &self,
        side: usize,
        verdicts: &[(Row, bool)],
        columns_at: impl FnOnce(&[Row]) -> Result<Vec<ArrayRef>>,
    ) -> Result<RecordBatch> {
        let (fate, schema) = (self.task.fate(side), &self.task.schema);
        let is_shown = |has_matched: bool| match fate {
            Fate::Nothing => false,
            Fate::PaddedIfUnmatched => !has_matched,
            Fate::AloneIfMatched(wanted) => has_matched == wanted,
            Fate::Marked => true,
        };
        let rows: Vec<_> = verdicts
            .iter()
            .filter(|it| is_shown(it.1))
            .map(|it| it.0)
            .collect();
        if rows.is_empty() {
            return Ok(RecordBatch::new_empty(Arc::clone(schema)));
        }
        let mut columns = columns_at(&rows)?;
        if fate == Fate::Marked {
            columns.push(Arc::new(BooleanArray::from_iter(
                verdicts.iter().map(|it| Some(it.1)),
            )));
        }
        let missing = schema.fields().len() - columns.len();
        let at = if side == 0 { columns.len() } else { 0 };
        let padding = schema.fields()[at..at + missing]
            .iter()
            .map(|field| new_null_array(field.data_type(), rows.len()));
        columns.splice(at..at, padding);
        Ok(batch(schema, columns, rows.len())?)
    }

    fn send(&self, rows: RecordBatch) -> impl Future<Output = Result<()>> + use<> {
        let out = self.out.clone();
        async move {
            if rows.num_rows() > 0 && out.send(Ok(rows)).await.is_err() {
                return Err(Error::limit_reached().into());
            }
            Ok(())
        }
    }
}
