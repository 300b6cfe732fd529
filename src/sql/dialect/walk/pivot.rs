//! PIVOT, as a grouping with a filtered aggregate for each value.

use std::ops::ControlFlow;

use datafusion::{
    arrow::array::AsArray,
    sql::sqlparser::ast::{
        Expr, ExprWithAlias, GroupByExpr, PivotValueSource, Query, Select, SelectItem, SetExpr,
        TableFactor, TableWithJoins, Value,
    },
};
use foldhash::HashSet;

use super::summary::Ask;
use crate::{
    names::claim,
    sql::{
        dialect::{
            expressions::{
                habits::add_filter,
                refusals::is_aggregate,
                syntax::{function_name, normalized},
            },
            names::scope::Scope,
            parse::{
                forms::PIVOT_ON,
                nodes::{as_text, column, derived, quoted, text},
                templates::{expression, select_from},
                visit::{visit_expressions, visit_expressions_mut},
            },
        },
        text::diagnose::Fault,
    },
};

const MAX_COLUMNS: usize = 1000;

/// Which values of a key get a column.
enum Values {
    All,
    Listed(Vec<ExprWithAlias>),
    Selected(Box<Query>),
}

pub struct Pivot {
    from: Vec<TableWithJoins>,
    keys: Vec<(Expr, Values)>,
    aggregates: Vec<ExprWithAlias>,
    /// By default, all columns that are neither keys nor aggregated.
    groups: Option<Vec<Expr>>,
}

/// A name, and what holds for its rows.
type Heading = (String, Expr);

fn unaliased(expr: Expr) -> ExprWithAlias {
    ExprWithAlias { expr, alias: None }
}

impl Pivot {
    /// From the select that `PIVOT t ON …` is parsed as.
    pub fn of_select(select: &Select) -> Option<Self> {
        let [Expr::Identifier(marker), keys @ ..] = &select.cluster_by[..] else {
            return None;
        };
        let key = |key: &Expr| match key.clone() {
            Expr::InList {
                expr,
                list,
                negated: false,
            } => (
                *expr,
                Values::Listed(list.into_iter().map(unaliased).collect()),
            ),
            Expr::InSubquery {
                expr,
                subquery,
                negated: false,
            } => (*expr, Values::Selected(subquery)),
            other => (other, Values::All),
        };
        let aggregate = |item: &SelectItem| match item.clone() {
            SelectItem::UnnamedExpr(expr) => Some(unaliased(expr)),
            SelectItem::ExprWithAlias { expr, alias } => Some(ExprWithAlias {
                expr,
                alias: Some(alias),
            }),
            _ => None,
        };
        Some(Self {
            from: select.from.clone(),
            keys: keys.iter().map(key).collect(),
            aggregates: select
                .projection
                .iter()
                .map(aggregate)
                .collect::<Option<_>>()?,
            groups: match &select.group_by {
                GroupByExpr::Expressions(groups, _) if !groups.is_empty() => Some(groups.clone()),
                _ => None,
            },
        })
        .filter(|_| marker.value == PIVOT_ON)
    }

    /// From `t PIVOT (… FOR … IN (…))`.
    pub fn of_relation(relation: &TableFactor) -> Option<Self> {
        let TableFactor::Pivot {
            table,
            aggregate_functions,
            value_column,
            value_source,
            default_on_null,
            ..
        } = relation
        else {
            return None;
        };
        let values = match value_source.clone() {
            PivotValueSource::List(values) => Values::Listed(values),
            PivotValueSource::Any(_) => Values::All,
            PivotValueSource::Subquery(query) => Values::Selected(query),
        };
        let [key] = &value_column[..] else {
            return None;
        };
        Some(Self {
            from: vec![TableWithJoins {
                relation: (**table).clone(),
                joins: Vec::new(),
            }],
            keys: vec![(key.clone(), values)],
            aggregates: aggregate_functions.clone(),
            groups: match default_on_null {
                Some(Expr::Array(groups)) => Some(groups.elem.clone()),
                Some(_) => return None,
                None => None,
            },
        })
    }

