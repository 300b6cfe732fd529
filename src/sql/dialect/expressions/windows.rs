//! Writes each named window out where it is used.
//!
//! DataFusion would look for a subquery's windows in the outer select, and ignores the window that another extends.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Function, Ident, NamedWindowDefinition, NamedWindowExpr, OrderBy, Select, VisitMut,
    WindowSpec, WindowType,
};

use super::syntax::normalized;
use crate::sql::{dialect::parse::visit::visit_expressions_mut, text::diagnose::Fault};

type Defined = [(String, WindowSpec)];

pub fn inline(select: &mut Select, order: Option<&mut OrderBy>) -> Result<(), Fault> {
    let mut defined = Vec::new();
    for NamedWindowDefinition(name, window) in std::mem::take(&mut select.named_window) {
        if find(&name, &defined).is_ok() {
            return Err(Fault::at(
                name.span,
                format!("the window {name} is defined twice"),
            ));
        }
        let spec = match window {
            NamedWindowExpr::NamedWindow(other) => find(&other, &defined)?,
            NamedWindowExpr::WindowSpec(spec) => extended(spec, &defined)?,
        };
        defined.push((normalized(&name), spec));
    }
    spell_out(&mut select.projection, &defined)?;
    spell_out(&mut select.qualify, &defined)?;
    spell_out(&mut select.distinct, &defined)?;
    order.map_or(Ok(()), |order| spell_out(order, &defined))
}

fn spell_out(node: &mut impl VisitMut, defined: &Defined) -> Result<(), Fault> {
    let outcome = visit_expressions_mut(node, |expr| {
        let Expr::Function(Function {
            over: Some(window), ..
        }) = expr
        else {
            return ControlFlow::Continue(());
        };
        let spec = match &*window {
            WindowType::NamedWindow(name) => find(name, defined),
            WindowType::WindowSpec(spec) => extended(spec.clone(), defined),
        };
        spec.map(|spec| *window = WindowType::WindowSpec(spec))
            .map_or_else(ControlFlow::Break, ControlFlow::Continue)
    });
    outcome.break_value().map_or(Ok(()), Err)
}

fn find(name: &Ident, defined: &Defined) -> Result<WindowSpec, Fault> {
    let found = defined
        .iter()
        .find(|(known, _)| *known == normalized(name))
        .map(|(_, spec)| spec.clone());
    found.ok_or_else(|| {
        Fault::at(
            name.span,
            format!("there is no window {name}; define it with WINDOW {name} AS (…)"),
        )
    })
}

fn extended(spec: WindowSpec, defined: &Defined) -> Result<WindowSpec, Fault> {
    let Some(name) = &spec.window_name else {
        return Ok(spec);
    };
    let base = find(name, defined)?;
    if (!spec.partition_by.is_empty() && !base.partition_by.is_empty())
        || (!spec.order_by.is_empty() && !base.order_by.is_empty())
        || (spec.window_frame.is_some() && base.window_frame.is_some())
    {
        return Err(Fault::at(
            name.span,
            format!("a window can only add the parts that {name} lacks; write it out"),
        ));
    }
    Ok(WindowSpec {
        window_name: None,
        partition_by: [base.partition_by, spec.partition_by].concat(),
        order_by: [base.order_by, spec.order_by].concat(),
        window_frame: spec.window_frame.or(base.window_frame),
    })
}
