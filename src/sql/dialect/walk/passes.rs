//! The passes over a statement's syntax tree. They all run in one walk, in this order.
//!
//! | at | pass | must come |
//! | --- | --- | --- |
//! | entering a query | its WITH clause, one table after another | first, since the rest may name those tables |
//! | entering a select | short forms are spelled out, and columns named | before any expression changes, since a column is named as it was written |
//! | entering an expression | operators on bits are regrouped | while the whole chain is in view |
//! | leaving an expression | IS DISTINCT FROM is regrouped, and types are set | after its operands |
//! | leaving a relation | its name is resolved, and a saved query is put in its place | after its arguments; the saved query gets a walk of its own |
//! | leaving a select | units follow aliases | after its relations have declared theirs |
//! | leaving a query | named windows, casts, and then USING | last, since USING needs the columns of every relation, and copies expressions |
//!
//! Each refusal comes where its node is first met.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, Expr, OrderBy, Query, Select, SetExpr, TableFactor, VisitorMut,
};

use super::relations::Rewriter;
use crate::sql::{
    dialect::{
        expressions::{casts, refusals, syntax, windows},
        names::{columns::Relations, sources::compared_events, using},
    },
    text::diagnose::Fault,
};

fn flow(outcome: Result<(), Fault>) -> ControlFlow<Fault> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl VisitorMut for Rewriter<'_> {
    type Break = Fault;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Fault> {
        flow(refusals::check_set_operations(&query.body))?;
        flow(self.open_query(query))
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Fault> {
        flow(finish(
            &self.relations,
            &mut query.body,
            query.order_by.as_mut(),
        ))?;
        self.close_query(query);
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Fault> {
        syntax::complete(select);
        syntax::name_columns(select);
        flow(refusals::check_select(select))
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Fault> {
        self.sources.follow_aliases(select);
        ControlFlow::Continue(())
    }

    fn pre_visit_statement(&mut self, statement: &mut ast::Statement) -> ControlFlow<Fault> {
        // All that a user creates is temporary.
        match statement {
            ast::Statement::CreateTable(table) => {
                table.temporary = false;
                let short = table
                    .columns
                    .iter_mut()
                    .filter(|column| syntax::is_short_whole_decimal(&column.data_type));
                short.for_each(|column| column.data_type = syntax::WHOLE_DECIMAL);
            }
            ast::Statement::CreateView(view) => view.temporary = false,
            _ => {}
        }
        flow(refusals::check_statement(statement))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Fault> {
        syntax::regroup_as_in_c(expr);
        if self.is_in_users_text() {
            self.sources.events.extend(compared_events(expr));
        }
        flow(refusals::check_call(expr, &self.scope.context))
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Fault> {
        flow(refusals::check_relation(factor).and_then(|()| self.resolve(factor)))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Fault> {
        syntax::rewrite(expr, &self.scope.context);
        ControlFlow::Continue(())
    }
}

/// The rewrites that need a select together with its ORDER BY.
fn finish(
    relations: &Relations,
    body: &mut SetExpr,
    mut order: Option<&mut OrderBy>,
) -> Result<(), Fault> {
    match body {
        SetExpr::Select(select) => {
            windows::inline(select, order.as_deref_mut())?;
            casts::tell_apart(select, order.as_deref_mut());
            using::resolve(select, order, relations)
        }
        SetExpr::SetOperation { left, right, .. } => {
            finish(relations, left, None).and_then(|()| finish(relations, right, None))
        }
        _ => Ok(()),
    }
}