    pub fn select(&self, scope: &Scope, ask: Ask) -> Result<Box<Query>, Fault> {
        let groups = match &self.groups {
            Some(groups) => groups.clone(),
            None => self.other_columns(ask)?,
        };
        let mut headings = vec![(String::new(), expression("true", &[]))];
        for (key, values) in &self.keys {
            let own = self.headings(key, values, ask)?;
            if headings.len() * own.len() * self.aggregates.len() > MAX_COLUMNS {
                return Err(Fault::new(format!(
                    "PIVOT would make more than the limit of {MAX_COLUMNS} columns; choose values with ON {key} IN (…), or filter first"
                )));
            }
            let combined = |(outer, holds): &Heading| {
                let combine = |(name, also): &Heading| {
                    (joined(outer, name), expression("$1 and $2", &[holds, also]))
                };
                own.iter().map(combine).collect::<Vec<_>>()
            };
            headings = headings.iter().flat_map(combined).collect();
        }
        let mut taken: HashSet<_> = groups.iter().filter_map(column_name).collect();
        let mut items: Vec<_> = groups
            .iter()
            .cloned()
            .map(SelectItem::UnnamedExpr)
            .collect();
        for (heading, condition) in &headings {
            for aggregate in &self.aggregates {
                let name = match &aggregate.alias {
                    Some(alias) => joined(heading, &normalized(alias)),
                    None if self.aggregates.len() == 1 && !self.keys.is_empty() => heading.clone(),
                    None => joined(
                        heading,
                        &aggregate
                            .expr
                            .to_string()
                            .replace("count(*)", "count_star()"),
                    ),
                };
                let expr = filtered(&aggregate.expr, condition, scope)?;
                items.push(SelectItem::ExprWithAlias {
                    expr,
                    alias: quoted(&claim(&name, '_', &mut taken)),
                });
            }
        }
        let mut query = select_from("select 1", &[], &self.from);
        if let SetExpr::Select(select) = &mut *query.body {
            (select.projection, select.group_by) =
                (items, GroupByExpr::Expressions(groups, Vec::new()));
        }
        Ok(query)
    }

    fn other_columns(&self, ask: Ask) -> Result<Vec<Expr>, Fault> {
        let mut used = Vec::new();
        for expr in self
            .keys
            .iter()
            .map(|(key, _)| key)
            .chain(self.aggregates.iter().map(|it| &it.expr))
        {
            _ = visit_expressions(expr, |part| {
                used.extend(column_name(part));
                ControlFlow::<()>::Continue(())
            });
        }
        let schema = ask(select_from("select * limit 0", &[], &self.from))?.schema();
        let names = schema.fields().iter().map(|field| field.name());
        Ok(names
            .filter(|name| !used.contains(name))
            .map(|name| column(name))
            .collect())
    }

    fn headings(&self, key: &Expr, values: &Values, ask: Ask) -> Result<Vec<Heading>, Fault> {
        let (value, from) = match values {
            Values::Listed(values) => {
                let heading = |ExprWithAlias { expr: value, alias }: &ExprWithAlias| {
                    // DuckDB reads a bare word here as text.
                    let value = if let Expr::Identifier(word) = value {
                        text(&word.value)
                    } else {
                        value.clone()
                    };
                    let own = as_text(&value).map_or_else(|| value.to_string(), Into::into);
                    let test = match &value {
                        Expr::Value(literal) if literal.value == Value::Null => "$1 is null",
                        _ => "$1 = $2",
                    };
                    (
                        alias.as_ref().map_or(own, normalized),
                        expression(test, &[key, &value]),
                    )
                };
                return Ok(values.iter().map(heading).collect());
            }
            Values::All => (key.clone(), self.from.clone()),
            Values::Selected(query) => {
                let from = vec![TableWithJoins {
                    relation: derived(query.clone(), None),
                    joins: Vec::new(),
                }];
                let schema = ask(select_from("select * limit 0", &[], &from))?.schema();
                (column(schema.field(0).name()), from)
            }
        };
        let question = format!(
            "select arrow_cast(cast($1 as text), 'Utf8') where $1 is not null group by $1 order by $1 limit {}",
            MAX_COLUMNS + 1
        );
        let found = ask(select_from(&question, &[&value], &from))?;
        let heading = |name: &str| {
            (
                name.into(),
                expression("cast($1 as text) = $2", &[key, &text(name)]),
            )
        };
        Ok(found
            .column(0)
            .as_string::<i32>()
            .iter()
            .flatten()
            .map(heading)
            .collect())
    }
}

fn joined(first: &str, second: &str) -> String {
    if first.is_empty() {
        second.into()
    } else {
        format!("{first}_{second}")
    }
}

fn column_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Identifier(name) => Some(normalized(name)),
        Expr::CompoundIdentifier(names) => names.last().map(normalized),
        _ => None,
    }
}

/// `expr`, with each of its aggregates over only the rows for which the condition holds.
fn filtered(expr: &Expr, condition: &Expr, scope: &Scope) -> Result<Expr, Fault> {
    let (mut filtered, mut has_aggregate, macros) = (expr.clone(), false, scope.macros().clone());
    let expansion = visit_expressions_mut(&mut filtered, |part| {
        macros
            .expand(part, None)
            .map_or_else(ControlFlow::Break, ControlFlow::Continue)
    });
    expansion.break_value().map_or(Ok(()), Err)?;
    _ = visit_expressions_mut(&mut filtered, |part| {
        if let Expr::Function(call) = part
            && call.over.is_none()
            && is_aggregate(&function_name(call), &scope.context)
        {
            add_filter(call, condition.clone());
            has_aggregate = true;
        }
        ControlFlow::<()>::Continue(())
    });
    match has_aggregate {
        true => Ok(filtered),
        false => Err(Fault::new(format!(
            "PIVOT needs an aggregate after USING, such as sum({expr})"
        ))),
    }
}
