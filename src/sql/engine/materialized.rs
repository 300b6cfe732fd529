//! `WITH name AS MATERIALIZED (…)`. DataFusion plans and runs a WITH anew wherever it is named. These are planned once, and
//! run while the rest of the statement is still being planned. Their rows stay in memory.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use datafusion::{
    arrow::{array::RecordBatch, datatypes::SchemaRef},
    catalog::{Session, TableProvider},
    common::{
        Statistics, TableReference,
        runtime::SpawnedTask,
        stats::Precision,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    datasource::{
        provider_as_source,
        source::{DataSource, DataSourceExec},
    },
    error::{DataFusionError, Result},
    execution::{
        SendableRecordBatchStream, SessionState, TaskContext,
        memory_pool::{MemoryConsumer, MemoryReservation},
    },
    logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType},
    physical_expr::{EquivalenceProperties, projection::ProjectionExprs},
    physical_plan::{
        DisplayFormatType, ExecutionPlan, Partitioning, PhysicalExpr,
        stream::RecordBatchStreamAdapter,
    },
    prelude::DataFrame,
};
use futures::{
    FutureExt, StreamExt, TryStreamExt,
    future::{BoxFuture, Shared, try_join_all},
    stream,
};

use crate::sql::{dialect::parse::forms::MATERIALIZED, plan::tuning::local, resources::memory};

type Batches = Arc<(Vec<RecordBatch>, MemoryReservation)>;

/// Some columns of the rows of one WITH, which may still be under way.
#[derive(Debug, Clone)]
struct KeptRows {
    batches: Shared<BoxFuture<'static, Result<Batches, Arc<DataFusionError>>>>,
    columns: Vec<usize>,
    schema: SchemaRef,
}

/// Runs a statement in this process. If the rows that it keeps do not fit, it starts again without keeping any.
pub async fn execute(
    state: SessionState,
    written: LogicalPlan,
) -> Result<SendableRecordBatchStream> {
    let (mut plan, mut all) = (written.clone(), Vec::new());
    while let Some((alias, definition)) = innermost_definition(&plan)? {
        let Some(kept) = KeptRows::start(&state, &definition).await? else {
            break;
        };
        all.push(kept.batches.clone());
        let name = format!("{MATERIALIZED} {}", all.len());
        let scan = LogicalPlanBuilder::scan(name, provider_as_source(Arc::new(kept)), None)?;
        let scan = scan.alias(alias)?.build()?;
        let replace = |node| {
            Ok(if node == definition {
                Transformed::yes(scan.clone())
            } else {
                Transformed::no(node)
            })
        };
        plan = plan.transform_down_with_subqueries(replace)?.data;
    }
    let mut rows = memory::execute(DataFrame::new(state.clone(), plan), local::finish).await?;
    if all.is_empty() {
        return Ok(rows);
    }
    let schema = rows.schema();
    let start = async move {
        let first = match try_join_all(all).await {
            Ok(_) => rows.next().await,
            Err(error) => Some(Err(DataFusionError::Shared(error))),
        };
        let is_too_large = |error: &DataFusionError| {
            matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
        };
        if !matches!(&first, Some(Err(error)) if is_too_large(error)) {
            return Ok(stream::iter(first).chain(rows).boxed());
        }
        drop(rows);
        let again = memory::execute(DataFrame::new(state, written), local::finish);
        again.await.map(StreamExt::boxed)
    };
    Ok(Box::pin(RecordBatchStreamAdapter::new(
        schema,
        stream::once(start).try_flatten(),
    )))
}

/// A marked WITH that has not been replaced, holds no other such, and does not depend on an outer row.
fn innermost_definition(plan: &LogicalPlan) -> Result<Option<(TableReference, LogicalPlan)>> {
    let mut found = None;
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::SubqueryAlias(marked) = node
            && marked.alias.table().starts_with(MATERIALIZED)
            && !matches!(*marked.input, LogicalPlan::TableScan(_))
            && !node.exists(|step| Ok(step.contains_outer_reference()))?
        {
            found = Some((marked.alias.clone(), node.clone()));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}

impl KeptRows {
    /// `None` if planning changes the types that the rest of the statement has counted on.
    async fn start(state: &SessionState, definition: &LogicalPlan) -> Result<Option<Self>> {
        let mut rows = memory::execute(
            DataFrame::new(state.clone(), definition.clone()),
            local::finish,
        )
        .await?;
        let schema = rows.schema();
        let mut pairs = schema.fields().iter().zip(definition.schema().fields());
        if pairs.any(|(planned, written)| planned.data_type() != written.data_type()) {
            return Ok(None);
        }
        let reservation =
            MemoryConsumer::new(MATERIALIZED).register(&state.runtime_env().memory_pool);
        let task = SpawnedTask::spawn(async move {
            let mut batches = Vec::new();
            while let Some(batch) = rows.try_next().await? {
                reservation.try_grow(batch.get_array_memory_size())?;
                batches.push(batch);
            }
            Ok::<_, DataFusionError>(Arc::new((batches, reservation)))
        });
        let batches = async move {
            let joined = task.join_unwind().await;
            joined
                .map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
                .map_err(Arc::new)
        };
        Ok(Some(Self {
            batches: batches.boxed().shared(),
            columns: (0..schema.fields().len()).collect(),
            schema,
        }))
    }
}

#[async_trait]
impl TableProvider for KeptRows {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.unwrap_or(&self.columns).clone();
        let (batches, schema) = (self.batches.clone(), self.schema.project(&columns)?.into());
        Ok(DataSourceExec::from_data_source(Self {
            batches,
            columns,
            schema,
        }))
    }
}

impl DataSource for KeptRows {
    fn open(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let Self {
            batches,
            columns,
            schema,
        } = self.clone();
        let rows = async move {
            let kept = batches.await.map_err(DataFusionError::Shared)?;
            let projected =
                (0..kept.0.len()).map(move |batch| Ok(kept.0[batch].project(&columns)?));
            Ok::<_, DataFusionError>(stream::iter(projected))
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            schema,
            stream::once(rows).try_flatten(),
        )))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(MATERIALIZED)
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(1)
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(Arc::clone(&self.schema))
    }

    /// They are in memory already, so a join does best to take them as its small side.
    fn partition_statistics(&self, _: Option<usize>) -> Result<Arc<Statistics>> {
        Ok(Arc::new(
            Statistics::new_unknown(&self.schema).with_num_rows(Precision::Inexact(1)),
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
