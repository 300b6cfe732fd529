//! A tracepoint's enum or flags, compared with a name, are compared by their names: `prev_state = 'D'`.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, OrderBy, Query, Select, Spanned, VisitMut, VisitorMut,
};

use super::columns::{Qualified, Relations};
use crate::{
    sql::{
        dialect::{
            expressions::syntax::normalized,
            parse::nodes::{as_text, quoted},
        },
        text::diagnose::Fault,
    },
    tables::{catalog::open_tables::OpenTables, schema::tracepoint::NAME_SUFFIX},
};

/// How many of a field's names an error lists.
const LISTED: usize = 12;

pub fn compare_by_name(
    select: &mut Select,
    order: Option<&mut OrderBy>,
    relations: &Relations,
) -> Result<(), Fault> {
    let catalog = &relations.scope.catalog;
    if catalog
        .tables
        .iter()
        .all(|table| table.tracepoint.is_none())
    {
        return Ok(());
    }
    let columns = relations.clone().of_from(select).unwrap_or_default();
    let mut comparisons = Comparisons {
        catalog,
        columns,
        depth: 0,
    };
    let outcome = match select.visit(&mut comparisons) {
        ControlFlow::Continue(()) if let Some(order) = order => order.visit(&mut comparisons),
        outcome => outcome,
    };
    outcome.break_value().map_or(Ok(()), Err)
}

struct Comparisons<'a> {
    catalog: &'a OpenTables,
    columns: Vec<Qualified>,
    /// How many subqueries are open. They have had their own turn.
    depth: usize,
}

impl Comparisons<'_> {
    /// Makes `field` read its names if one of `others` is text. With `is_whole`, that text must be made of its names.
    fn compare(&self, field: &mut Expr, others: &[&Expr], is_whole: bool) -> Result<(), Fault> {
        let (side, name) = match field {
            Expr::Identifier(name) => (None, name),
            Expr::CompoundIdentifier(parts) => match &mut parts[..] {
                [.., side, name] => (Some(normalized(side)), name),
                _ => return Ok(()),
            },
            _ => return Ok(()),
        };
        let (own, named) = (normalized(name), normalized(name) + NAME_SUFFIX);
        let texts = others
            .iter()
            .filter_map(|other| Some((as_text(other)?, other.span())));
        let texts: Vec<_> = texts
            .filter(|(text, _)| text.trim().parse::<i128>().is_err())
            .collect();
        let has_both = self.columns.iter().any(|(of, column)| {
            *column == named
                && (side.is_none() || *of == side)
                && self.columns.contains(&(of.clone(), own.clone()))
        });
        let known = if has_both {
            self.names_in(&named)
        } else {
            Vec::new()
        };
        if texts.is_empty() || known.is_empty() {
            return Ok(());
        }
        let is_unknown = |text: &str| {
            is_whole && !text.is_empty() && !known.iter().any(|name| text.contains(name))
        };
        if let Some((text, span)) = texts.into_iter().find(|(text, _)| is_unknown(text)) {
            let more = if known.len() > LISTED { ", …" } else { "" };
            let listed = known[..known.len().min(LISTED)].join(", ");
            return Err(Fault::at(
                span,
                format!("{own} has no value '{text}'; it has {listed}{more}"),
            ));
        }
        *name = quoted(&named);
        Ok(())
    }

    fn names_in(&self, column: &str) -> Vec<&str> {
        let columns = self.catalog.tables.iter().flat_map(|table| &table.columns);
        let mut names = Vec::new();
        for name in columns
            .filter(|info| info.name == column)
            .flat_map(|info| &info.value_names)
        {
            names.extend((!names.contains(&&**name)).then_some(&**name));
        }
        names
    }
}

impl VisitorMut for Comparisons<'_> {
    type Break = Fault;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Fault> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Fault> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Fault> {
        use BinaryOperator::*;
        let outcome = match expr {
            _ if self.depth > 0 => Ok(()),
            Expr::BinaryOp {
                left,
                op: Eq | NotEq,
                right,
            }
            | Expr::IsDistinctFrom(left, right)
            | Expr::IsNotDistinctFrom(left, right) => self
                .compare(left, &[right], true)
                .and_then(|()| self.compare(right, &[left], true)),
            Expr::InList { expr, list, .. } => self.compare(expr, &Vec::from_iter(&*list), true),
            Expr::Case {
                operand: Some(field),
                conditions,
                ..
            } => self.compare(
                field,
                &Vec::from_iter(conditions.iter().map(|when| &when.condition)),
                true,
            ),
            Expr::Like {
                expr: field,
                pattern,
                ..
            }
            | Expr::ILike {
                expr: field,
                pattern,
                ..
            }
            | Expr::BinaryOp {
                left: field,
                op: PGRegexMatch | PGRegexNotMatch,
                right: pattern,
            } => self.compare(field, &[pattern], false),
            _ => Ok(()),
        };
        outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}
