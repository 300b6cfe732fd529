//! Queries spread over workers by datafusion-distributed, each scan by whole recordings.

pub mod channels;
pub mod codec;
pub mod named;
pub mod service;
pub mod token;

use std::sync::Arc;

use datafusion::{
    common::tree_node::{TreeNode, TreeNodeRecursion},
    datasource::source::DataSourceExec,
    execution::{SendableRecordBatchStream, SessionStateBuilder},
    logical_expr::{Expr, LogicalPlan, TableScan},
    physical_plan::ExecutionPlan,
    prelude::DataFrame,
};
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse, DistributedExec, DistributedExt,
    DistributedLeafExec, ScaleUpLeafNodeEvent, ScaleUpLeafNodeEventResponse,
    SessionStateBuilderExt, WorkerResolver,
};
use perf_recording::symbols::code::instruction::Syntax;
use url::Url;

use self::{
    channels::{Channels, Credentials},
    codec::Codec,
};
use crate::{
    error::{Error, Result},
    sql::{
        functions,
        plan::{
            joins::ranges::is_swept,
            tuning::{
                local,
                scans::{provider_of, scan_of},
            },
        },
        resources::memory,
    },
    tables::{
        catalog::{member::Source, provider::Scan},
        schema::job::ScanMode,
    },
};

#[derive(Clone)]
pub struct Cluster {
    workers: Vec<Url>,
    channels: Channels,
}

impl WorkerResolver for Cluster {
    fn get_urls(&self) -> datafusion::error::Result<Vec<Url>> {
        Ok(self.workers.clone())
    }
}

impl Cluster {
    pub fn new(workers: &[String], credentials: Credentials) -> Result<Self> {
        let scheme = if credentials.authority.is_some() {
            "https"
        } else {
            "http"
        };
        let url = |worker: &String| {
            let host = if worker.parse::<u16>().is_ok() {
                "127.0.0.1:"
            } else {
                ""
            };
            let url = Url::parse(&if worker.contains("://") {
                worker.clone()
            } else {
                format!("{scheme}://{host}{worker}")
            });
            let url = url.map_err(|error| {
                Error::usage(format!("--workers {worker}: {error}; write HOST:PORT"))
            })?;
            channels::check_protected(&url, &credentials).map(|()| url)
        };
        Ok(Self {
            workers: workers.iter().map(url).collect::<Result<_>>()?,
            channels: Channels::new(credentials),
        })
    }

    /// Runs the query on the workers, or else says why not.
    pub(crate) async fn execute(
        &self,
        frame: DataFrame,
        notes: &mut Vec<String>,
    ) -> Result<SendableRecordBatchStream> {
        let mut stays = |reason: &str| {
            notes.push(format!(
                "this statement runs here and not on the workers, since {reason}"
            ))
        };
        if let Some(obstacle) = obstacle(&frame.clone().into_optimized_plan()?)? {
            stays(&format!("it uses {obstacle}"));
            return Ok(memory::execute(frame, local::finish).await?);
        }
        let inspect = |plan| {
            self.reason_to_stay(&plan).into_iter().for_each(stays);
            Ok(plan)
        };
        Ok(memory::execute(self.spread(frame), inspect).await?)
    }

