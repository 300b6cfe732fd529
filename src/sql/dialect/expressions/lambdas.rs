//! Names that a lambda or a macro binds, and lambdas that also take an item's place.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{AccessExpr, Expr, LambdaFunction, VisitMut, VisitorMut};

use super::syntax::normalized;
use crate::sql::dialect::parse::{
    nodes::{self, call, column, operand, quoted, text},
    templates::expression,
    visit::visit_expressions_mut,
};

pub fn parameters_of(lambda: &LambdaFunction) -> Vec<String> {
    lambda
        .params
        .iter()
        .map(|parameter| normalized(&parameter.name))
        .collect()
}

/// The parser takes `t.stack[1]` for a member of `t`. This makes `t.stack` one name again.
pub fn join_dotted_names(expr: &mut Expr) {
    if let Expr::CompoundFieldAccess { root, access_chain } = expr
        && let Expr::Identifier(first) = &**root
    {
        let mut names = vec![first.clone()];
        names.extend(access_chain.iter().map_while(|step| match step {
            AccessExpr::Dot(Expr::Identifier(name)) => Some(name.clone()),
            _ => None,
        }));
        if names.len() > 1 {
            access_chain.drain(..names.len() - 1);
            **root = Expr::CompoundIdentifier(names);
        }
    }
}

/// DataFusion takes `item.member` for a table's column, even where `item` is the lambda's parameter.
pub fn name_members(lambda: &mut LambdaFunction) {
    let parameters = parameters_of(lambda);
    _ = visit_expressions_mut(&mut lambda.body, |part| {
        if let Expr::CompoundIdentifier(names) = part
            && parameters.contains(&normalized(&names[0]))
        {
            let member = |of, name| call("get_field", vec![of, text(&normalized(name))]);
            *part = names[1..]
                .iter()
                .fold(Expr::Identifier(names[0].clone()), member);
        }
        ControlFlow::<()>::Continue(())
    });
}

/// Puts each value in the place of its name, except within a lambda that has a parameter of that name.
pub fn bind(node: &mut impl VisitMut, values: &[(String, Expr)]) {
    _ = node.visit(&mut Binding {
        values,
        hidden: Vec::new(),
    });
}

struct Binding<'a> {
    values: &'a [(String, Expr)],
    hidden: Vec<Vec<String>>,
}

impl Binding<'_> {
    fn value_of(&self, name: &String) -> Option<Expr> {
        let (_, value) = self.values.iter().find(|(known, _)| known == name)?;
        (!self.hidden.iter().flatten().any(|hidden| hidden == name)).then(|| operand(value.clone()))
    }
}

impl VisitorMut for Binding<'_> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        join_dotted_names(expr);
        if let Expr::Lambda(lambda) = expr {
            self.hidden.push(parameters_of(lambda));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        match expr {
            Expr::Lambda(_) => _ = self.hidden.pop(),
            Expr::Identifier(name) if let Some(value) = self.value_of(&normalized(name)) => {
                *expr = value
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// DataFusion's lambdas take only the item. For `(item, place) -> …`, each item is paired with its place first.
pub fn with_places(function: &str, list: &Expr, lambda: &LambdaFunction) -> Option<Expr> {
    let [item, place] = <[String; 2]>::try_from(parameters_of(lambda)).ok()?;
    let name = format!("{item} at {place}");
    let part = |number| expression(&format!("get_field($1, '{number}')"), &[&column(&name)]);
    let mut body = (*lambda.body).clone();
    bind(&mut body, &[(item, part(1)), (place, part(2))]);
    let on_pair = |body| nodes::lambda(&[quoted(&name)], body);
    let pairs = expression(
        "arrays_zip($1, range(1, cast(array_length($1) as bigint) + 1))",
        &[list],
    );
    let result = call(function, vec![pairs, on_pair(body)]);
    Some(match function {
        "array_filter" => call("array_transform", vec![result, on_pair(part(1))]),
        _ => result,
    })
}
