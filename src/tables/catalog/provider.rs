//! A table as DataFusion sees it. Filters are applied exactly, so that none stands between a scan and a sort.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use datafusion::{
    arrow::{
        array::RecordBatch,
        compute::SortOptions,
        datatypes::{DataType, Field, Schema, SchemaRef},
    },
    catalog::{Session, TableProvider},
    common::{Statistics, stats::Precision, tree_node::TreeNodeRecursion},
    datasource::source::{DataSource, DataSourceExec},
    error::Result,
    execution::{SendableRecordBatchStream, TaskContext},
    logical_expr::{Expr, TableProviderFilterPushDown, TableType},
    physical_expr::{
        EquivalenceProperties, PhysicalSortExpr, expressions::col, projection::ProjectionExprs,
    },
    physical_plan::{
        DisplayFormatType, ExecutionPlan, Partitioning, PhysicalExpr,
        stream::{RecordBatchReceiverStreamBuilder, RecordBatchStreamAdapter},
    },
};
use futures::{StreamExt, stream};

use super::{
    member::{Member, Source},
    shared_rows::SharedRows,
};
use crate::{
    error::{Error, ErrorKind},
    tables::schema::{
        job::{Filter, Job, ScanMode},
        table::{RowCount, Table},
    },
};

/// The extra column of a grouped scan: how many rows each row stands for.
pub const ROW_COUNT: &str = "__rows";

#[derive(Debug, Clone)]
pub struct Provider {
    pub table: Arc<Table>,
    pub members: Arc<[Member]>,
    pub mode: ScanMode,
}

impl Provider {
    /// The columns that a time-ordered scan is sorted by, and those that rise among equal times.
    pub const TIME_COLUMNS: [&str; 2] = ["time", "elapsed"];
    pub const TIE_COLUMNS: [&str; 3] = ["sample_id", "file_offset", "sequence"];

