//! What a query asks of a table: columns, filters, an order, and which share of the work.

use std::{
    ops::RangeInclusive,
    sync::{Arc, OnceLock},
};

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringViewArray},
        buffer::BooleanBuffer,
        datatypes::SchemaRef,
    },
    catalog::Session,
    common::{
        DFSchema, ScalarValue,
        tree_node::{Transformed, TreeNode},
    },
    logical_expr::{BinaryExpr, Expr, Operator, col},
    physical_plan::PhysicalExpr,
};
use foldhash::HashSet;
use perf_recording::{progress::Progress, recording::IDS_PER_RECORDING};

use super::claims::Claims;
use crate::error::Result;

/// In what order, and at what grain, a scan gives its rows.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum ScanMode {
    /// Any order, from several partitions.
    #[default]
    Parallel,
    /// Recording by recording, as written.
    FileOrder,
    /// One partition per recording, by time and then as written.
    TimeOrder,
    /// Rows that agree in every other column may come as one, with their count and with these columns summed.
    /// They also agree in which of those are NULL.
    Grouped { summed: Vec<usize> },
}

#[derive(Debug, Clone)]
pub struct Filter {
    pub expr: Expr,
    pub columns: Vec<usize>,
    schema: SchemaRef,
    test: Arc<dyn PhysicalExpr>,
}

impl Filter {
    pub fn new(expr: &Expr, table: &SchemaRef, session: &dyn Session) -> Result<Self> {
        let unqualify = |expr| {
            Ok(match expr {
                Expr::Column(column) => Transformed::yes(Expr::Column(
                    datafusion::common::Column::new_unqualified(column.name),
                )),
                other => Transformed::no(other),
            })
        };
        let expr = expr.clone().transform(unqualify)?.data;
        let columns = expr
            .column_refs()
            .into_iter()
            .map(|column| table.index_of(&column.name));
        let mut columns = columns.collect::<Result<Vec<_>, _>>()?;
        columns.sort_unstable();
        let schema = Arc::new(table.project(&columns)?);
        let test = session
            .create_physical_expr(expr.clone(), &DFSchema::try_from(Arc::clone(&schema))?)?;
        Ok(Self {
            expr,
            columns,
            schema,
            test,
        })
    }

    /// Which rows pass, given the values of [`Self::columns`].
    pub fn passes(&self, values: Vec<ArrayRef>, rows: usize) -> Result<BooleanBuffer> {
        let verdicts = self
            .test
            .evaluate(&batch(&self.schema, values, rows)?)?
            .into_array(rows)?;
        Ok(match (verdicts.as_boolean_opt(), verdicts.nulls()) {
            (Some(verdicts), Some(known)) => verdicts.values() & known.inner(),
            (Some(verdicts), None) => verdicts.values().clone(),
            (None, _) => BooleanBuffer::new_unset(rows),
        })
    }

    pub fn is_bare_flag(&self) -> bool {
        match &self.expr {
            Expr::IsNotFalse(flag) => flag.try_as_col().is_some(),
            flag => flag.try_as_col().is_some(),
        }
    }

    pub fn is_only_on(&self, column: &str) -> bool {
        self.schema.fields().len() == 1 && self.schema.field(0).name() == column
    }

    /// The values of `column` that can pass, if this compares it with a number.
    fn bounds(&self, column: &str) -> Option<RangeInclusive<i64>> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = &self.expr else {
            return None;
        };
        let (op, value) = match (&**left, &**right) {
            (Expr::Column(_), Expr::Literal(ScalarValue::Int64(Some(value)), _)) => (*op, *value),
            (Expr::Literal(ScalarValue::Int64(Some(value)), _), Expr::Column(_)) => {
                (op.swap()?, *value)
            }
            _ => return None,
        };
        match op {
            _ if !self.is_only_on(column) => None,
            Operator::Eq => Some(value..=value),
            Operator::Lt | Operator::LtEq => Some(i64::MIN..=value),
            Operator::Gt | Operator::GtEq => Some(value..=i64::MAX),
            _ => None,
        }
    }
}

