//! Tells the scan under a hash join which keys the join's other side has, so that it builds no row that cannot match.
//!
//! The join still does all its work, so this only saves time. The keys are shared in memory, so a plan that goes to
//! workers must not get this.

use std::{fmt, sync::Arc};

use datafusion::{
    arrow::{
        array::AsArray,
        datatypes::{DataType, Int64Type},
    },
    common::{
        JoinType, NullEquality,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    datasource::source::DataSourceExec,
    error::Result,
    execution::{SendableRecordBatchStream, TaskContext},
    physical_expr::expressions::Column,
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PhysicalExpr,
        PlanProperties,
        coop::CooperativeExec,
        execution_plan::replace_children_if_necessary,
        joins::{HashJoinExec, PartitionMode},
        projection::ProjectionExec,
        recursive_query::RecursiveQueryExec,
        stream::RecordBatchStreamAdapter,
    },
};
use foldhash::HashSet;
use futures::{StreamExt, stream};

use super::scans::scan_of;
use crate::tables::schema::job::{ScanMode, WantedValues};

/// With more keys the scan gets none: the memory limit does not count them, and they would filter little.
const MAX_KEYS: usize = 1 << 19;

type Plan = Arc<dyn ExecutionPlan>;

pub fn tell_scans(plan: Plan) -> Result<Plan> {
    // A recursion runs its joins again with other keys.
    if plan.exists(|step| Ok(step.downcast_ref::<RecursiveQueryExec>().is_some()))? {
        return Ok(plan);
    }
    let tell = |step: Plan| match step.downcast_ref().and_then(children_sharing_keys) {
        Some(sides) => replace_children_if_necessary(step, sides).map(Transformed::yes),
        None => Ok(Transformed::no(step)),
    };
    Ok(plan.transform_up(tell)?.data)
}

fn children_sharing_keys(join: &HashJoinExec) -> Option<Vec<Plan>> {
    use JoinType::*;
    let drops_unmatched = matches!(join.join_type(), Inner | Left | LeftSemi | RightSemi);
    let has_one_table = *join.partition_mode() == PartitionMode::CollectLeft
        && join.left().output_partitioning().partition_count() == 1;
    if !drops_unmatched || !has_one_table || join.null_equality() != NullEquality::NullEqualsNothing
    {
        return None;
    }
    join.on().iter().find_map(|(own, other)| {
        let (column, keys) = (
            own.downcast_ref::<Column>()?.index(),
            WantedValues::default(),
        );
        let is_integer = *join.left().schema().field(column).data_type() == DataType::Int64;
        let right = with_key_filter(join.right(), other.downcast_ref::<Column>()?.index(), &keys)
            .filter(|_| is_integer)?;
        Some(vec![
            Arc::new(CollectKeys {
                input: Arc::clone(join.left()),
                column,
                keys,
            }),
            right,
        ])
    })
}

/// `plan` with its scan wanting only `keys` in what becomes this column.
fn with_key_filter(plan: &Plan, mut column: usize, keys: &WantedValues) -> Option<Plan> {
    if let Some(mut scan) = scan_of(plan).cloned() {
        let column = *scan.job.projection.get(column)?;
        let fits = matches!(scan.job.mode, ScanMode::Parallel | ScanMode::Grouped { .. })
            && scan.job.limit.is_none()
            && scan.table.gains_from_keys(column);
        scan.job.wanted_values.push((column, Arc::clone(keys)));
        return fits.then(|| DataSourceExec::from_data_source(scan) as Plan);
    }
    match plan.downcast_ref::<ProjectionExec>() {
        Some(projection) => {
            column = projection.expr()[column]
                .expr
                .downcast_ref::<Column>()?
                .index()
        }
        None => _ = plan.downcast_ref::<CooperativeExec>()?,
    }
    replace_children_if_necessary(
        Arc::clone(plan),
        vec![with_key_filter(plan.children()[0], column, keys)?],
    )
    .ok()
}

/// Passes on its one partition, and at the end publishes the values of one column.
#[derive(Debug)]
struct CollectKeys {
    input: Plan,
    column: usize,
    keys: WantedValues,
}

impl DisplayAs for CollectKeys {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for CollectKeys {
    fn name(&self) -> &str {
        "CollectKeys"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self {
            input: children.swap_remove(0),
            column: self.column,
            keys: Arc::clone(&self.keys),
        }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (column, input) = (self.column, self.input.execute(partition, context)?);
        let start = (input, Some(HashSet::default()), Arc::clone(&self.keys));
        let batches = stream::try_unfold(start, move |(mut input, mut seen, keys)| async move {
            let Some(batch) = input.next().await.transpose()? else {
                seen.into_iter().for_each(|all| _ = keys.set(all));
                return Ok(None);
            };
            if let Some(seen) = &mut seen {
                seen.extend(
                    batch
                        .column(column)
                        .as_primitive::<Int64Type>()
                        .iter()
                        .flatten(),
                );
            }
            Ok(Some((
                batch,
                (input, seen.filter(|seen| seen.len() <= MAX_KEYS), keys),
            )))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.input.schema(),
            batches,
        )))
    }
}
