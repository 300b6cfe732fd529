//! An alias can be used in the later columns of its select, and after WHERE. A column of the same name comes first.

use datafusion::{
    execution::FunctionRegistry,
    logical_expr::Volatility,
    sql::sqlparser::ast::{Expr, Select, SelectItem, Visit, VisitMut},
};

use super::{
    columns::{Relations, name_of},
    substitution::substitute,
};
use crate::{
    names::claim,
    sql::{
        dialect::{
            expressions::syntax::{MAX_NODES, function_name, has_part, node_count, normalized},
            parse::nodes::quoted,
        },
        text::diagnose::Fault,
    },
};

pub fn reuse(select: &mut Select, relations: &Relations) -> Result<(), Fault> {
    let columns = mentions_alias(select).then(|| relations.clone().of_from(select));
    let Some(columns) = columns.flatten() else {
        return Ok(());
    };
    let mut taken = select.projection.iter().filter_map(name_of).collect();
    let mut values = Vec::<(String, Expr)>::new();
    for item in &mut select.projection {
        if let (Some(name), SelectItem::UnnamedExpr(expr @ Expr::Identifier(_))) =
            (name_of(item), &*item)
            && values.iter().any(|(known, _)| *known == name)
        {
            let alias = quoted(&claim(&name, '_', &mut taken));
            *item = SelectItem::ExprWithAlias {
                expr: expr.clone(),
                alias,
            };
        }
        spell_out(item, &values, relations)?;
        if let SelectItem::ExprWithAlias { expr, alias } = item
            && columns
                .iter()
                .all(|(_, column)| *column != normalized(alias))
        {
            values.push((normalized(alias), expr.clone()));
        }
    }
    spell_out(&mut select.selection, &values, relations)
}

fn mentions_alias(select: &Select) -> bool {
    let mut aliases = Vec::new();
    for item in &select.projection {
        if mentions(item, &aliases) {
            return true;
        } else if let SelectItem::ExprWithAlias { alias, .. } = item {
            aliases.push(normalized(alias));
        }
    }
    mentions(&select.selection, &aliases)
}

fn mentions(node: &impl Visit, names: &[String]) -> bool {
    has_part(
        node,
        |part| matches!(part, Expr::Identifier(name) if names.contains(&normalized(name))),
    )
}

fn spell_out(
    node: &mut (impl Visit + VisitMut),
    values: &[(String, Expr)],
    relations: &Relations,
) -> Result<(), Fault> {
    let is_random = |part: &Expr| {
        let Expr::Function(call) = part else {
            return false;
        };
        let function = relations.scope.context.udf(&function_name(call));
        function.is_ok_and(|it| it.signature().volatility == Volatility::Volatile)
    };
    for used in substitute(node, values, relations) {
        let (name, value) = &values[used];
        if has_part(value, is_random) {
            return Err(Fault::new(format!(
                "{name} would have another value each time that it is used; select it in a subquery"
            )));
        } else if node_count(node) > MAX_NODES {
            return Err(Fault::new(format!(
                "with {name} spelled out, an expression has more than the limit of {MAX_NODES} parts; select it in a subquery"
            )));
        }
    }
    Ok(())
}
