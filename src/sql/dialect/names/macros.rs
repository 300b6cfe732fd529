//! A user's macros: expressions and selects with parameters, which are spelled out where they are called.

use std::{collections::BTreeMap, ops::ControlFlow};

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, LambdaFunctionParameter,
    MacroArg, MacroDefinition, ObjectName, OneOrManyWithParens, Query, Spanned, Statement,
    TableFactor, Visit, VisitMut, Visitor,
};

use super::columns::qualifier_of;
use crate::sql::{
    dialect::{
        expressions::{
            lambdas::{bind, join_dotted_names, parameters_of},
            syntax::{MAX_NODES, node_count, normalized},
        },
        parse::{
            nodes::{operand, quoted},
            visit::visit_expressions_mut,
        },
    },
    text::diagnose::Fault,
};

const MAX_NESTING: usize = 16;

#[derive(Clone)]
struct Macro {
    parameters: Vec<MacroArg>,
    body: MacroDefinition,
}

/// By name.
#[derive(Clone, Default)]
pub struct Macros(BTreeMap<String, Macro>);

fn plain(name: &ObjectName) -> String {
    name.0
        .iter()
        .filter_map(|part| part.as_ident())
        .map(normalized)
        .collect::<Vec<_>>()
        .join(".")
}

impl Macros {
    pub fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    /// Carries out CREATE MACRO and DROP MACRO. Gives false for any other statement.
    pub fn change(&mut self, statement: &Statement) -> Result<bool, Fault> {
        match statement {
            Statement::CreateMacro {
                or_replace,
                name,
                args,
                definition,
                ..
            } => {
                if !or_replace && self.0.contains_key(&plain(name)) {
                    return Err(Fault::at(
                        name.span(),
                        format!("the macro {name} exists; write CREATE OR REPLACE"),
                    ));
                }
                let (parameters, mut body) = (args.clone().unwrap_or_default(), definition.clone());
                make_private(&mut body, &plain(name));
                self.0.insert(plain(name), Macro { parameters, body });
            }
            Statement::DropFunction(drop) => {
                for name in drop.func_desc.iter().map(|dropped| &dropped.name) {
                    if self.0.remove(&plain(name)).is_none() && !drop.if_exists {
                        return Err(Fault::at(name.span(), format!("there is no macro {name}")));
                    }
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Spells out a call of a macro, with all that it calls. `table` names the one relation of the select, if it has one.
    pub fn expand(&self, expr: &mut Expr, table: Option<&Ident>) -> Result<(), Fault> {
        self.expand_within(expr, table, 0)
    }

    fn expand_within(
        &self,
        expr: &mut Expr,
        table: Option<&Ident>,
        depth: usize,
    ) -> Result<(), Fault> {
        let Expr::Function(call) = expr else {
            return Ok(());
        };
        let (Some(found), FunctionArguments::List(given)) =
            (self.0.get(&plain(&call.name)), &call.args)
        else {
            return Ok(());
        };
        let refuse = |why: &str| {
            Err(Fault::at(
                call.name.span(),
                format!("the macro {} {why}", call.name),
            ))
        };
        let mut body = match &found.body {
            MacroDefinition::Table(_) => return refuse("is a table; put it after FROM"),
            _ if depth >= MAX_NESTING => return refuse("calls itself, or too many others"),
            _ if call.filter.is_some()
                || call.over.is_some()
                || given.duplicate_treatment.is_some()
                || !given.clauses.is_empty() =>
            {
                return refuse(
                    "takes no DISTINCT, ORDER BY, FILTER or OVER; put those in its definition",
                );
            }
            MacroDefinition::Expr(body) => body.clone(),
        };
        let mut values = found.values(&call.name, &given.args)?;
        let inner = Subqueries::of(&body);
        for (_, value) in values
            .iter_mut()
            .filter(|(name, _)| inner.names.contains(name))
        {
            if !qualify(value, table, &inner.relations) {
                return refuse(
                    "has a subquery, which would take this argument's columns for its own; give the table an alias, and write ALIAS.column",
                );
            }
        }
        bind(&mut body, &values);
        let check_size = |body: &Expr| match node_count(body) {
            ..=MAX_NODES => Ok(()),
            _ => refuse(&format!(
                "has more than the limit of {MAX_NODES} parts once it is spelled out"
            )),
        };
        check_size(&body)?;
        let outcome = visit_expressions_mut(&mut body, |part| {
            self.expand_within(part, table, depth + 1)
                .map_or_else(ControlFlow::Break, ControlFlow::Continue)
        });
        outcome.break_value().map_or(Ok(()), Err)?;
        check_size(&body)?;
        *expr = operand(body);
        Ok(())
    }

    /// The select that a relation stands for, if it calls a macro.
    pub fn select(&self, relation: &TableFactor) -> Result<Option<Box<Query>>, Fault> {
        let TableFactor::Table {
            name,
            args: Some(given),
            ..
        } = relation
        else {
            return Ok(None);
        };
        let Some(
            found @ Macro {
                body: MacroDefinition::Table(select),
                ..
            },
        ) = self.0.get(&plain(name))
        else {
            return Ok(None);
        };
        let mut select = select.clone();
        bind(&mut select, &found.values(name, &given.args)?);
        Ok(Some(select))
    }
}

impl Macro {
    /// Each parameter's value in a call.
    fn values(
        &self,
        name: &ObjectName,
        given: &[FunctionArg],
    ) -> Result<Vec<(String, Expr)>, Fault> {
        let mut values: Vec<_> = self
            .parameters
            .iter()
            .map(|it| (normalized(&it.name), it.default_expr.clone()))
            .collect();
        let usage = || {
            let parameters: Vec<_> = self.parameters.iter().map(ToString::to_string).collect();
            Fault::at(
                name.span(),
                format!("write {name}({})", parameters.join(", ")),
            )
        };
        for (place, argument) in given.iter().enumerate() {
            let (parameter, value) = match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => {
                    (values.get_mut(place), value)
                }
                FunctionArg::Named {
                    name,
                    arg: FunctionArgExpr::Expr(value),
                    ..
                } => (
                    values
                        .iter_mut()
                        .find(|(known, _)| *known == normalized(name)),
                    value,
                ),
                _ => return Err(usage()),
            };
            parameter.ok_or_else(usage)?.1 = Some(value.clone());
        }
        values
            .into_iter()
            .map(|(name, value)| Ok((name, value.ok_or_else(usage)?)))
            .collect()
    }
}

/// Renames the parameters of the body's lambdas, so that they hide no name in an argument.
fn make_private(body: &mut impl VisitMut, owner: &str) {
    _ = visit_expressions_mut(body, |part| {
        if let Expr::Lambda(lambda) = part {
            let private = |name: &str| quoted(&format!("{name} of {owner}"));
            let renamed = |name: String| (name.clone(), Expr::Identifier(private(&name)));
            let names: Vec<_> = parameters_of(lambda).into_iter().map(renamed).collect();
            bind(&mut lambda.body, &names);
            let parameters = lambda
                .params
                .iter()
                .zip(&names)
                .map(|(parameter, (name, _))| LambdaFunctionParameter {
                    name: private(name),
                    ..parameter.clone()
                });
            lambda.params = OneOrManyWithParens::Many(parameters.collect());
        }
        ControlFlow::<()>::Continue(())
    });
}

/// What the subqueries of an expression mention.
#[derive(Default)]
struct Subqueries {
    depth: usize,
    names: Vec<String>,
    relations: Vec<String>,
}

impl Subqueries {
    fn of(expr: &Expr) -> Self {
        let mut found = Self::default();
        _ = Visit::visit(expr, &mut found);
        found
    }
}

impl Visitor for Subqueries {
    type Break = ();

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, relation: &TableFactor) -> ControlFlow<()> {
        self.relations
            .extend(qualifier_of(relation).map(normalized));
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        if let (Expr::Identifier(name), 1..) = (expr, self.depth) {
            self.names.push(normalized(name));
        }
        ControlFlow::Continue(())
    }
}

/// Writes each column of `value` with its table. Gives false if a subquery over `hiding` would still take one for its own.
fn qualify(value: &mut Expr, table: Option<&Ident>, hiding: &[String]) -> bool {
    // Without a relation nothing is hidden, and the names in an argument's own subquery are that one's business.
    if hiding.is_empty() || matches!(value, Expr::Subquery(_)) {
        return true;
    }
    let outcome = visit_expressions_mut(value, |part| {
        join_dotted_names(part);
        if let (Expr::Identifier(name), Some(table)) = (&*part, table) {
            *part = Expr::CompoundIdentifier(vec![table.clone(), name.clone()]);
        }
        match part {
            Expr::CompoundIdentifier(names) if hiding.contains(&normalized(&names[0])) => {
                ControlFlow::Break(())
            }
            Expr::Identifier(_) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    });
    outcome.is_continue()
}
