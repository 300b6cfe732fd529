//! Arithmetic on addresses as in C: beside an unsigned operand, a signed one becomes unsigned.

use datafusion::{
    arrow::datatypes::DataType,
    common::{DFSchema, ScalarValue},
    error::Result,
    logical_expr::{
        Expr, ExprSchemable, lit,
        planner::{ExprPlanner, PlannerResult, RawBinaryExpr},
    },
    sql::sqlparser::ast::BinaryOperator::*,
};

use super::functions;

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
        if is_arithmetic {
            let signed = match (expr.left.get_type(schema), expr.right.get_type(schema)) {
                (Ok(DataType::UInt64), Ok(other)) if other.is_signed_integer() => Some(&mut expr.right),
                (Ok(other), Ok(DataType::UInt64)) if other.is_signed_integer() => Some(&mut expr.left),
                _ => None,
            };
            if let Some(signed) = signed {
                *signed = match std::mem::take(signed) {
                    Expr::Literal(ScalarValue::Int64(Some(value)), _) => lit(value.cast_unsigned()),
                    other => functions::unsigned().call(vec![other]),
                };
            }
        }
        Ok(PlannerResult::Original(expr))
    }
}
