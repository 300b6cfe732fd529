//! Rewrites of expressions after parsing, where DataFusion's own reading would surprise.

use std::ops::ControlFlow;

use datafusion::{
    execution::FunctionRegistry,
    sql::sqlparser::ast::{
        ArrayElemTypeDef, BinaryOperator, CastKind, DataType, ExactNumberInfo, Expr, Function,
        FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, GroupByWithModifier, Ident,
        JoinOperator, Select, SelectFlavor, SelectItem, TableAlias, UnaryOperator, Value, Visit,
    },
};

use foldhash::HashSet;

use crate::sql::dialect::parse::visit::visit_expressions;

/// DataFusion makes these unsigned, but only addresses and bit fields are.
const COUNTING_FUNCTIONS: [&str; 10] = [
    "row_number",
    "rank",
    "dense_rank",
    "ntile",
    "cardinality",
    "array_length",
    "array_ndims",
    "array_position",
    "approx_distinct",
    "regr_count",
];
const FUNCTIONS_WITH_COUNTS: [&str; 2] = ["array_dims", "array_positions"];
const CHOOSING_FUNCTIONS: [&str; 6] = ["coalesce", "nvl", "ifnull", "nullif", "greatest", "least"];

pub fn normalized(identifier: &Ident) -> String {
    if identifier.quote_style.is_some() {
        identifier.value.clone()
    } else {
        identifier.value.to_lowercase()
    }
}

pub fn function_name(call: &Function) -> String {
    call.name
        .0
        .iter()
        .filter_map(|part| part.as_ident())
        .map(normalized)
        .collect::<Vec<_>>()
        .join(".")
}

pub fn alias(name: Ident) -> TableAlias {
    TableAlias {
        explicit: true,
        name,
        columns: Vec::new(),
        at: None,
    }
}

/// Names each computed column by its SQL, and tells repeated names apart.
pub fn name_columns(select: &mut Select) {
    let mut taken = HashSet::default();
    for item in &mut select.projection {
        let (expr, is_column) = match &*item {
            SelectItem::UnnamedExpr(expr) => (
                expr,
                matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_)),
            ),
            _ => continue,
        };
        let text = expr.to_string();
        let name = crate::names::claim(&text, '_', &mut taken);
        if !is_column || name != text {
            *item = SelectItem::ExprWithAlias {
                expr: expr.clone(),
                alias: Ident::with_quote('"', name),
            };
        }
    }
}

/// Spells out the short forms that DataFusion would refuse or pass over: a bare FROM, SEMI and ANTI JOIN, and
/// GROUP BY … WITH ROLLUP.
pub fn complete(select: &mut Select) {
    if select.flavor == SelectFlavor::FromFirstNoSelect {
        select.flavor = SelectFlavor::Standard;
        select.projection = vec![SelectItem::Wildcard(Default::default())];
    }
    for join in select.from.iter_mut().flat_map(|chain| &mut chain.joins) {
        match &join.join_operator {
            JoinOperator::Semi(on) => join.join_operator = JoinOperator::LeftSemi(on.clone()),
            JoinOperator::Anti(on) => join.join_operator = JoinOperator::LeftAnti(on.clone()),
            _ => {}
        }
    }
    if let GroupByExpr::Expressions(keys, modifiers) = &mut select.group_by {
        let sets = match modifiers[..] {
            [GroupByWithModifier::Rollup] => Expr::Rollup,
            [GroupByWithModifier::Cube] => Expr::Cube,
            _ => return,
        };
        select.group_by = GroupByExpr::Expressions(
            vec![sets(keys.drain(..).map(|key| vec![key]).collect())],
            Vec::new(),
        );
    }
}

