//! The physical plan of a sweep, which wants each side in one sorted stream.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use datafusion::{
    arrow::{compute::SortOptions, datatypes::DataType},
    catalog::Session,
    common::{
        JoinType,
        tree_node::{TreeNodeIterator, TreeNodeRecursion},
    },
    error::Result,
    execution::{SendableRecordBatchStream, TaskContext},
    logical_expr::{
        LogicalPlan, UserDefinedLogicalNode, physical_planning_context::PhysicalPlanningContext,
        type_coercion::binary::comparison_coercion,
    },
    physical_expr::{
        Distribution, EquivalenceProperties, LexOrdering, OrderingRequirements, PhysicalSortExpr,
    },
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements, Partitioning,
        PhysicalExpr, PlanProperties,
        execution_plan::{Boundedness, EmissionType},
        joins::utils::build_join_schema,
    },
    physical_planner::{ExtensionPlanner, PhysicalPlanner},
};

use super::{
    ordinals::has_ordinals,
    sweep::{self, Task},
    sweep_node::SweepJoin,
};
use crate::{
    error::{Error, fail},
    tables::schema::column::type_name,
};

type Plan = Arc<dyn ExecutionPlan>;

pub struct SweepPlanner;

#[async_trait]
impl ExtensionPlanner for SweepPlanner {
    async fn plan_extension(
        &self,
        planner: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        logical: &[&LogicalPlan],
        sides: &[Plan],
        session: &dyn Session,
        context: &PhysicalPlanningContext,
    ) -> Result<Option<Plan>> {
        let Some(join) = node.as_any().downcast_ref::<SweepJoin>() else {
            return Ok(None);
        };
        let both = logical[0].schema().join(logical[1].schema())?;
        let matching = join.matching.map(|expr, side| {
            let schema = side.map_or(&both, |side| logical[side].schema());
            planner.create_physical_expr(expr, schema, session, context)
        })?;
        let schemas = [sides[0].schema(), sides[1].schema()];
        let common_type =
            |left: &Arc<dyn PhysicalExpr>, right: &Arc<dyn PhysicalExpr>| -> Result<DataType> {
                let (left, right) = (left.data_type(&schemas[0])?, right.data_type(&schemas[1])?);
                let refusal = || {
                    Error::new(format!(
                        "a join cannot compare {} with {}; cast one",
                        type_name(&left),
                        type_name(&right)
                    ))
                };
                Ok(comparison_coercion(&left, &right).ok_or_else(refusal)?)
            };
        let times = matching.sort_keys();
        for (time, schema) in times.iter().zip(&schemas) {
            if !has_ordinals(&time.data_type(schema)?) {
                fail!("the inequality of an ASOF JOIN must compare numbers or times");
            }
        }
        let schema_of =
            |join_type| Arc::new(build_join_schema(&schemas[0], &schemas[1], join_type).0);
        let task = Task {
            time_type: common_type(times[0], times[1])?,
            key_types: matching
                .keys
                .iter()
                .map(|(left, right, _)| common_type(left, right))
                .collect::<Result<_>>()?,
            schema: schema_of(&matching.join_type),
            pair_schema: schema_of(&JoinType::Full),
            matching,
        };
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&task.schema)),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Ok(Some(Arc::new(SweepJoinExec {
            sides: sides.to_vec(),
            task: Arc::new(task),
            properties: Arc::new(properties),
        })))
    }
}

#[derive(Debug)]
struct SweepJoinExec {
    sides: Vec<Plan>,
    task: Arc<Task>,
    properties: Arc<PlanProperties>,
}

impl DisplayAs for SweepJoinExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.name(), self.task.matching)
    }
}

impl ExecutionPlan for SweepJoinExec {
    fn name(&self) -> &str {
        "SweepJoinExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.sides.iter().collect()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![Distribution::SinglePartition; 2])
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        let matching = &self.task.matching;
        let options = SortOptions {
            descending: matching.is_descending,
            nulls_first: false,
        };
        let ordering = |key| LexOrdering::from([PhysicalSortExpr::new(Arc::clone(key), options)]);
        matching
            .sort_keys()
            .map(|key| Some(ordering(key).into()))
            .into()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.task
            .matching
            .expressions()
            .iter()
            .apply_until_stop(visit)
    }

    fn with_new_children(self: Arc<Self>, sides: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self {
            sides,
            task: Arc::clone(&self.task),
            properties: Arc::clone(&self.properties),
        }))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let points_side = self.task.matching.points_side;
        let points = self.sides[points_side].execute(0, Arc::clone(&context))?;
        let ranges = self.sides[1 - points_side].execute(0, Arc::clone(&context))?;
        sweep::start(Arc::clone(&self.task), points, ranges, &context)
    }
}
