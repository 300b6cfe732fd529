//! The logical plan of a join of points to the ranges that they lie in.
//!
//! In an ASOF join, each row of the right side starts a range that lasts until the next row with the same keys.

use std::{cmp::Ordering, fmt, sync::Arc};

use datafusion::{
    common::{DFSchemaRef, JoinType},
    error::Result,
    logical_expr::{
        BinaryExpr, Expr, Extension, LogicalPlan, Operator, UserDefinedLogicalNodeCore,
        build_join_schema,
    },
};

/// A limit of the ranges.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Bound<E> {
    pub value: E,
    pub is_included: bool,
}

/// What makes a point match a range. `E` is a logical or a physical expression.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Matching<E> {
    pub join_type: JoinType,
    /// 0 if the left side has the points, and 1 if the right.
    pub points_side: usize,
    pub point: E,
    pub start: Bound<E>,
    /// `None` in an ASOF join.
    pub end: Option<Bound<E>>,
    /// Whether ranges run from their start towards lesser values.
    pub is_descending: bool,
    /// A value of the left side, one of the right that it must equal, and whether NULLs are equal.
    pub keys: Vec<(E, E, bool)>,
    /// What else must hold for a pair of rows.
    pub rest: Option<E>,
}

impl<E> Matching<E> {
    /// The same with each expression changed. `change` also learns the side that it reads, or `None` for both.
    pub fn map<F>(
        &self,
        mut change: impl FnMut(&E, Option<usize>) -> Result<F>,
    ) -> Result<Matching<F>> {
        let mut bound = |bound: &Bound<E>| -> Result<_> {
            let value = change(&bound.value, Some(1 - self.points_side))?;
            Ok(Bound {
                value,
                is_included: bound.is_included,
            })
        };
        let (start, end) = (
            bound(&self.start)?,
            self.end.as_ref().map(bound).transpose()?,
        );
        let key = |(left, right, nulls): &(E, E, bool)| {
            Ok((change(left, Some(0))?, change(right, Some(1))?, *nulls))
        };
        Ok(Matching {
            keys: self.keys.iter().map(key).collect::<Result<_>>()?,
            point: change(&self.point, Some(self.points_side))?,
            rest: self
                .rest
                .as_ref()
                .map(|rest| change(rest, None))
                .transpose()?,
            start,
            end,
            join_type: self.join_type,
            points_side: self.points_side,
            is_descending: self.is_descending,
        })
    }

    pub fn expressions(&self) -> Vec<E>
    where
        E: Clone,
    {
        let mut all = Vec::new();
        _ = self.map(|expr, _| {
            all.push(expr.clone());
            Ok(())
        });
        all
    }

    /// What the left and the right side must be sorted by.
    pub fn sort_keys(&self) -> [&E; 2] {
        let mut keys = [&self.point, &self.start.value];
        keys.rotate_left(self.points_side);
        keys
    }
}

impl<E: fmt::Display> fmt::Display for Matching<E> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}, {} from {}",
            self.join_type, self.point, self.start.value
        )?;
        match &self.end {
            Some(end) => write!(f, " to {}", end.value)?,
            None => f.write_str(" to the next")?,
        }
        self.keys
            .iter()
            .try_for_each(|(left, right, _)| write!(f, ", {left} = {right}"))?;
        self.rest.iter().try_for_each(|rest| write!(f, ", {rest}"))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SweepJoin {
    pub sides: [LogicalPlan; 2],
    pub matching: Matching<Expr>,
    schema: DFSchemaRef,
}

impl SweepJoin {
    pub fn new(sides: [LogicalPlan; 2], matching: Matching<Expr>) -> Result<Self> {
        let schema = build_join_schema(sides[0].schema(), sides[1].schema(), &matching.join_type)?;
        Ok(Self {
            sides,
            matching,
            schema: Arc::new(schema),
        })
    }

    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(extension) = plan else {
            return None;
        };
        extension.node.as_any().downcast_ref()
    }

    pub fn into_plan(self) -> LogicalPlan {
        LogicalPlan::Extension(Extension {
            node: Arc::new(self),
        })
    }
}

/// Whether the expression reads columns, and only those of this side.
pub fn reads_only(expr: &Expr, side: &LogicalPlan) -> bool {
    let columns = expr.column_refs();
    !columns.is_empty()
        && !expr.is_volatile()
        && columns
            .iter()
            .all(|column| side.schema().has_column(column))
}

/// A condition as a value of one side, an operator, and a value of the other.
pub fn comparison<'a>(
    condition: &'a Expr,
    sides: [&LogicalPlan; 2],
) -> Option<(&'a Expr, Operator, &'a Expr)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else {
        return None;
    };
    if reads_only(left, sides[0]) && reads_only(right, sides[1]) {
        Some((left, *op, right))
    } else {
        (reads_only(right, sides[0]) && reads_only(left, sides[1])).then_some((
            right,
            op.swap()?,
            left,
        ))
    }
}

impl PartialOrd for SweepJoin {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for SweepJoin {
    fn name(&self) -> &str {
        "SweepJoin"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.sides.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.matching.expressions()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "SweepJoin: {}", self.matching)
    }

    fn with_exprs_and_inputs(
        &self,
        exprs: Vec<Expr>,
        mut inputs: Vec<LogicalPlan>,
    ) -> Result<Self> {
        let mut exprs = exprs.into_iter();
        let matching = self
            .matching
            .map(|_, _| Ok(exprs.next().unwrap_or_default().unalias()))?;
        Self::new([inputs.remove(0), inputs.remove(0)], matching)
    }

    /// Only an ASOF join is there while the optimizer asks, and that shows both sides.
    fn necessary_children_exprs(&self, wanted: &[usize]) -> Option<Vec<Vec<usize>>> {
        let count = self.sides[0].schema().fields().len();
        let left = wanted.iter().copied().filter(|&place| place < count);
        let right = wanted.iter().filter_map(|place| place.checked_sub(count));
        Some(vec![left.collect(), right.collect()])
    }
}
