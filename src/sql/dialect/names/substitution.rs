//! Puts values in the place of a select's own names, wherever no subquery or lambda gives the names another meaning.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, Select, SelectItem, VisitMut, VisitorMut};

use super::columns::{Relations, name_of};
use crate::sql::dialect::{
    expressions::{
        lambdas::{join_dotted_names, parameters_of},
        syntax::{has_part, normalized},
    },
    parse::nodes::operand,
};

/// Returns the places of the values that were used, once for each use.
pub fn substitute(
    node: &mut impl VisitMut,
    values: &[(String, Expr)],
    relations: &Relations,
) -> Vec<usize> {
    if values.is_empty() {
        return Vec::new();
    }
    let mut substitution = Substitution {
        values,
        relations: relations.clone(),
        inner: Vec::new(),
        used: Vec::new(),
    };
    _ = node.visit(&mut substitution);
    substitution.used
}

struct Substitution<'a> {
    values: &'a [(String, Expr)],
    relations: Relations<'a>,
    /// For each open subquery, select and lambda, the names that it takes for its own, and the relations defined outside it.
    inner: Vec<(Vec<String>, usize)>,
    used: Vec<usize>,
}

impl Substitution<'_> {
    fn own_names(&mut self, select: &Select) -> Vec<String> {
        let columns = select
            .from
            .iter()
            .flat_map(|joins| self.relations.of_joins(joins));
        // A relation of the same name as an outer one hides that one's columns.
        let names = columns.flat_map(|(side, name)| [side.map(|side| side + "."), Some(name)]);
        names.flatten().collect()
    }

    /// Whether the expression would mean something else here than outside.
    fn captures(&self, expr: &Expr) -> bool {
        has_part(expr, |part| {
            let name = match part {
                Expr::Identifier(name) => normalized(name),
                Expr::CompoundIdentifier(names) => normalized(&names[0]) + ".",
                _ => return false,
            };
            self.inner.iter().any(|(own, _)| own.contains(&name))
        })
    }

    fn leave(&mut self) -> ControlFlow<()> {
        if let Some((_, defined)) = self.inner.pop() {
            self.relations.defined.truncate(defined);
        }
        ControlFlow::Continue(())
    }
}

impl VisitorMut for Substitution<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        let defined = self.relations.defined.len();
        self.relations.enter(query);
        // Its ORDER BY lies outside its select.
        let mut own = Vec::new();
        if let Some(select) = query.body.as_select().filter(|_| query.order_by.is_some()) {
            own = self.own_names(select);
            let is_renamed = |item: &&SelectItem| matches!(item, SelectItem::ExprWithAlias { .. });
            own.extend(
                select
                    .projection
                    .iter()
                    .filter(is_renamed)
                    .filter_map(name_of),
            );
        }
        self.inner.push((own, defined));
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.leave()
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        let own = self.own_names(select);
        self.inner.push((own, self.relations.defined.len()));
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, _: &mut Select) -> ControlFlow<()> {
        self.leave()
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        join_dotted_names(expr);
        if let Expr::Lambda(lambda) = expr {
            self.inner
                .push((parameters_of(lambda), self.relations.defined.len()));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        let place = match expr {
            Expr::Lambda(_) => return self.leave(),
            Expr::Identifier(name) => self
                .values
                .iter()
                .position(|(known, _)| *known == normalized(name)),
            _ => None,
        };
        if let Some(place) = place
            && !self.captures(expr)
            && !self.captures(&self.values[place].1)
        {
            *expr = operand(self.values[place].1.clone());
            self.used.push(place);
        }
        ControlFlow::Continue(())
    }
}
