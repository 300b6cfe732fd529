//! Works out a selected function of the stack once for each distinct stack of a batch.
//!
//! Filters and groupings need no help, since a scan tells their stacks apart by their ids.

use std::{fmt, sync::Arc};

use datafusion::{
    arrow::{
        array::{Array, AsArray, RecordBatch, UInt32Array},
        compute::take,
        datatypes::{DataType, FieldRef, Schema},
    },
    common::tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    datasource::source::DataSourceExec,
    error::Result,
    logical_expr::ColumnarValue,
    physical_expr::{
        HigherOrderFunctionExpr, ScalarFunctionExpr, expressions::LambdaExpr,
        utils::collect_columns,
    },
    physical_expr_common::physical_expr::is_volatile,
    physical_plan::{
        ExecutionPlan, PhysicalExpr, coop::CooperativeExec, projection::ProjectionExec,
    },
};
use foldhash::HashMap;

use crate::tables::{catalog::provider::Scan, schema::job::ScanMode};

type Plan = Arc<dyn ExecutionPlan>;
type Expr = Arc<dyn PhysicalExpr>;

pub fn evaluate_once(plan: Plan) -> Result<Plan> {
    let change = |step: Plan| {
        let Some(projection) = step
            .downcast_ref::<ProjectionExec>()
            .filter(|it| repeats_stacks(it.input()))
        else {
            return Ok(Transformed::no(step));
        };
        let (input, mut columns) = (projection.input(), projection.expr().to_vec());
        let mut is_changed = false;
        for column in &mut columns {
            let changed = Arc::clone(&column.expr)
                .transform_down(|part| Ok(wrapped(part, &input.schema())))?;
            (column.expr, is_changed) = (changed.data, is_changed || changed.transformed);
        }
        Ok(match is_changed {
            true => Transformed::yes(
                Arc::new(ProjectionExec::try_new(columns, Arc::clone(input))?) as Plan,
            ),
            false => Transformed::no(step),
        })
    };
    Ok(plan.transform_up(change)?.data)
}

fn repeats_stacks(plan: &Plan) -> bool {
    if plan.downcast_ref::<CooperativeExec>().is_some() {
        return repeats_stacks(plan.children()[0]);
    }
    let scan = plan
        .downcast_ref::<DataSourceExec>()
        .and_then(|source| source.data_source().downcast_ref::<Scan>());
    scan.is_some_and(|scan| !matches!(scan.job.mode, ScanMode::Grouped { .. }))
}

/// Whether it reads every name of a stack.
fn is_costly(part: &Expr) -> Result<bool> {
    let name = part
        .downcast_ref::<ScalarFunctionExpr>()
        .map_or("", |call| call.name());
    Ok(name.starts_with("stack_")
        || [
            "fold",
            "array_to_string",
            "array_distinct",
            "distinct_pairs",
        ]
        .contains(&name)
        || part.downcast_ref::<HigherOrderFunctionExpr>().is_some())
}

fn wrapped(part: Expr, schema: &Schema) -> Transformed<Expr> {
    let stack_type = DataType::new_list(DataType::Utf8View, true);
    match &Vec::from_iter(collect_columns(&part))[..] {
        _ if part.downcast_ref::<LambdaExpr>().is_some() => {
            Transformed::new(part, false, TreeNodeRecursion::Jump)
        }
        [only]
            if *schema.field(only.index()).data_type() == stack_type
                && !is_volatile(&part)
                && matches!(part.exists(is_costly), Ok(true)) =>
        {
            let wrapper = PerStack {
                column: only.index(),
                inner: [part],
            };
            Transformed::new(Arc::new(wrapper), true, TreeNodeRecursion::Jump)
        }
        _ => Transformed::no(part),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct PerStack {
    column: usize,
    inner: [Expr; 1],
}

impl fmt::Display for PerStack {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "per_stack({})", self.inner[0])
    }
}

impl PhysicalExpr for PerStack {
    fn return_field(&self, input: &Schema) -> Result<FieldRef> {
        self.inner[0].return_field(input)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        // To learn whether it can be NULL, a CASE tries its conditions on a batch without columns.
        let Some(stacks) = batch.columns().get(self.column) else {
            return self.inner[0].evaluate(batch);
        };
        let stacks = stacks.as_list::<i32>();
        // A batch holds each name once, so equal stacks have equal views.
        let names = stacks.values().as_string_view();
        let (mut known, mut firsts) = (HashMap::default(), Vec::new());
        let index = |(row, ends): (usize, &[i32])| {
            let views = stacks
                .is_valid(row)
                .then(|| &names.views()[ends[0] as usize..ends[1] as usize]);
            *known.entry(views).or_insert_with(|| {
                firsts.push(row as u32);
                firsts.len() as u32 - 1
            })
        };
        let indexes =
            UInt32Array::from_iter_values(stacks.value_offsets().windows(2).enumerate().map(index));
        if names.null_count() > 0 || firsts.len() == indexes.len() {
            return self.inner[0].evaluate(batch);
        }
        // The other columns are not read, and only keep their places.
        let (count, mut columns) = (
            firsts.len(),
            batch.slice(0, firsts.len()).columns().to_vec(),
        );
        columns[self.column] = take(stacks, &UInt32Array::from(firsts), None)?;
        let values = self.inner[0].evaluate(&RecordBatch::try_new(batch.schema(), columns)?)?;
        Ok(take(&values.into_array(count)?, &indexes, None)?.into())
    }

    fn children(&self) -> Vec<&Expr> {
        self.inner.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Expr>) -> Result<Expr> {
        // A CASE narrows the batch, and numbers the columns again.
        let inner = children.remove(0);
        Ok(match collect_columns(&inner).iter().next() {
            Some(stack) => Arc::new(Self {
                column: stack.index(),
                inner: [inner],
            }),
            None => inner,
        })
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner[0].fmt_sql(f)
    }
}