/// The parser lets the right side of IS [NOT] DISTINCT FROM take in all that follows, AND and OR too.
///
/// This regroups `a IS DISTINCT FROM (b AND c)` as `(a IS DISTINCT FROM b) AND c`.
fn regroup_distinctions(expr: &mut Expr) {
    use BinaryOperator::{And, Or};
    /// How loosely it binds, and its first operand.
    fn first_operand(expr: &mut Expr) -> Option<(u8, &mut Expr)> {
        use Expr::*;
        match expr {
            BinaryOp { op: Or, left, .. } => Some((3, left)),
            BinaryOp { op: And, left, .. } => Some((2, left)),
            IsDistinctFrom(first, _)
            | IsNotDistinctFrom(first, _)
            | IsNull(first)
            | IsNotNull(first)
            | IsTrue(first)
            | IsNotTrue(first)
            | IsFalse(first)
            | IsNotFalse(first)
            | IsUnknown(first)
            | IsNotUnknown(first) => Some((1, first)),
            _ => None,
        }
    }
    let (last, tightest) = match expr {
        Expr::IsDistinctFrom(_, last) | Expr::IsNotDistinctFrom(_, last) => (&mut **last, 1),
        Expr::UnaryOp {
            op: UnaryOperator::Not,
            expr: last,
        } => (&mut **last, 2),
        Expr::BinaryOp { op: And, right, .. } => (&mut **right, 3),
        _ => return,
    };
    let is_looser =
        |expr: &mut Expr| first_operand(expr).is_some_and(|(looseness, _)| looseness >= tightest);
    if !is_looser(last) {
        return;
    }
    let mut chain = std::mem::replace(last, Expr::value(Value::Null));
    let mut first = &mut chain;
    while is_looser(first) {
        let Some((_, operand)) = first_operand(first) else {
            return;
        };
        first = operand;
    }
    std::mem::swap(last, first);
    std::mem::swap(expr, first);
    *expr = chain;
}

/// How tightly C binds an operator on bits.
fn strength(op: &BinaryOperator) -> Option<usize> {
    use BinaryOperator::*;
    [BitwiseOr, BitwiseXor, BitwiseAnd]
        .iter()
        .position(|known| known == op)
        .or(matches!(op, PGBitwiseShiftLeft | PGBitwiseShiftRight).then_some(3))
}

/// The parser binds `&` tighter than a shift, so that `x >> 4 & 15` would shift by `4 & 15`.
pub fn regroup_as_in_c(expr: &mut Expr) {
    fn flatten(expr: Expr, operands: &mut Vec<Expr>, operators: &mut Vec<BinaryOperator>) {
        match expr {
            Expr::BinaryOp { left, op, right } if strength(&op).is_some() => {
                flatten(*left, operands, operators);
                operators.push(op);
                flatten(*right, operands, operators);
            }
            operand => operands.push(operand),
        }
    }
    if !matches!(expr, Expr::BinaryOp { op, .. } if strength(op).is_some()) {
        return;
    }
    let (mut operands, mut operators) = (Vec::new(), Vec::new());
    flatten(
        std::mem::replace(expr, Expr::value(Value::Null)),
        &mut operands,
        &mut operators,
    );
    while let Some((at, _)) = operators
        .iter()
        .enumerate()
        .min_by_key(|(_, op)| std::cmp::Reverse(strength(op)))
    {
        let (left, right) = (Box::new(operands.remove(at)), Box::new(operands.remove(at)));
        operands.insert(
            at,
            Expr::BinaryOp {
                left,
                op: operators.remove(at),
                right,
            },
        );
    }
    *expr = operands.remove(0);
}

fn cast(expr: &mut Expr, data_type: DataType) {
    let inner = Box::new(std::mem::replace(expr, Expr::value(Value::Null)));
    *expr = Expr::Cast {
        kind: CastKind::Cast,
        expr: inner,
        data_type,
        array: false,
        format: None,
    };
}

/// With a plain 0 beside an address, the common type would be a decimal. A small unsigned one fits any number.
fn narrow_literals<'a>(choices: impl Iterator<Item = &'a mut Expr>) {
    let (literals, others): (Vec<_>, Vec<_>) =
        choices.partition(|choice| matches!(choice, Expr::Value(_)));
    for literal in literals.into_iter().filter(|_| !others.is_empty()) {
        if matches!(literal, Expr::Value(value) if matches!(&value.value, Value::Number(digits, _) if digits.parse::<u32>().is_ok()))
        {
            cast(literal, DataType::IntUnsigned(None));
        }
    }
}

