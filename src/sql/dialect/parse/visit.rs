//! Calling a closure on each expression of a syntax tree.
//!
//! sqlparser's functions of these names compile the whole walk again for every closure, which took most of a
//! release build's time. These share one walk.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Visit, VisitMut, Visitor, VisitorMut};

struct Before<'a>(&'a mut dyn FnMut(&Expr) -> ControlFlow<()>);
struct After<'a>(&'a mut dyn FnMut(&mut Expr) -> ControlFlow<()>);

impl Visitor for Before<'_> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.0(expr)
    }
}

impl VisitorMut for After<'_> {
    type Break = ();

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        self.0(expr)
    }
}

/// Visits an expression before its parts.
pub fn visit_expressions<E>(
    node: &impl Visit,
    mut visit: impl FnMut(&Expr) -> ControlFlow<E>,
) -> ControlFlow<E> {
    let mut outcome = ControlFlow::Continue(());
    _ = node.visit(&mut Before(&mut |expr| {
        visit(expr).map_break(|value| outcome = ControlFlow::Break(value))
    }));
    outcome
}

/// Visits an expression after its parts.
pub fn visit_expressions_mut<E>(
    node: &mut impl VisitMut,
    mut visit: impl FnMut(&mut Expr) -> ControlFlow<E>,
) -> ControlFlow<E> {
    let mut outcome = ControlFlow::Continue(());
    _ = node.visit(&mut After(&mut |expr| {
        visit(expr).map_break(|value| outcome = ControlFlow::Break(value))
    }));
    outcome
}