    /// Why a plan that reads recordings has no stage for the workers.
    fn reason_to_stay(&self, plan: &Arc<dyn ExecutionPlan>) -> Option<&'static str> {
        let has = |test: &dyn Fn(&Arc<dyn ExecutionPlan>) -> bool| {
            matches!(plan.exists(|step| Ok(test(step))), Ok(true))
        };
        if has(&|step| step.downcast_ref::<DistributedExec>().is_some())
            || !has(&|step| scan_of(step).is_some())
        {
            None
        } else if self.workers.len() == 1 {
            Some("there is only one; name two or more")
        } else if has(&|step| scan_of(step).is_some_and(|scan| scan.members.len() > 1)) {
            Some("it wants rows in file order; add ORDER BY or GROUP BY")
        } else {
            Some("it reads one recording, and workers share out whole ones")
        }
    }

    fn spread(&self, frame: DataFrame) -> DataFrame {
        let (state, plan) = frame.into_parts();
        let mut builder = SessionStateBuilder::new_from_existing(state);
        if let Some(config) = builder.config() {
            // A stage is divided among workers only where the plan has more than one partition.
            let execution = &mut config.options_mut().execution;
            execution.target_partitions = execution.target_partitions.max(2);
        }
        let state = builder
            .with_distributed_worker_resolver(self.clone())
            .with_distributed_channel_resolver(self.channels.clone())
            .with_distributed_planner()
            .with_distributed_user_codec(Codec::default())
            .with_distributed_desired_task_count_handler(desired_tasks)
            .with_distributed_scale_up_leaf_node_handler(divide)
            .build();
        DataFrame::new(state, plan)
    }
}

/// What in the plan only this process has.
fn obstacle(plan: &LogicalPlan) -> Result<Option<String>> {
    let mut found = None;
    plan.apply_with_subqueries(|node| {
        match node {
            LogicalPlan::TableScan(scan) if provider_of(scan).is_none() => {
                found = Some(scan.table_name.to_string())
            }
            LogicalPlan::TableScan(scan) if let Some(need) = local_need(scan) => {
                found = Some(need.into())
            }
            LogicalPlan::RecursiveQuery(_) => found = Some("recursion".into()),
            _ if is_swept(node) => found = Some("a join by order, as ASOF and ranges need".into()),
            _ => {}
        }
        node.apply_expressions(|expr| {
            expr.apply(|expr| {
                if let Expr::ScalarFunction(call) = expr
                    && functions::reads_recordings(call.name())
                {
                    found = Some(call.name().into());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok(found)
}

/// What a scan of a raw recording needs that a worker cannot give.
fn local_need(scan: &TableScan) -> Option<&'static str> {
    let provider = provider_of(scan)?;
    let syntax = provider
        .members
        .iter()
        .find_map(|member| match &member.source {
            Source::Raw(recording) => Some(recording.environment.symbols.options().syntax),
            Source::Archived(_) => None,
        })?;
    let filtered = scan
        .filters
        .iter()
        .flat_map(Expr::column_refs)
        .map(|column| &column.name);
    let mut names = (scan.projected_schema.fields().iter().map(|it| it.name())).chain(filtered);
    if provider.table.reads_sources {
        Some("source files, which workers never read")
    } else {
        let is_spelled = names.any(|name| name == "instruction" || name == "mnemonic");
        (is_spelled && syntax != Syntax::default()).then_some("Intel syntax")
    }
}

fn desired_tasks(
    event: DesiredTaskCountEvent,
) -> Option<datafusion::error::Result<DesiredTaskCountEventResponse>> {
    let scan = scan_of(event.plan)?;
    Some(Ok(match scan.job.mode {
        ScanMode::FileOrder => DesiredTaskCountEventResponse::maximum(1),
        _ => DesiredTaskCountEventResponse::desired(scan.members.len().max(1)),
    }))
}

/// Deals the recordings out by their place, so that a worker gets the same ones for each query and keeps them open.
fn divide(
    event: ScaleUpLeafNodeEvent,
) -> Option<datafusion::error::Result<ScaleUpLeafNodeEventResponse>> {
    let scan = scan_of(event.plan)?;
    let part = |task: usize| -> Arc<dyn ExecutionPlan> {
        let members = scan
            .members
            .iter()
            .filter(|member| member.slot as usize % event.task_count == task)
            .cloned()
            .collect();
        DataSourceExec::from_data_source(Scan {
            members,
            ..scan.clone()
        })
    };
    let leaf = DistributedLeafExec::try_new(
        Arc::clone(event.plan),
        (0..event.task_count).map(part).collect::<Vec<_>>(),
    );
    Some(leaf.map(|leaf| ScaleUpLeafNodeEventResponse::new(Arc::new(leaf))))
}