pub fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new_with_options(
        Arc::clone(schema),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}

/// Set once the other side of the join has been read.
pub type WantedValues = Arc<OnceLock<HashSet<i64>>>;

#[derive(Debug, Clone)]
pub struct Job {
    /// The table's columns to give. In [`ScanMode::Grouped`], the row count follows them.
    pub projection: Vec<usize>,
    pub schema: SchemaRef,
    pub filters: Vec<Filter>,
    /// For some integer columns, the values that a join above can match. Rows with others may be left out.
    pub wanted_values: Vec<(usize, WantedValues)>,
    pub mode: ScanMode,
    /// No more rows than this are needed from one partition.
    pub limit: Option<usize>,
    /// This job does every `share.1`th piece of work, from the `share.0`th on.
    pub share: (usize, usize),
    /// If set, it takes the place of that rule for a recording of many chunks.
    pub claims: Option<Arc<Claims>>,
    /// Whether a column whose values repeat may come as a dictionary, unlike `schema` says. Not for a grouped scan.
    pub takes_dictionaries: bool,
    /// How many threads an ordered scan may use.
    pub threads: usize,
    /// That of the query, which may cancel it.
    pub progress: Arc<Progress>,
}

impl Job {
    /// Whether the rows come with their counts. The optimizer drops that column where nothing reads it.
    pub fn wants_counts(&self) -> bool {
        self.schema.fields().len() > self.projection.len()
    }

    /// The values of `column` that a join above can match, as the recording in `slot` numbers them.
    pub fn wanted_ids(&self, column: usize, slot: u64) -> Option<HashSet<u64>> {
        let mut known = self
            .wanted_values
            .iter()
            .filter(|wanted| wanted.0 == column);
        let own = |id: &i64| id.cast_unsigned().wrapping_sub(slot * IDS_PER_RECORDING);
        Some(
            known
                .find_map(|wanted| wanted.1.get())?
                .iter()
                .map(own)
                .collect(),
        )
    }

    /// Whether the `piece`th piece of work is this job's.
    pub fn owns(&self, piece: usize) -> bool {
        piece % self.share.1 == self.share.0
    }

    /// Which of `names` pass the filters that read only `column`.
    pub fn admitted<'a>(
        &self,
        column: &str,
        names: impl ExactSizeIterator<Item = Option<&'a str>>,
    ) -> Result<Vec<bool>> {
        let mut admitted = BooleanBuffer::new_set(names.len());
        if self.filters.iter().any(|filter| filter.is_only_on(column)) {
            let names: ArrayRef = Arc::new(names.collect::<StringViewArray>());
            for filter in self
                .filters
                .iter()
                .filter(|filter| filter.is_only_on(column))
            {
                admitted = &admitted & &filter.passes(vec![Arc::clone(&names)], names.len())?;
            }
        }
        Ok(admitted.iter().collect())
    }

    /// The times that can pass the filters, in a recording whose first sample is at `start`.
    pub fn times(&self, start: u64) -> RangeInclusive<u64> {
        let bounds = |column, origin: u64| {
            let bounds = self
                .filters
                .iter()
                .filter_map(move |filter| filter.bounds(column));
            bounds.map(move |range| {
                origin.saturating_add_signed(*range.start())
                    ..=origin.saturating_add_signed(*range.end())
            })
        };
        bounds("time", 0)
            .chain(bounds("elapsed", start))
            .fold(0..=u64::MAX, |a, b| {
                *a.start().max(b.start())..=*a.end().min(b.end())
            })
    }

    /// Whether a filter drops the rows for which the flag `column` is true.
    pub fn excludes(&self, column: &str) -> bool {
        self.filters
            .iter()
            .any(|filter| filter.expr == !col(column))
    }
}
