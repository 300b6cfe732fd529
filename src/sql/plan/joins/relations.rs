//! Plans the relations in brackets whose last join is ours. `sql/dialect/names/joins.rs` has put those brackets.

use datafusion::{
    error::Result,
    logical_expr::{
        LogicalPlanBuilder,
        planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning},
    },
    sql::sqlparser::ast::{Expr, JoinConstraint, JoinOperator, TableFactor, Value},
};

use super::{asof, unnest};
use crate::{
    error::fail,
    sql::dialect::names::joins::{as_relation, is_lateral_unnest},
};

#[derive(Debug)]
pub struct OwnJoins;

impl RelationPlanner for OwnJoins {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let (mut chain, alias) = match relation {
            TableFactor::UNNEST {
                alias: Some(_),
                with_offset: false,
                ..
            } => {
                let one_row = LogicalPlanBuilder::empty(true).build()?;
                let plan = unnest::plan(one_row, relation, false, context)?;
                return Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(
                    plan, None,
                ))));
            }
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } => (table_with_joins, alias),
            other => return Ok(RelationPlanning::Original(Box::new(other))),
        };
        let Some(last) = chain
            .joins
            .pop_if(|last| last.global || is_lateral_unnest(&last.relation))
        else {
            let unchanged = TableFactor::NestedJoin {
                table_with_joins: chain,
                alias,
            };
            return Ok(RelationPlanning::Original(Box::new(unchanged)));
        };
        use JoinOperator::*;
        let (keeps_left, constraint) = match last.join_operator {
            Join(constraint) | Inner(constraint) | CrossJoin(constraint) => (false, constraint),
            Left(constraint) | LeftOuter(constraint) => (true, constraint),
            _ => fail!(
                "ASOF and unnest go only with JOIN and LEFT JOIN; swap the sides, or use a subquery"
            ),
        };
        let is_true = |condition: &Expr| matches!(condition, Expr::Value(it) if it.value == Value::Boolean(true));
        let condition = match constraint {
            JoinConstraint::On(condition) if !is_true(&condition) => Some(condition),
            _ => None,
        };
        let left = context.plan(as_relation(*chain))?;
        let plan = if last.global {
            let right = context.plan(last.relation)?;
            let both = left.schema().join(right.schema())?;
            let condition = condition
                .map(|it| context.sql_to_expr(it, &both))
                .transpose()?;
            asof::plan([left, right], condition, keeps_left)?
        } else {
            let plan = unnest::plan(left, last.relation, keeps_left, context)?;
            match condition {
                None => plan,
                Some(_) if keeps_left => {
                    fail!("LEFT JOIN unnest takes only ON true; choose the items with list_filter")
                }
                Some(condition) => {
                    let condition = context.sql_to_expr(condition, plan.schema())?;
                    LogicalPlanBuilder::from(plan).filter(condition)?.build()?
                }
            }
        };
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(
            plan, alias,
        ))))
    }
}
