//! Joins subqueries to the outer rows, and gives the expressions that then stand for them.

use std::sync::Arc;

use datafusion::{
    common::{
        Column, ScalarValue, Spans,
        alias::AliasGenerator,
        tree_node::{Transformed, TreeNode},
    },
    error::Result,
    functions_aggregate::expr_fn::{count, first_value, max},
    logical_expr::{
        Distinct, Expr, ExprSchemable, FetchType, Join, JoinType, LogicalPlan, LogicalPlanBuilder,
        Operator, SkipType, Subquery, binary_expr,
        expr::SetQuantifier,
        lit,
        utils::{conjunction, split_conjunction_owned},
        when,
    },
};

use super::{
    JOINED,
    domain::{Domain, or_default},
    filtered, is_correlated, refusal,
    repeatable::repeatable,
};
use crate::sql::{functions::stand_ins::only, plan::expressions::through};

/// `EXISTS (query)`, or `value operator ANY (query)`.
struct Test {
    query: Arc<LogicalPlan>,
    comparison: Option<(Expr, Operator)>,
    is_negated: bool,
}

impl Test {
    fn of(expr: &Expr) -> Option<Self> {
        let test = |subquery: &Subquery, comparison, is_negated| {
            Some(Self {
                query: Arc::clone(&subquery.subquery),
                comparison,
                is_negated,
            })
        };
        match expr {
            Expr::Not(inner) => Self::of(inner).map(|test| Self {
                is_negated: !test.is_negated,
                ..test
            }),
            Expr::Exists(exists) => test(&exists.subquery, None, exists.negated),
            Expr::InSubquery(is_in) => test(
                &is_in.subquery,
                Some((*is_in.expr.clone(), Operator::Eq)),
                is_in.negated,
            ),
            Expr::InList(is_in) if let [Expr::ScalarSubquery(subquery)] = &is_in.list[..] => test(
                subquery,
                Some((*is_in.expr.clone(), Operator::Eq)),
                is_in.negated,
            ),
            Expr::SetComparison(set) => {
                let is_all = set.quantifier == SetQuantifier::All;
                let operator = if is_all { set.op.negate()? } else { set.op };
                test(&set.subquery, Some((*set.expr.clone(), operator)), is_all)
            }
            _ => None,
        }
    }
}

fn first_column(plan: &LogicalPlan) -> Expr {
    plan.schema()
        .iter()
        .next()
        .map(Expr::from)
        .unwrap_or_default()
}

fn aggregated(plan: &LogicalPlan, calls: Vec<Expr>) -> Result<LogicalPlan> {
    LogicalPlanBuilder::from(plan.clone())
        .aggregate(Vec::<Expr>::new(), calls)?
        .build()
}

pub struct Joiner<'a> {
    base: LogicalPlan,
    /// `base` with the joins so far.
    plan: LogicalPlan,
    names: &'a AliasGenerator,
    /// Whether a subquery computes the outer rows a second time.
    has_repeated: bool,
}

impl<'a> Joiner<'a> {
    /// The rows of `outer` with the joins that `work` adds, and its result.
    pub fn run<T>(
        outer: &LogicalPlan,
        names: &'a AliasGenerator,
        work: impl Fn(&mut Self) -> Result<T>,
    ) -> Result<(LogicalPlan, T)> {
        let attempt = |base: LogicalPlan| {
            let mut joiner = Self {
                plan: base.clone(),
                base,
                names,
                has_repeated: false,
            };
            work(&mut joiner).map(|result| (joiner, result))
        };
        let (joiner, result) = match attempt(outer.clone())? {
            (joiner, _) if joiner.has_repeated => attempt(repeatable(outer.clone())?)?,
            first => first,
        };
        Ok((joiner.plan, result))
    }

    /// Keeps the rows for which `condition` holds, or returns what is left to filter them by.
    pub fn require(&mut self, condition: Expr) -> Result<Option<Expr>> {
        let Some(mut test) = Test::of(&condition) else {
            return Ok(Some(
                condition.transform_up(|part| self.value_of(part))?.data,
            ));
        };
        if let Some((value, _)) = &mut test.comparison {
            *value = std::mem::take(value)
                .transform_up(|part| self.value_of(part))?
                .data;
        }
        self.join_matches(
            &test,
            if test.is_negated {
                JoinType::LeftAnti
            } else {
                JoinType::LeftSemi
            },
        )?;
        let is_unknown = if test.is_negated {
            self.is_unknown(&test)?
        } else {
            None
        };
        Ok(is_unknown.map(Expr::is_not_true))
    }

