//! Fault: DataFusion merges two IN lists of one value as if they were sets of constants. That overlooks a NULL on either
//! side, and items that are not constant. It also makes such lists out of `x = 1 OR x = 2`.
//!
//! Only the first list of a value is left for it to recognize.

use datafusion::{
    common::{
        Column,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    error::Result,
    logical_expr::{
        BinaryExpr, Expr, LogicalPlan, Operator, expr_rewriter::NamePreserver, utils::split_binary,
    },
    optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule},
};
use foldhash::HashSet;

use crate::sql::functions::stand_ins::{as_is, is_as_is};

pub const MISLED_RULE: &str = "simplify_expressions";

#[derive(Debug)]
pub struct KeepInListsApart;

impl OptimizerRule for KeepInListsApart {
    fn name(&self) -> &str {
        "keep_in_lists_apart"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        node: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let names = NamePreserver::new(&node);
        node.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(Tested::default()
                .visit(expr)?
                .update_data(|expr| name.restore(expr)))
        })
    }
}

/// The values that have a list so far. Two that read the same columns may yet be simplified into one.
#[derive(Default)]
struct Tested {
    by_columns: HashSet<Vec<Column>>,
    hidden: HashSet<Expr>,
}

/// The column of `column = …` or `… = column`.
fn compared_column(expr: &Expr) -> Option<&Column> {
    let Expr::BinaryExpr(BinaryExpr {
        left,
        op: Operator::Eq,
        right,
    }) = expr
    else {
        return None;
    };
    let column_in = |side: &'_ Expr| {
        Some(side.column_refs())
            .filter(|columns| columns.len() == 1)
            .is_some()
    };
    [left, right]
        .into_iter()
        .find(|side| column_in(side))?
        .column_refs()
        .into_iter()
        .next()
}

impl Tested {
    fn visit(&mut self, expr: Expr) -> Result<Transformed<Expr>> {
        match expr {
            Expr::InList(mut test) => {
                let value = self.distinguish(*test.expr)?;
                test.expr = Box::new(value.data);
                Transformed::new_transformed(Expr::InList(test), value.transformed)
                    .transform_data(|test| test.map_children(|part| self.visit(part)))
            }
            Expr::BinaryExpr(BinaryExpr {
                op: Operator::Or, ..
            }) => {
                let (mut compared, mut listed) = (HashSet::default(), HashSet::default());
                for column in split_binary(&expr, Operator::Or)
                    .into_iter()
                    .filter_map(compared_column)
                {
                    listed.extend(compared.replace(column).cloned());
                }
                listed.retain(|column| !self.by_columns.insert(vec![column.clone()]));
                self.visit_alternatives(expr, &listed)
            }
            _ => expr.map_children(|part| self.visit(part)),
        }
    }

    /// Equalities become a list only where one side is a bare column, so hiding the `repeated` ones is enough.
    fn visit_alternatives(
        &mut self,
        expr: Expr,
        repeated: &HashSet<Column>,
    ) -> Result<Transformed<Expr>> {
        if matches!(
            expr,
            Expr::BinaryExpr(BinaryExpr {
                op: Operator::Or,
                ..
            })
        ) {
            return expr.map_children(|part| self.visit_alternatives(part, repeated));
        }
        if !compared_column(&expr).is_some_and(|column| repeated.contains(column)) {
            return self.visit(expr);
        }
        expr.map_children(|side| match side.any_column_refs() && !is_as_is(&side) {
            true => Ok(Transformed::yes(as_is(0, self.visit(side)?.data))),
            false => Ok(Transformed::no(side)),
        })
    }

    fn distinguish(&mut self, value: Expr) -> Result<Transformed<Expr>> {
        let mut columns: Vec<_> = value.column_refs().into_iter().cloned().collect();
        // A lambda's parameter varies as a column does.
        value.apply(|part| {
            if let Expr::LambdaVariable(parameter) = part {
                columns.push(Column::new_unqualified(&parameter.name));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        columns.sort();
        columns.dedup();
        let mut value = match is_as_is(&value) {
            false if columns.is_empty() || self.by_columns.insert(columns) => {
                return Ok(Transformed::no(value));
            }
            false => Transformed::yes(as_is(self.hidden.len(), value)),
            true => Transformed::no(value),
        };
        while !self.hidden.insert(value.data.clone()) {
            value = Transformed::yes(as_is(self.hidden.len(), value.data));
        }
        Ok(value)
    }
}
