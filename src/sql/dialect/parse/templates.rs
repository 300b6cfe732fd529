//! Syntax trees from SQL of our own, in which `$1`, `$2` and so on stand for parts of the user's.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::{
    ast::{Expr, Query, SetExpr, TableWithJoins, Value, VisitMut},
    parser::{Parser, ParserError},
    tokenizer::{TokenWithSpan, Tokenizer},
};

use super::{grammar::Grammar, nodes::operand, visit::visit_expressions_mut};

fn filled<Node: VisitMut>(
    template: &str,
    parts: &[&Expr],
    parse: impl FnOnce(&mut Parser<'static>) -> Result<Node, ParserError>,
) -> Node {
    // Without places, no error points into the template.
    let tokens = Tokenizer::new(&Grammar, template)
        .tokenize()
        .expect("a template is SQL");
    let tokens = tokens.into_iter().map(TokenWithSpan::wrap).collect();
    let mut parser = Parser::new(&Grammar).with_tokens_with_locations(tokens);
    let mut node = parse(&mut parser).expect("a template is SQL");
    _ = visit_expressions_mut(&mut node, |expr| {
        if let Expr::Value(literal) = expr
            && let Value::Placeholder(name) = &literal.value
            && let Ok(number) = name[1..].parse::<usize>()
        {
            *expr = operand(parts[number - 1].clone());
        }
        ControlFlow::<()>::Continue(())
    });
    node
}

pub fn expression(template: &str, parts: &[&Expr]) -> Expr {
    filled(template, parts, Parser::parse_expr)
}

/// A select whose template has no FROM, and which then reads `from`.
pub fn select_from(template: &str, parts: &[&Expr], from: &[TableWithJoins]) -> Box<Query> {
    let mut query = filled(template, parts, Parser::parse_query);
    if let SetExpr::Select(select) = &mut *query.body {
        select.from = from.to_vec();
    }
    query
}