/// Whether `expr` may claim the type of a literal from [`narrow_literals`] until the plan is analyzed.
fn has_narrow_literal(expr: &Expr) -> bool {
    match expr {
        Expr::Nested(inner) => has_narrow_literal(inner),
        Expr::Case { .. } | Expr::Function(_) | Expr::Subquery(_) => has_part(expr, |part| {
            matches!(
                part,
                Expr::Cast {
                    data_type: DataType::IntUnsigned(None),
                    ..
                }
            )
        }),
        _ => false,
    }
}

/// 20 whole digits are the type in which addresses and signed numbers meet, and its arithmetic wraps. A user's own
/// decimals must never come to that, so they get the most digits.
pub const WHOLE_DECIMAL: DataType = DataType::Decimal(ExactNumberInfo::PrecisionAndScale(38, 0));

pub fn is_short_whole_decimal(data_type: &DataType) -> bool {
    use ExactNumberInfo::*;
    matches!(data_type, DataType::Decimal(digits) | DataType::Numeric(digits) if matches!(digits, Precision(..=20) | PrecisionAndScale(..=20, 0)))
}

/// `(operand op -1)`.
fn with_minus_one(operand: &Expr, op: BinaryOperator) -> Expr {
    Expr::Nested(Box::new(Expr::BinaryOp {
        left: Box::new(operand.clone()),
        op,
        right: Box::new(Expr::value(Value::Number("-1".into(), false))),
    }))
}

pub fn rewrite(expr: &mut Expr, functions: &dyn FunctionRegistry) {
    regroup_distinctions(expr);
    match expr {
        Expr::UnaryOp {
            op: UnaryOperator::BitwiseNot,
            expr: operand,
        } => *expr = with_minus_one(operand, BinaryOperator::BitwiseXor),
        // The planner refuses to negate what it takes for unsigned, but settles the type for a product.
        Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr: operand,
        } if has_narrow_literal(operand) => {
            *expr = with_minus_one(operand, BinaryOperator::Multiply)
        }
        Expr::Cast { data_type, .. } if is_short_whole_decimal(data_type) => {
            cast(expr, WHOLE_DECIMAL)
        }
        Expr::Case {
            conditions,
            else_result,
            ..
        } => {
            narrow_literals(
                conditions
                    .iter_mut()
                    .map(|when| &mut when.result)
                    .chain(else_result.as_deref_mut()),
            );
        }
        Expr::Function(function) => {
            let written = function_name(function);
            let name = functions
                .udf(&written)
                .map_or(written, |found| found.name().to_owned());
            if let (FunctionArguments::List(list), true) =
                (&mut function.args, CHOOSING_FUNCTIONS.contains(&&*name))
            {
                narrow_literals(list.args.iter_mut().filter_map(|argument| match argument {
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
                    _ => None,
                }));
            } else if COUNTING_FUNCTIONS.contains(&&*name) {
                cast(expr, DataType::BigInt(None));
            } else if FUNCTIONS_WITH_COUNTS.contains(&&*name) {
                cast(
                    expr,
                    DataType::Array(ArrayElemTypeDef::SquareBracket(
                        Box::new(DataType::BigInt(None)),
                        None,
                    )),
                );
            }
        }
        _ => {}
    }
}

/// Aliases and macros that build on one another can double an expression at each step.
pub const MAX_NODES: usize = 10_000;

pub fn node_count(node: &impl Visit) -> usize {
    count_parts(node, |_| true)
}

pub fn count_parts(node: &impl Visit, is_wanted: impl Fn(&Expr) -> bool) -> usize {
    let mut count = 0;
    _ = visit_expressions(node, |part| {
        count += usize::from(is_wanted(part));
        ControlFlow::<()>::Continue(())
    });
    count
}

pub fn has_part(node: &impl Visit, is_wanted: impl Fn(&Expr) -> bool) -> bool {
    let test = |part: &Expr| {
        if is_wanted(part) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    visit_expressions(node, test).is_break()
}