    /// What stands for `expr`, if it is a subquery.
    pub fn value_of(&mut self, expr: Expr) -> Result<Transformed<Expr>> {
        if let Expr::ScalarSubquery(scalar) = &expr
            && is_correlated(&scalar.subquery)
        {
            return self.scalar(&scalar.subquery).map(Transformed::yes);
        }
        let Some(test) = Test::of(&expr) else {
            return Ok(Transformed::no(expr));
        };
        let mut value = Expr::Column(Column::new(
            Some(self.join_matches(&test, JoinType::LeftMark)?),
            "mark",
        ));
        if let Some(is_unknown) = self.is_unknown(&test)? {
            value = when(value, lit(true))
                .when(is_unknown, lit(ScalarValue::Boolean(None)))
                .otherwise(lit(false))?;
        }
        Ok(Transformed::yes(if test.is_negated {
            !value
        } else {
            value
        }))
    }

    pub fn join_lateral(&mut self, join: &Join) -> Result<()> {
        if !matches!(
            join.join_type,
            JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti
        ) {
            return Err(refusal(
                "be the right side of a right or full join; use LEFT JOIN LATERAL",
            ));
        }
        let (right, links) = self.flatten(&join.right, Domain::push)?;
        let links = links
            .into_iter()
            .map(|link| self.as_own(link))
            .collect::<Result<Vec<_>>>()?;
        let filter = conjunction(links.into_iter().chain(join.filter.clone()));
        let (left, right) = (Arc::new(std::mem::take(&mut self.plan)), Arc::new(right));
        self.plan = LogicalPlan::Join(Join {
            left,
            right,
            filter,
            ..join.clone()
        })
        .recompute_schema()?;
        Ok(())
    }

    /// For a comparison without a match: true if NULLs leave that open.
    fn is_unknown(&mut self, test: &Test) -> Result<Option<Expr>> {
        let Some((value, _)) = &test.comparison else {
            return Ok(None);
        };
        let one_if_null = |value: Expr| when(value.is_null(), lit(1)).otherwise(lit(0));
        // For no rows this is NULL, and so is the sum.
        let nulls = aggregated(
            &test.query,
            vec![max(one_if_null(first_column(&test.query))?).alias("nulls")],
        )?;
        let nulls = match is_correlated(&nulls) {
            true => self.scalar(&nulls)?,
            false => Expr::ScalarSubquery(Subquery {
                subquery: Arc::new(nulls),
                outer_ref_columns: Vec::new(),
                spans: Spans::new(),
            }),
        };
        Ok(Some((nulls + one_if_null(value.clone())?).gt(lit(0))))
    }

    /// Returns the name of the joined side.
    fn join_matches(&mut self, test: &Test, kind: JoinType) -> Result<String> {
        let mut conditions = Vec::new();
        if let Some((value, operator)) = &test.comparison {
            conditions.push(binary_expr(
                self.as_outer(value.clone())?,
                *operator,
                first_column(&test.query),
            ));
        }
        let (inner, mut conditions) = lift(&test.query, conditions)?;
        let (inner, links) = self.flatten(inner, Domain::push)?;
        conditions.extend(links);
        let (links, own) = conditions.into_iter().partition(Expr::contains_outer);
        self.join(filtered(inner, own)?, kind, links, &mut [])
    }

