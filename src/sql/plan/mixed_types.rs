//! Operands that people put together and DataFusion does not: an interval beside nanoseconds, and a slice of text.

use datafusion::{
    arrow::datatypes::{DataType, TimeUnit},
    common::{DFSchema, ScalarValue, tree_node::Transformed},
    error::Result,
    logical_expr::{
        Expr, ExprSchemable, GetFieldAccess, WindowFrameBound, cast, lit,
        planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr},
    },
    sql::sqlparser::ast::BinaryOperator::*,
};

use super::expressions::Typer;
use crate::sql::functions::{
    stand_ins::slice_text,
    times::{integers, is_interval, nanoseconds},
};

#[derive(Debug)]
pub struct MixedTypes;

impl ExprPlanner for MixedTypes {
    fn plan_binary_op(
        &self,
        mut expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        if matches!(
            expr.op,
            Plus | Minus | Multiply | Divide | Modulo | Eq | NotEq | Lt | LtEq | Gt | GtEq
        ) && let (Ok(left), Ok(right)) =
            (expr.left.get_type(schema), expr.right.get_type(schema))
        {
            for (operand, own, other) in [
                (&mut expr.left, &left, &right),
                (&mut expr.right, &right, &left),
            ] {
                let is_ratio = matches!(expr.op, Divide | Modulo) && is_interval(other);
                if is_interval(own) && (other.is_numeric() || is_ratio) {
                    *operand = nanoseconds().call(vec![std::mem::take(operand)]);
                } else if own.is_integer()
                    && matches!((other, &expr.op), (DataType::Timestamp(..), Plus | Minus))
                {
                    let integer = cast(std::mem::take(operand), DataType::Int64);
                    *operand = cast(integer, DataType::Duration(TimeUnit::Nanosecond));
                }
            }
        }
        Ok(PlannerResult::Original(expr))
    }

    fn plan_field_access(
        &self,
        access: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        let ends: [&Expr; 2] = match &access.field_access {
            _ if !access
                .expr
                .get_type(schema)
                .is_ok_and(|kind| kind.is_string()) =>
            {
                return Ok(PlannerResult::Original(access));
            }
            GetFieldAccess::ListIndex { key } => [key, key],
            GetFieldAccess::ListRange {
                start,
                stop,
                stride,
            } if **stride == lit(1i64) => [start, stop],
            _ => return Ok(PlannerResult::Original(access)),
        };
        let arguments = [&access.expr, ends[0], ends[1]].map(Expr::clone);
        Ok(PlannerResult::Planned(slice_text().call(arguments.into())))
    }
}

/// Gives a window's RANGE in nanoseconds where it is an interval and the order is by integers.
pub fn range_in_nanoseconds(expr: Expr, type_of: &Typer) -> Result<Transformed<Expr>> {
    let Expr::WindowFunction(mut call) = expr else {
        return Ok(Transformed::no(expr));
    };
    let key = call
        .params
        .order_by
        .first()
        .and_then(|key| type_of(&key.expr));
    let (frame, mut is_changed) = (&mut call.params.window_frame, false);
    for bound in [&mut frame.start_bound, &mut frame.end_bound] {
        // Until it is coerced, each bound is text.
        if let WindowFrameBound::Preceding(length) | WindowFrameBound::Following(length) = bound
            && matches!(length, ScalarValue::Utf8(Some(text)) if text.ends_with(char::is_alphabetic))
            && key.as_ref().is_some_and(DataType::is_integer)
        {
            *length = integers(&length.to_array()?)?.value(0).to_string().into();
            is_changed = true;
        }
    }
    Ok(Transformed::new_transformed(
        Expr::WindowFunction(call),
        is_changed,
    ))
}
