//! Computes a subquery for all outer rows at once.
//!
//! The domain is the distinct values of the outer columns that the subquery reads. Each step of the subquery gets
//! them as further columns, its keys, and works on the rows of each value apart: an aggregate groups by them, and a
//! window or a limit is partitioned by them. See Neumann and Kemper, "Unnesting Arbitrary Queries" (2015).

use std::sync::Arc;

use datafusion::{
    common::{
        Column,
        alias::AliasGenerator,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    error::Result,
    functions_window::expr_fn::row_number,
    logical_expr::{
        Aggregate, BinaryExpr, Distinct, Expr, ExprFunctionExt, ExprSchemable, FetchType, Filter,
        Join, JoinType, Limit, LogicalPlan, LogicalPlanBuilder, Operator, SkipType, Union,
        binary_expr, lit,
        utils::{conjunction, split_conjunction},
        when,
    },
};

use super::{filtered, refusal};
use crate::sql::plan::expressions::map_parts;

/// In a chain of subqueries, each that needs the domain doubles the plan.
const MAX_REPEATED_SCANS: usize = 128;

/// A plan, and its columns that hold the outer values.
type Keyed = (LogicalPlan, Vec<Expr>);

/// The columns of `outer` that `query` reads.
pub fn outer_columns(query: &LogicalPlan, outer: &LogicalPlan) -> Vec<Column> {
    let mut columns = Vec::new();
    let mut add = |part: &Expr| {
        if let Expr::OuterReferenceColumn(_, column) = part
            && outer.schema().has_column(column)
            && !columns.contains(column)
        {
            columns.push(column.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    _ = query.apply(|node| node.apply_expressions(|expr| expr.apply(&mut add)));
    columns
}

/// A result of an aggregate without GROUP BY, where NULL may stand for its having had no input.
pub fn or_default(aggregate: &Aggregate, place: usize) -> Result<Expr> {
    let result = Expr::from(aggregate.schema.qualified_field(place));
    let Expr::AggregateFunction(call) = aggregate.aggr_expr[place].clone().unalias() else {
        return Ok(result);
    };
    let default = call
        .func
        .default_value(aggregate.schema.field(place).data_type())?;
    if default.is_null() {
        Ok(result)
    } else {
        when(result.clone().is_null(), lit(default)).otherwise(result)
    }
}

fn all_columns(plan: &LogicalPlan) -> impl Iterator<Item = Expr> + use<> {
    plan.schema().columns().into_iter().map(Expr::Column)
}

fn equal_keys(left: &[Expr], right: &[Expr]) -> Vec<Expr> {
    let equal = |(left, right): (&Expr, &Expr)| {
        binary_expr(left.clone(), Operator::IsNotDistinctFrom, right.clone())
    };
    left.iter().zip(right).map(equal).collect()
}

pub struct Domain<'a> {
    outer: LogicalPlan,
    pub columns: Vec<Column>,
    names: &'a AliasGenerator,
    /// False while the subquery's own columns have served as the keys.
    pub is_computed: bool,
}

impl<'a> Domain<'a> {
    pub fn new(query: &LogicalPlan, outer: &LogicalPlan, names: &'a AliasGenerator) -> Self {
        Self {
            columns: outer_columns(query, outer),
            outer: outer.clone(),
            names,
            is_computed: false,
        }
    }

    pub fn push(&mut self, plan: &LogicalPlan) -> Result<Keyed> {
        use LogicalPlan as Plan;
        match plan {
            _ if self.columns.is_empty() => {
                let unwrap = |node| match node {
                    Plan::Subquery(inner) => {
                        Ok(Transformed::yes(Arc::unwrap_or_clone(inner.subquery)))
                    }
                    other => Ok(Transformed::no(other)),
                };
                Ok((plan.clone().transform_up(unwrap)?.data, Vec::new()))
            }
            Plan::Subquery(inner) => self.push(&inner.subquery),
            _ if !self.is_read_by(plan) => {
                let (values, keys) = self.values()?;
                Ok((
                    LogicalPlanBuilder::from(values)
                        .cross_join(plan.clone())?
                        .build()?,
                    keys,
                ))
            }
            Plan::Filter(filter) => {
                let input = self
                    .by_equalities(filter)
                    .unwrap_or_else(|| self.push(&filter.input))?;
                self.onto(plan, input)
            }
            Plan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => {
                self.with_empty_groups(aggregate)
            }
            Plan::Aggregate(aggregate) => self.group(aggregate),
            Plan::Limit(limit) => self.limit(limit, &limit.input),
            Plan::Join(join) => self.join(join),
            Plan::Union(union) => self.union(union),
            Plan::Projection(_)
            | Plan::SubqueryAlias(_)
            | Plan::Sort(_)
            | Plan::Window(_)
            | Plan::Unnest(_)
            | Plan::Distinct(Distinct::All(_)) => {
                let input = self.push(plan.inputs()[0])?;
                self.onto(plan, input)
            }
            _ => Err(refusal(
                "do so in VALUES, DISTINCT ON or a recursion; use a plain select, or row_number()",
            )),
        }
    }

    fn is_read_by(&self, plan: &LogicalPlan) -> bool {
        !outer_columns(plan, &self.outer).is_empty()
    }

    /// Projects `plan` to `columns`, and to `keys` under new names.
    fn with_keys(
        &self,
        plan: LogicalPlan,
        columns: impl Iterator<Item = Expr>,
        keys: Vec<Expr>,
    ) -> Result<Keyed> {
        let names: Vec<_> = keys.iter().map(|_| self.names.next("outer key")).collect();
        let keys = keys
            .into_iter()
            .zip(&names)
            .map(|(key, name)| key.alias(name));
        let plan = LogicalPlanBuilder::from(plan)
            .project(columns.chain(keys))?
            .build()?;
        Ok((
            plan,
            names
                .into_iter()
                .map(|name| Column::new_unqualified(name).into())
                .collect(),
        ))
    }

    fn values(&mut self) -> Result<Keyed> {
        let mut scans = 0..MAX_REPEATED_SCANS;
        if self
            .outer
            .exists(|node| Ok(node.inputs().is_empty() && scans.next().is_none()))?
        {
            return Err(refusal(
                "follow so many others, each of which computes the outer rows again; put those in a table first",
            ));
        }
        self.is_computed = true;
        let columns = self.columns.iter().cloned().map(Expr::Column).collect();
        let (plan, keys) = self.with_keys(self.outer.clone(), std::iter::empty(), columns)?;
        Ok((LogicalPlanBuilder::from(plan).distinct()?.build()?, keys))
    }

    /// Where the filter equates each outer column with a value of its own rows, those values serve as the keys.
    fn by_equalities(&self, filter: &Filter) -> Option<Result<Keyed>> {
        let equal_to = |column: &Column| {
            let wanted = Expr::Column(column.clone())
                .get_type(self.outer.schema())
                .ok()?;
            split_conjunction(&filter.predicate).into_iter().find_map(|condition| {
                let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else {
                    return None;
                };
                let (_, value) = [(left, right), (right, left)].into_iter().find(
                    |(side, _)| matches!(&***side, Expr::OuterReferenceColumn(_, found) if found == column),
                )?;
                let fits = !value.contains_outer() && !value.is_volatile();
                (fits && value.get_type(filter.input.schema()).ok()? == wanted).then(|| (**value).clone())
            })
        };
        let keys = self.columns.iter().map(equal_to).collect::<Option<_>>()?;
        (!self.is_read_by(&filter.input))
            .then(|| self.with_keys((*filter.input).clone(), all_columns(&filter.input), keys))
    }

    /// `node` reading `keys` in place of the outer columns.
    fn reading(&self, node: &LogicalPlan, keys: &[Expr]) -> Result<LogicalPlan> {
        let changed = map_parts(node.clone(), |part, _| match part {
            Expr::OuterReferenceColumn(_, ref column)
                if let Some(place) = self.columns.iter().position(|known| known == column) =>
            {
                Ok(Transformed::yes(keys[place].clone()))
            }
            Expr::WindowFunction(mut call) => {
                call.params.partition_by.extend_from_slice(keys);
                Ok(Transformed::yes(Expr::WindowFunction(call)))
            }
            other => Ok(Transformed::no(other)),
        });
        Ok(changed?.data)
    }

    /// Puts a step with one input on top of another input.
    fn onto(&self, node: &LogicalPlan, (input, keys): Keyed) -> Result<Keyed> {
        let node = match self.reading(node, &keys)? {
            LogicalPlan::Projection(projection) => {
                return self.with_keys(input, projection.expr.into_iter(), keys);
            }
            LogicalPlan::Aggregate(mut aggregate) => {
                aggregate.group_expr.extend_from_slice(&keys);
                LogicalPlan::Aggregate(aggregate)
            }
            other => other,
        };
        let node = node
            .map_children(|_| Ok(Transformed::yes(input.clone())))?
            .data
            .recompute_schema()?;
        // An alias gives the keys its name too.
        let find = |key: &Expr| {
            node.schema()
                .qualified_field_with_unqualified_name(&key.qualified_name().1)
                .map(Expr::from)
        };
        let keys = keys.iter().map(find).collect::<Result<_>>()?;
        Ok((node, keys))
    }

    /// An outer value for which the aggregate has no input gets no row.
    pub fn group(&mut self, aggregate: &Aggregate) -> Result<Keyed> {
        if aggregate
            .group_expr
            .iter()
            .any(|key| matches!(key, Expr::GroupingSet(_)))
            && !self.columns.is_empty()
        {
            return Err(refusal("have ROLLUP, CUBE or GROUPING SETS; use UNION ALL"));
        }
        let input = self.push(&aggregate.input)?;
        self.onto(&LogicalPlan::Aggregate(aggregate.clone()), input)
    }

    fn with_empty_groups(&mut self, aggregate: &Aggregate) -> Result<Keyed> {
        let ((values, keys), (groups, group_keys)) = (self.values()?, self.group(aggregate)?);
        let joined = LogicalPlanBuilder::from(values).join_on(
            groups,
            JoinType::Left,
            equal_keys(&keys, &group_keys),
        )?;
        let result = |(place, name): (usize, String)| Ok(or_default(aggregate, place)?.alias(name));
        let results = aggregate
            .schema
            .field_names()
            .into_iter()
            .enumerate()
            .map(result)
            .collect::<Result<Vec<_>>>()?;
        self.with_keys(joined.build()?, results.into_iter(), keys)
    }

    fn limit(&mut self, limit: &Limit, input: &LogicalPlan) -> Result<Keyed> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
            (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return Err(refusal("compute its LIMIT or OFFSET; write a number"));
        };
        let ((rows, keys), order) = match input {
            LogicalPlan::Projection(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Subquery(_) => {
                let inner = self.limit(limit, input.inputs()[0])?;
                return if matches!(input, LogicalPlan::Subquery(_)) {
                    Ok(inner)
                } else {
                    self.onto(input, inner)
                };
            }
            LogicalPlan::Sort(sort) => {
                let keyed = self.push(&sort.input)?;
                let LogicalPlan::Sort(sort) = self.reading(input, &keyed.1)? else {
                    return Ok(keyed);
                };
                (keyed, sort.expr)
            }
            _ => (self.push(input)?, Vec::new()),
        };
        let (columns, name) = (all_columns(&rows), self.names.next("place"));
        let mut numbering = row_number().partition_by(keys.clone());
        if !order.is_empty() {
            numbering = numbering.order_by(order);
        }
        let numbered = LogicalPlanBuilder::from(rows)
            .window([numbering.build()?.alias(&name)])?
            .build()?;
        let place = Expr::Column(Column::new_unqualified(name));
        let last = fetch.map_or(u64::MAX, |fetch| skip.saturating_add(fetch) as u64);
        let kept = filtered(
            numbered,
            vec![place.clone().gt(lit(skip as u64)), place.lt_eq(lit(last))],
        )?;
        Ok((
            LogicalPlanBuilder::from(kept).project(columns)?.build()?,
            keys,
        ))
    }

    fn join(&mut self, join: &Join) -> Result<Keyed> {
        use JoinType::*;
        let keeps_left = matches!(
            join.join_type,
            Inner | Left | LeftSemi | LeftAnti | LeftMark
        );
        let keeps_right = matches!(
            join.join_type,
            Inner | Right | RightSemi | RightAnti | RightMark
        );
        let left_alone = keeps_left && !self.is_read_by(&join.right);
        let right_alone = !left_alone && keeps_right && !self.is_read_by(&join.left);
        let mut side = |side: &LogicalPlan, is_spared| {
            if is_spared {
                Ok((side.clone(), Vec::new()))
            } else {
                self.push(side)
            }
        };
        let ((left, left_keys), (right, right_keys)) = (
            side(&join.left, right_alone)?,
            side(&join.right, left_alone)?,
        );
        let keys = match join.join_type {
            Full => {
                let either = |(left, right): (&Expr, &Expr)| {
                    when(left.clone().is_null(), right.clone()).otherwise(left.clone())
                };
                left_keys
                    .iter()
                    .zip(&right_keys)
                    .map(either)
                    .collect::<Result<_>>()?
            }
            _ if keeps_left && !right_alone => left_keys.clone(),
            _ => right_keys.clone(),
        };
        let original = LogicalPlan::Join(join.clone());
        let LogicalPlan::Join(join) = self.reading(&original, &keys)? else {
            return Ok((original, keys));
        };
        let filter = conjunction(
            equal_keys(&left_keys, &right_keys)
                .into_iter()
                .chain(join.filter.clone()),
        );
        let joined = Join {
            left: Arc::new(left),
            right: Arc::new(right),
            filter,
            ..join
        };
        self.with_keys(
            LogicalPlan::Join(joined).recompute_schema()?,
            all_columns(&original),
            keys,
        )
    }

    fn union(&mut self, union: &Union) -> Result<Keyed> {
        let names: Vec<_> = self
            .columns
            .iter()
            .map(|_| self.names.next("outer key"))
            .collect();
        let branch = |input: &Arc<LogicalPlan>| {
            let (plan, keys) = self.push(input)?;
            let keys = keys
                .into_iter()
                .zip(&names)
                .map(|(key, name)| key.alias(name));
            Ok(Arc::new(
                LogicalPlanBuilder::from(plan)
                    .project(all_columns(input).chain(keys))?
                    .build()?,
            ))
        };
        let branches = union.inputs.iter().map(branch).collect::<Result<_>>()?;
        let keys = names
            .into_iter()
            .map(|name| Column::new_unqualified(name).into())
            .collect();
        Ok((
            LogicalPlan::Union(Union::try_new_with_loose_types(branches)?),
            keys,
        ))
    }
}
