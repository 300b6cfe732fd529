//! The passes over a statement's syntax tree. They all run in one walk, in this order.
//!
//! | at | pass | must come |
//! | --- | --- | --- |
//! | entering a query | its WITH clause, one table after another | first, since the rest may name those tables |
//! | entering a select | PIVOT and short forms are spelled out, and columns named | before any expression changes, since a column is named as it was written |
//! | entering a relation | a macro, PIVOT or SUMMARIZE becomes a subquery | before the walk goes into that |
//! | entering an expression | a macro is spelled out, and operators on bits are regrouped | while the whole call or chain is in view |
//! | leaving an expression | DuckDB's habits are respelled, IS DISTINCT FROM is regrouped, and types are set | after its operands |
//! | leaving a relation | its name is resolved, and a saved query is put in its place | after its arguments; the saved query gets a walk of its own |
//! | leaving a select | units follow aliases | after its relations have declared theirs |
//! | leaving a query | named windows, aliases, casts, USING, brackets around joins, and ORDER BY ALL | last, since these need the columns of every relation, and copy expressions |
//!
//! Each refusal comes where its node is first met.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, Expr, OrderBy, OrderByExpr, OrderByKind, Query, Select, SetExpr, TableFactor, VisitorMut,
};

use super::{
    pivot::Pivot,
    relations::{OpenSelect, Rewriter},
    summary,
};
use crate::sql::{
    dialect::{
        expressions::{casts, habits, lambdas, refusals, syntax, windows},
        names::{
            aliases,
            columns::{Relations, qualifier_of},
            joins,
            sources::{compared_events, is_choice},
            units, using,
        },
        parse::{nodes::derived, templates::expression},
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
        flow(order_by_all(query, &mut self.relations))?;
        units::keep_agreed(&query.body, &mut self.sources.units);
        self.close_query(query);
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Fault> {
        flow(self.spell_out_pivot(select))?;
        syntax::complete(select);
        syntax::name_columns(select);
        let only_table = match &select.from[..] {
            [only] if only.joins.is_empty() => qualifier_of(&only.relation).cloned(),
            _ => None,
        };
        self.open_selects.push(OpenSelect {
            written: select.projection.clone(),
            only_table,
        });
        flow(refusals::check_select(select))
    }

    fn post_visit_select(&mut self, _: &mut Select) -> ControlFlow<Fault> {
        if let Some(select) = self.open_selects.pop() {
            units::follow(&select.written, &mut self.sources.units);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Fault> {
        joins::name_unnested(factor);
        flow(self.spell_out_relation(factor))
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
        if self.is_in_users_text() {
            let table = self
                .open_selects
                .last()
                .and_then(|select| select.only_table.as_ref());
            flow(self.macros.expand(expr, table))?;
            self.sources.events.extend(compared_events(expr));
        }
        if is_choice(expr) {
            self.sources.chosen_events.extend(compared_events(expr));
        }
        syntax::regroup_as_in_c(expr);
        lambdas::join_dotted_names(expr);
        flow(refusals::check_call(
            expr,
            &self.scope.context,
            &self.macros.names(),
        ))
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Fault> {
        flow(refusals::check_relation(factor).and_then(|()| self.resolve(factor)))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Fault> {
        flow(habits::rewrite(expr))?;
        syntax::rewrite(expr, &self.scope.context);
        ControlFlow::Continue(())
    }
}

impl Rewriter<'_> {
    fn spell_out_pivot(&mut self, select: &mut Select) -> Result<(), Fault> {
        if let Some(pivot) = Pivot::of_select(select)
            && let SetExpr::Select(grouping) =
                *pivot.select(self.scope, &mut |it| self.ask(it))?.body
        {
            *select = *grouping;
        }
        Ok(())
    }

    fn spell_out_relation(&mut self, relation: &mut TableFactor) -> Result<(), Fault> {
        let subquery = if let Some(pivot) = Pivot::of_relation(relation) {
            pivot.select(self.scope, &mut |it| self.ask(it))?
        } else if let Some(summary) = summary::select(relation, &mut |it| self.ask(it))? {
            summary
        } else if self.is_in_users_text()
            && let Some(select) = self.macros.select(relation)?
        {
            self.count_inlined(&relation.to_string())?;
            select
        } else {
            return Ok(());
        };
        let alias = match relation {
            TableFactor::Table { name, alias, .. } => alias
                .take()
                .or(name.0[0].as_ident().cloned().map(syntax::alias)),
            TableFactor::Pivot { alias, .. } => alias.take(),
            _ => None,
        };
        *relation = derived(subquery, alias);
        Ok(())
    }
}

/// DataFusion sorts by all only where each column is a plain one, and not at all after a UNION.
fn order_by_all(query: &mut Query, relations: &mut Relations) -> Result<(), Fault> {
    if let Some(order) = &mut query.order_by
        && let OrderByKind::All(options) = order.kind
    {
        let count = relations.of_body(&query.body).len();
        if count == 0 {
            return Err(Fault::new(
                "ORDER BY ALL cannot tell the columns here; name them",
            ));
        }
        let key = |place: usize| OrderByExpr {
            expr: expression(&place.to_string(), &[]),
            options,
            with_fill: None,
        };
        order.kind = OrderByKind::Expressions((1..=count).map(key).collect());
    }
    Ok(())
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
            aliases::reuse(select, relations)?;
            casts::tell_apart(select, order.as_deref_mut());
            using::resolve(select, order, relations)?;
            joins::bracket(select);
            Ok(())
        }
        SetExpr::SetOperation { left, right, .. } => {
            finish(relations, left, None).and_then(|()| finish(relations, right, None))
        }
        _ => Ok(()),
    }
}
