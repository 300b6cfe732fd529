//! The memory limit, and running a query within it.

use std::sync::Arc;

use datafusion::{
    common::tree_node::TreeNodeRecursion,
    error::{DataFusionError, Result},
    execution::{
        DiskManager, SendableRecordBatchStream,
        runtime_env::{RuntimeEnv, RuntimeEnvBuilder},
    },
    logical_expr::LogicalPlan,
    physical_plan::{ExecutionPlan, execute_stream, stream::RecordBatchStreamAdapter},
    prelude::DataFrame,
};
use futures::{StreamExt, TryStreamExt, stream};

use super::{pool::Pool, spill::SpillFolder};
use crate::sql::plan::joins::ranges::SweepOverflow;

/// Half of what the machine or the cgroup has. Symbols and buffers, which the limit does not count, need the rest.
pub fn default_limit() -> usize {
    // SAFETY: sysconf takes a number and returns one.
    let [pages, page_size] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE]
        .map(|name| unsafe { libc::sysconf(name) } as u64);
    let total = cgroup_limit()
        .unwrap_or(u64::MAX)
        .min(pages.saturating_mul(page_size));
    usize::try_from(total / 2)
        .unwrap_or(usize::MAX)
        .max(64 << 20)
}

/// The least limit of this process's cgroup and its ancestors, in either version of the hierarchy.
fn cgroup_limit() -> Option<u64> {
    let membership = std::fs::read_to_string("/proc/self/cgroup").ok()?;
    let limits = membership.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let limit = |group: &std::path::Path| {
            std::fs::read_to_string(format!("{root}{}/{file}", group.display()))
                .ok()?
                .trim()
                .parse()
                .ok()
        };
        std::path::Path::new(path)
            .ancestors()
            .filter_map(limit)
            .min()
    });
    limits.min()
}

pub fn runtime(limit: usize) -> Result<Arc<RuntimeEnv>> {
    // A merge holds a batch or two of each run that it reads.
    let runs = (limit >> 23).clamp(8, 64);
    let disk = DiskManager::builder()
        .with_max_spill_merge_fan_in(runs)
        .with_temp_file_factory(Arc::new(SpillFolder::default()));
    RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(Pool::new(limit)))
        .with_disk_manager_builder(disk)
        .build_arc()
}

/// Runs a query, whose physical plan goes through `finish`.
///
/// Hash joins are fast but cannot spill, so if memory runs out before the first row,
/// the query starts again with merge joins.
pub async fn execute(
    mut frame: DataFrame,
    finish: impl FnOnce(Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>>,
) -> Result<SendableRecordBatchStream> {
    let mut has_join = false;
    frame.logical_plan().apply_with_subqueries(|node| {
        has_join |= matches!(node, LogicalPlan::Join(_) | LogicalPlan::Subquery(_));
        Ok(TreeNodeRecursion::Continue)
    })?;
    if has_join {
        let (mut state, plan) = frame.into_parts();
        state
            .config_mut()
            .set_extension(Arc::new(SweepOverflow::default()));
        frame = DataFrame::new(state, plan);
    }
    let spare = has_join.then(|| frame.clone());
    let (task, plan) = (
        Arc::new(frame.task_ctx()),
        frame.create_physical_plan().await?,
    );
    let mut rows = execute_stream(finish(plan)?, task)?;
    let Some(spare) = spare else { return Ok(rows) };
    let schema = rows.schema();
    let start = async move {
        match rows.next().await {
            Some(Err(error))
                if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) =>
            {
                drop(rows)
            }
            first => return Ok(stream::iter(first).chain(rows).boxed()),
        }
        let (mut state, plan) = spare.into_parts();
        let options = state.config_mut().options_mut();
        options.optimizer.prefer_hash_join = false;
        // DataFusion plans a merge join only over several partitions.
        options.execution.target_partitions = options.execution.target_partitions.max(2);
        DataFrame::new(state, plan)
            .execute_stream()
            .await
            .map(StreamExt::boxed)
    };
    Ok(Box::pin(RecordBatchStreamAdapter::new(
        schema,
        stream::once(start).try_flatten(),
    )))
}