    fn scalar(&mut self, query: &LogicalPlan) -> Result<Expr> {
        let (mut node, mut value) = (query, first_column(query));
        while matches!(
            node,
            LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_)
        ) && let Some(mut inner) = through(node, vec![value.clone()])
        {
            (node, value) = (node.inputs()[0], inner.remove(0));
        }
        let aggregate = match node {
            LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => aggregate,
            _ => {
                let calls = vec![
                    count(lit(1)).alias("rows"),
                    first_value(first_column(query), Vec::new()).alias("first"),
                ];
                let counted = aggregated(query, calls)?;
                let value = only().call(counted.schema().iter().map(Expr::from).collect());
                return self.scalar(
                    &LogicalPlanBuilder::from(counted)
                        .project([value.alias("only")])?
                        .build()?,
                );
            }
        };
        let value = value.transform_up(|part| match &part {
            Expr::Column(column) => {
                or_default(aggregate, aggregate.schema.index_of_column(column)?)
                    .map(Transformed::yes)
            }
            _ => Ok(Transformed::no(part)),
        })?;
        let (inner, links) = self.flatten(node, |domain, _| domain.group(aggregate))?;
        let mut values = [value.data];
        self.join(inner, JoinType::Left, links, &mut values)?;
        Ok(std::mem::take(&mut values[0]))
    }

    /// `query` for all outer rows at once, and the conditions that pick those of one.
    fn flatten(
        &mut self,
        query: &LogicalPlan,
        push: impl FnOnce(&mut Domain<'a>, &LogicalPlan) -> Result<(LogicalPlan, Vec<Expr>)>,
    ) -> Result<(LogicalPlan, Vec<Expr>)> {
        let mut domain = Domain::new(query, &self.base, self.names);
        let (plan, keys) = push(&mut domain, query)?;
        self.has_repeated |= domain.is_computed;
        let link = |(key, column): (Expr, Column)| {
            Ok(binary_expr(
                self.as_outer(column.into())?,
                Operator::IsNotDistinctFrom,
                key,
            ))
        };
        Ok((
            plan,
            keys.into_iter()
                .zip(domain.columns)
                .map(link)
                .collect::<Result<_>>()?,
        ))
    }

    /// Joins `inner` under a new name, which it returns, and puts `values` in terms of the result.
    fn join(
        &mut self,
        inner: LogicalPlan,
        kind: JoinType,
        mut links: Vec<Expr>,
        values: &mut [Expr],
    ) -> Result<String> {
        let (side, mut shown) = (self.names.next(JOINED), Vec::new());
        let mut rename = |part| match part {
            Expr::Column(_) => {
                let name = format!("{side} {}", shown.len());
                shown.push(part.alias(&name));
                Ok(Transformed::yes(Expr::Column(Column::new(
                    Some(side.clone()),
                    name,
                ))))
            }
            _ => Ok(Transformed::no(part)),
        };
        for expr in links.iter_mut().chain(values) {
            *expr = self.as_own(std::mem::take(expr).transform_up(&mut rename)?.data)?;
        }
        let inner = match shown.is_empty() {
            true => LogicalPlanBuilder::from(inner)
                .project([lit(true).alias(&side)])?
                .limit(0, Some(1))?,
            false => LogicalPlanBuilder::from(inner).project(shown)?,
        };
        let (outer, link) = (
            std::mem::take(&mut self.plan),
            conjunction(links).unwrap_or(lit(true)),
        );
        self.plan = LogicalPlanBuilder::from(outer)
            .join_on(inner.alias(&side)?.build()?, kind, [link])?
            .build()?;
        Ok(side)
    }

    /// An expression over the outer row, as a subquery would have it.
    fn as_outer(&self, expr: Expr) -> Result<Expr> {
        let refer = |part: Expr| match &part {
            Expr::Column(column) => Ok(Transformed::yes(Expr::OuterReferenceColumn(
                part.to_field(self.plan.schema())?.1,
                column.clone(),
            ))),
            _ => Ok(Transformed::no(part)),
        };
        Ok(expr.transform_up(refer)?.data)
    }

    /// The reverse. References to rows further out stay.
    fn as_own(&self, expr: Expr) -> Result<Expr> {
        let own = |part| match part {
            Expr::OuterReferenceColumn(_, column) if self.plan.schema().has_column(&column) => {
                Ok(Transformed::yes(Expr::Column(column)))
            }
            _ => Ok(Transformed::no(part)),
        };
        Ok(expr.transform_up(own)?.data)
    }
}

/// Takes the steps off the top of `query` that only add to the `conditions` under which it has a matching row.
fn lift(mut query: &LogicalPlan, mut conditions: Vec<Expr>) -> Result<(&LogicalPlan, Vec<Expr>)> {
    while is_correlated(query) {
        match query {
            LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {
                match through(query, conditions.clone()) {
                    Some(inner) => conditions = inner,
                    None => break,
                }
            }
            LogicalPlan::Filter(filter) => {
                conditions.extend(split_conjunction_owned(filter.predicate.clone()))
            }
            LogicalPlan::Limit(limit)
                if conditions.is_empty()
                    && matches!(limit.get_skip_type()?, SkipType::Literal(0))
                    && matches!(
                        limit.get_fetch_type()?,
                        FetchType::Literal(None | Some(1..))
                    ) => {}
            LogicalPlan::Distinct(Distinct::All(_))
            | LogicalPlan::Sort(_)
            | LogicalPlan::Subquery(_) => {}
            _ => break,
        }
        query = query.inputs()[0];
    }
    Ok((query, conditions))
}
