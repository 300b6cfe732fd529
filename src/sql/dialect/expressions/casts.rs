//! DataFusion leaves casts out of its names for expressions, and so refuses `sum(x)` beside `sum(x::double)`.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    CaseWhen, Expr, GroupByExpr, OrderBy, Select, SelectItem, Value, VisitMut,
    helpers::attached_token::AttachedToken,
};

use foldhash::HashMap;

use crate::sql::dialect::parse::visit::{visit_expressions, visit_expressions_mut};

/// Where two calls or keys of a select differ only in casts, writes its casts so that their types show in the names.
pub fn tell_apart(select: &mut Select, order: Option<&mut OrderBy>) {
    let mut has_cast = false;
    let mut named: Vec<Expr> = Vec::new();
    let mut note = |expr: &Expr| {
        has_cast |= matches!(expr, Expr::Cast { .. });
        named.extend(matches!(expr, Expr::Function(_)).then(|| expr.clone()));
        ControlFlow::<()>::Continue(())
    };
    _ = visit_expressions(&select.projection, &mut note);
    _ = visit_expressions(&select.having, &mut note);
    _ = visit_expressions(&select.qualify, &mut note);
    order
        .iter()
        .for_each(|order| _ = visit_expressions(&**order, &mut note));
    if !has_cast {
        return;
    }
    if !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty()) {
        named.extend(select.projection.iter().filter_map(|item| match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                Some(expr.clone())
            }
            _ => None,
        }));
    }
    let mut by_name = HashMap::default();
    if named
        .iter()
        .all(|expr| *by_name.entry(without_casts(expr)).or_insert(expr) == expr)
    {
        return;
    }
    show_types(&mut select.projection);
    show_types(&mut select.group_by);
    show_types(&mut select.having);
    show_types(&mut select.qualify);
    order.into_iter().for_each(show_types);
}

fn without_casts(expr: &Expr) -> String {
    let mut bare = expr.clone();
    _ = visit_expressions_mut(&mut bare, |part| {
        match part {
            Expr::Cast { expr: inner, .. } | Expr::Nested(inner) => *part = (**inner).clone(),
            Expr::CompoundIdentifier(parts) => {
                *part = parts
                    .pop()
                    .map_or(Expr::value(Value::Null), Expr::Identifier)
            }
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
    bare.to_string().to_lowercase()
}

/// `CASE WHEN 'DOUBLE' IS NOT NULL THEN x::DOUBLE END`, which the optimizer turns into the cast again.
fn show_types(node: &mut impl VisitMut) {
    _ = visit_expressions_mut(node, |part| {
        if let Expr::Cast { data_type, .. } = part {
            let condition = Expr::IsNotNull(Box::new(Expr::value(Value::SingleQuotedString(
                data_type.to_string(),
            ))));
            let conditions = vec![CaseWhen {
                condition,
                result: part.clone(),
            }];
            let (case_token, end_token) = (AttachedToken::empty(), AttachedToken::empty());
            *part = Expr::Case {
                case_token,
                end_token,
                operand: None,
                conditions,
                else_result: None,
            };
        }
        ControlFlow::<()>::Continue(())
    });
}
