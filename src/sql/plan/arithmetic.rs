//! Arithmetic on addresses as in C: beside an unsigned operand, a signed one becomes unsigned.

use datafusion::{
    arrow::datatypes::DataType,
    common::{DFSchema, ScalarValue},
    error::Result,
    logical_expr::{
        Expr, ExprSchemable, cast, lit,
        planner::{ExprPlanner, PlannerResult, RawBinaryExpr},
    },
    sql::sqlparser::ast::BinaryOperator::*,
};

use crate::sql::{
    functions, functions::numbers::MIXED_INTEGERS, plan::guards::coercion::coerced_type,
};

#[derive(Debug)]
pub struct UnsignedArithmetic;

impl ExprPlanner for UnsignedArithmetic {
    fn plan_binary_op(
        &self,
        mut expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let is_arithmetic = matches!(
            expr.op,
            Plus | Minus
                | Multiply
                | Divide
                | Modulo
                | BitwiseAnd
                | BitwiseOr
                | BitwiseXor
                | PGBitwiseXor
                | PGBitwiseShiftLeft
                | PGBitwiseShiftRight
        );
        if is_arithmetic
            && let Some(types) =
                settle_type(&mut expr.left, schema).zip(settle_type(&mut expr.right, schema))
        {
            let types = <[DataType; 2]>::from(types);
            let is_unsigned =
                |kind: &DataType| *kind == DataType::UInt64 || *kind == MIXED_INTEGERS;
            let wraps = types.iter().any(is_unsigned)
                && types
                    .iter()
                    .all(|kind| kind.is_integer() || is_unsigned(kind));
            let is_huge =
                |operand: &Expr| matches!(operand, Expr::Literal(ScalarValue::Decimal128(..), _));
            let wraps = wraps && !is_huge(&expr.left) && !is_huge(&expr.right);
            for (operand, kind) in [&mut expr.left, &mut expr.right]
                .into_iter()
                .zip(types)
                .filter(|_| wraps)
            {
                *operand = match std::mem::take(operand) {
                    Expr::Literal(ScalarValue::Int64(Some(value)), _) => lit(value.cast_unsigned()),
                    other if kind.is_unsigned_integer() => other,
                    other => functions::numbers::unsigned().call(vec![other]),
                };
            }
        }
        Ok(PlannerResult::Original(expr))
    }
}

/// The operand's final type. This adds a cast if the operand would report another type before analysis.
fn settle_type(operand: &mut Expr, schema: &DFSchema) -> Option<DataType> {
    let claimed = operand.get_type(schema).ok()?;
    // Arithmetic has been here already.
    if matches!(
        operand,
        Expr::BinaryExpr(_) | Expr::Column(_) | Expr::Literal(..)
    ) {
        return Some(claimed);
    }
    let actual = coerced_type(operand, schema).ok()?;
    if actual != claimed {
        *operand = cast(std::mem::take(operand), actual.clone());
    }
    Some(actual)
}