    pub fn plan(
        &self,
        session: &dyn Session,
        projection: Vec<usize>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Scan> {
        let schema = Arc::new(self.schema().project(&projection)?);
        let projection = projection
            .into_iter()
            .filter(|&column| column < self.table.columns.len())
            .collect();
        let filters = filters
            .iter()
            .map(|filter| Filter::new(filter, &self.table.schema, session))
            .collect::<Result<_, _>>()?;
        let threads = session.config().target_partitions();
        let mut job = Job {
            projection,
            schema,
            filters,
            mode: self.mode.clone(),
            limit,
            share: (0, 1),
            claims: None,
            takes_dictionaries: false,
            wanted_values: Vec::new(),
            threads,
            progress: Arc::default(),
        };
        let admitted = job.admitted(
            "recording",
            self.members.iter().map(|member| Some(&*member.name)),
        )?;
        job.filters.retain(|filter| !filter.is_only_on("recording"));
        let members: Vec<Member> = self
            .members
            .iter()
            .zip(admitted)
            .filter(|pair| pair.1)
            .map(|pair| pair.0.clone())
            .collect();
        let pieces = members.iter().map(|member| match &member.source {
            Source::Raw(recording) if self.table.is_scanned() => recording.chunks.len().div_ceil(2),
            Source::Archived(archived) => archived.piece_count(&self.table.name),
            Source::Raw(recording) => self.table.reader.stretch_count(recording).unwrap_or(1),
        });
        let partitions = match self.mode {
            ScanMode::FileOrder => 1,
            ScanMode::TimeOrder => members.len().max(1),
            ScanMode::Parallel | ScanMode::Grouped { .. } => {
                pieces.sum::<usize>().clamp(1, threads)
            }
        };
        Ok(Scan {
            table: Arc::clone(&self.table),
            members,
            job,
            partitions,
            shared: None,
        })
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        if !matches!(self.mode, ScanMode::Grouped { .. }) {
            return Arc::clone(&self.table.schema);
        }
        let count = Arc::new(Field::new(ROW_COUNT, DataType::Int64, true));
        Arc::new(Schema::new(
            self.table
                .schema
                .fields()
                .iter()
                .cloned()
                .chain([count])
                .collect::<Vec<_>>(),
        ))
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let is_self_contained = |filter: &Expr| {
            use datafusion::common::tree_node::TreeNode;
            let reaches_out = |expr: &Expr| {
                Ok(matches!(
                    expr,
                    Expr::ScalarSubquery(_)
                        | Expr::Exists(_)
                        | Expr::InSubquery(_)
                        | Expr::OuterReferenceColumn(..)
                ))
            };
            !filter.is_volatile() && matches!(filter.exists(reaches_out), Ok(false))
        };
        let verdict = |filter: &&Expr| match is_self_contained(filter) {
            true => TableProviderFilterPushDown::Exact,
            false => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(verdict).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let projection = projection
            .cloned()
            .unwrap_or_else(|| (0..self.table.columns.len()).collect());
        Ok(DataSourceExec::from_data_source(
            self.plan(session, projection, filters, limit)?,
        ))
    }
}

/// A planned read of one table from some recordings.
#[derive(Debug, Clone)]
pub struct Scan {
    pub table: Arc<Table>,
    pub members: Vec<Member>,
    pub job: Job,
    pub partitions: usize,
    /// Set if the statement has an equal scan.
    pub shared: Option<Arc<SharedRows>>,
}

impl Scan {
    fn run(
        mut self,
        partition: usize,
        send: &mut dyn FnMut(RecordBatch) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if self.job.mode == ScanMode::TimeOrder {
            self.job.threads = self.job.threads.div_ceil(self.partitions);
            self.members = self.members.into_iter().skip(partition).take(1).collect();
        } else {
            self.job.share = (partition, self.partitions);
        }
        let mut rows_left = self.job.limit.unwrap_or(usize::MAX);
        for member in &self.members {
            let outcome = member.read(&self.table, &self.job, &mut |batch| {
                if batch.num_rows() > 0 {
                    member.check_intact()?;
                }
                rows_left = rows_left.saturating_sub(batch.num_rows());
                send(batch)?;
                if rows_left == 0 {
                    Err(Error::limit_reached())
                } else {
                    Ok(())
                }
            });
            member.check_intact().and(outcome)?;
            if let Source::Raw(recording) = &member.source {
                recording.release_pages();
            }
        }
        Ok(())
    }

    fn start(self, partition: usize) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStreamBuilder::new(Arc::clone(&self.job.schema), 2);
        let sender = stream.tx();
        stream.spawn_blocking(move || {
            let mut send = |batch: RecordBatch| {
                let is_heard = if batch.num_rows() == 0 {
                    !sender.is_closed()
                } else {
                    sender.blocking_send(Ok(batch)).is_ok()
                };
                if is_heard {
                    Ok(())
                } else {
                    Err(Error::limit_reached())
                }
            };
            let outcome = match self.shared.clone() {
                Some(shared) => shared.read(partition, |emit| self.run(partition, emit), &mut send),
                None => self.run(partition, &mut send),
            };
            match outcome {
                Ok(()) => Ok(()),
                Err(error) if error.kind() == ErrorKind::LimitReached => Ok(()),
                Err(error) => Err(error.into()),
            }
        });
        stream.build()
    }
}

impl DataSource for Scan {
    fn open(&self, partition: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let mut scan = self.clone();
        scan.job.progress = task.session_config().get_extension().unwrap_or_default();
        if scan.job.wanted_values.is_empty() {
            return Ok(scan.start(partition));
        }
        // A join first asks for rows when it has read its other side, and only then are the values known.
        let batches = stream::once(async move { scan.start(partition) }).flatten();
        let schema = Arc::clone(&self.job.schema);
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let columns: Vec<_> = self
            .job
            .schema
            .fields()
            .iter()
            .map(|field| field.name().as_str())
            .collect();
        let filters: Vec<_> = self
            .job
            .filters
            .iter()
            .map(|filter| filter.expr.to_string())
            .collect();
        let mode = match self.job.mode {
            ScanMode::Parallel => "parallel",
            ScanMode::FileOrder => "file order",
            ScanMode::TimeOrder => "time order",
            ScanMode::Grouped { .. } => "grouped",
        };
        write!(
            f,
            "table={}, mode={mode}, recordings={}, columns=[{}]",
            self.table.name,
            self.members.len(),
            columns.join(", ")
        )?;
        if self.shared.is_some() {
            write!(f, ", shared")?;
        }
        if !filters.is_empty() {
            write!(f, ", filters=[{}]", filters.join(", "))?;
        }
        self.job
            .limit
            .map_or(Ok(()), |limit| write!(f, ", limit={limit}"))
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.partitions)
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        let schema = &self.job.schema;
        let rising = |name| {
            let column = col(name, schema)
                .ok()
                .filter(|_| self.table.is_ordered_by(name))?;
            Some(PhysicalSortExpr::new(
                column,
                SortOptions {
                    descending: false,
                    nulls_first: false,
                },
            ))
        };
        let mut orderings = Vec::new();
        for time in Provider::TIME_COLUMNS
            .into_iter()
            .filter_map(rising)
            .filter(|_| self.job.mode == ScanMode::TimeOrder)
        {
            let ties = Provider::TIE_COLUMNS.into_iter().filter_map(rising);
            orderings.extend(ties.map(|tie| vec![time.clone(), tie]));
            orderings.push(vec![time]);
        }
        EquivalenceProperties::new_with_orderings(Arc::clone(schema), orderings)
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        let is_whole = partition.is_none() || self.partitions == 1;
        let mut is_exact = is_whole
            && self.job.filters.is_empty()
            && self.job.limit.is_none()
            && !matches!(self.job.mode, ScanMode::Grouped { .. });
        let mut rows = 0;
        for count in self
            .members
            .iter()
            .map(|member| member.row_count(&self.table))
        {
            let (RowCount::Exact(count_of_member) | RowCount::About(count_of_member)) = count;
            is_exact &= matches!(count, RowCount::Exact(_));
            rows += count_of_member as usize;
        }
        // A rough guess is enough to put the smaller side of a join in the hash table.
        let guess =
            (rows >> self.job.filters.len().min(4)) / if is_whole { 1 } else { self.partitions };
        let num_rows = if is_exact {
            Precision::Exact(rows)
        } else {
            Precision::Inexact(guess.max(1))
        };
        Ok(Arc::new(
            Statistics::new_unknown(&self.job.schema).with_num_rows(num_rows),
        ))
    }

    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn try_swapping_with_projection(
        &self,
        _: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}
