//! The names of a relation's columns, before anything is planned.

use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, JoinOperator, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, SetQuantifier, TableAlias, TableFactor,
    TableWithJoins, WildcardAdditionalOptions,
};
use foldhash::HashMap;

use super::scope::Scope;
use crate::sql::dialect::expressions::syntax::normalized;

/// What the names after FROM stand for. A relation that cannot be planned has no columns.
#[derive(Clone)]
pub struct Relations<'a> {
    pub scope: &'a Scope,
    /// The common table expressions in view, outermost first, with their columns.
    pub defined: Vec<(String, Vec<String>)>,
}

pub fn alias_of(relation: &TableFactor) -> Option<&TableAlias> {
    use TableFactor::*;
    match relation {
        Table { alias, .. }
        | Derived { alias, .. }
        | Function { alias, .. }
        | UNNEST { alias, .. }
        | NestedJoin { alias, .. } => alias.as_ref(),
        _ => None,
    }
}

/// What stands before the dot of the relation's columns.
pub fn qualifier_of(relation: &TableFactor) -> Option<&Ident> {
    match relation {
        TableFactor::Table {
            name,
            alias: None,
            args: None,
            ..
        } => name.0.last()?.as_ident(),
        _ => alias_of(relation).map(|alias| &alias.name),
    }
}

/// Whether the result of a join has the columns of its left side, and of its right.
pub fn shown_sides(operator: &JoinOperator) -> (bool, bool) {
    use JoinOperator::*;
    match operator {
        Semi(_) | Anti(_) | LeftSemi(_) | LeftAnti(_) => (true, false),
        RightSemi(_) | RightAnti(_) => (false, true),
        _ => (true, true),
    }
}

/// Each column that follows `* EXCLUDE` or `* EXCEPT`, and its relation if that is named.
pub fn excluded(options: &WildcardAdditionalOptions) -> Vec<(Option<String>, String)> {
    let names = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => &[],
    };
    let qualified = names.iter().filter_map(|name| {
        let mut parts = name
            .0
            .iter()
            .rev()
            .filter_map(|part| part.as_ident())
            .map(normalized);
        parts.next().map(|column| (parts.next(), column))
    });
    let bare = options.opt_except.iter().flat_map(|except| {
        std::iter::once(&except.first_element).chain(&except.additional_elements)
    });
    qualified
        .chain(bare.map(|name| (None, normalized(name))))
        .collect()
}

/// A column, and its relation's name.
pub type Qualified = (Option<String>, String);

impl Relations<'_> {
    /// Brings the query's own common table expressions into view.
    pub fn enter(&mut self, query: &Query) {
        for table in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.define(&table.alias, &table.query);
        }
    }

    pub fn define(&mut self, alias: &TableAlias, query: &Query) {
        let columns = renamed(Some(alias), || self.of_query(query));
        self.defined.push((normalized(&alias.name), columns));
    }

    pub fn of(&mut self, relation: &TableFactor) -> Vec<String> {
        renamed(alias_of(relation), || match relation {
            TableFactor::Derived { subquery, .. } => self.of_query(subquery),
            TableFactor::NestedJoin {
                table_with_joins, ..
            } => self
                .of_joins(table_with_joins)
                .into_iter()
                .map(|(_, name)| name)
                .collect(),
            TableFactor::Table {
                name, args: None, ..
            } => {
                let parts: Vec<_> = name
                    .0
                    .iter()
                    .filter_map(|part| part.as_ident())
                    .map(normalized)
                    .collect();
                match self
                    .defined
                    .iter()
                    .rfind(|(defined, _)| parts == [&**defined])
                {
                    Some((_, columns)) => columns.clone(),
                    None => self
                        .scope
                        .columns_of_table(&parts)
                        .unwrap_or_else(|| self.planned(relation)),
                }
            }
            _ => self.planned(relation),
        })
    }

    fn planned(&self, relation: &TableFactor) -> Vec<String> {
        let plan = self
            .scope
            .plan_at_once(&format!("select * from {relation}"));
        plan.iter()
            .flat_map(|plan| plan.schema().fields())
            .map(|field| field.name().clone())
            .collect()
    }

    pub fn of_joins(&mut self, joins: &TableWithJoins) -> Vec<Qualified> {
        let mut of_side = |side: &TableFactor| match side {
            TableFactor::NestedJoin {
                table_with_joins,
                alias: None,
            } => self.of_joins(table_with_joins),
            _ => self
                .of(side)
                .into_iter()
                .map(|name| (qualifier_of(side).map(normalized), name))
                .collect(),
        };
        let mut columns = of_side(&joins.relation);
        for join in &joins.joins {
            match shown_sides(&join.join_operator) {
                (true, true) => columns.extend(of_side(&join.relation)),
                (false, _) => columns = of_side(&join.relation),
                (true, false) => {}
            }
        }
        columns
    }

    /// The columns after FROM, or `None` if those of any relation are unknown.
    pub fn of_from(&mut self, select: &Select) -> Option<Vec<Qualified>> {
        let sides = select.from.iter().flat_map(|joins| {
            std::iter::once(&joins.relation).chain(joins.joins.iter().map(|join| &join.relation))
        });
        let is_known = sides.into_iter().all(|side| !self.of(side).is_empty());
        is_known.then(|| {
            select
                .from
                .iter()
                .flat_map(|joins| self.of_joins(joins))
                .collect()
        })
    }

    fn of_query(&mut self, query: &Query) -> Vec<String> {
        let outside = self.defined.len();
        self.enter(query);
        let columns = self.of_body(&query.body);
        self.defined.truncate(outside);
        columns
    }

    pub fn of_body(&mut self, body: &SetExpr) -> Vec<String> {
        use SetQuantifier::*;
        match body {
            SetExpr::Select(select) => self.of_select(select),
            SetExpr::Query(query) => self.of_query(query),
            SetExpr::SetOperation {
                left,
                right,
                set_quantifier: ByName | AllByName | DistinctByName,
                ..
            } => {
                let (left, mut right) = (self.of_body(left), self.of_body(right));
                right.retain(|name| !left.contains(name));
                [left, right].concat()
            }
            SetExpr::SetOperation { left, .. } => self.of_body(left),
            SetExpr::Values(values) => (1..=values.rows.first().map_or(0, |row| row.len()))
                .map(|place| format!("column{place}"))
                .collect(),
            _ => Vec::new(),
        }
    }

    fn of_select(&mut self, select: &Select) -> Vec<String> {
        let (mut input, mut columns) = (None, Vec::new());
        for item in &select.projection {
            let (wanted, options) = match item {
                SelectItem::Wildcard(options) => (None, options),
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name),
                    options,
                ) => (
                    name.0
                        .last()
                        .and_then(|part| part.as_ident())
                        .map(normalized),
                    options,
                ),
                _ => {
                    columns.extend(name_of(item));
                    continue;
                }
            };
            let input: &Vec<Qualified> = input.get_or_insert_with(|| {
                select
                    .from
                    .iter()
                    .flat_map(|joins| self.of_joins(joins))
                    .collect()
            });
            let excluded = excluded(options);
            let is_shown = |(side, name): &&Qualified| {
                (wanted.is_none() || wanted == *side)
                    && !excluded
                        .iter()
                        .any(|(of, column)| column == name && (of.is_none() || of == side))
            };
            columns.extend(input.iter().filter(is_shown).map(|(_, name)| name.clone()));
        }
        columns
    }
}

/// The name of an item that is one column.
pub fn name_of(item: &SelectItem) -> Option<String> {
    match item {
        SelectItem::ExprWithAlias { alias: name, .. }
        | SelectItem::UnnamedExpr(Expr::Identifier(name)) => Some(normalized(name)),
        SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) => parts.last().map(normalized),
        _ => None,
    }
}

/// The columns under an alias. DataFusion calls a second `pid` there `pid:1`.
fn renamed(alias: Option<&TableAlias>, own: impl FnOnce() -> Vec<String>) -> Vec<String> {
    if let Some(alias) = alias.filter(|alias| !alias.columns.is_empty()) {
        return alias
            .columns
            .iter()
            .map(|column| normalized(&column.name))
            .collect();
    }
    let mut repeats = HashMap::default();
    let distinct = |name: String| match *repeats
        .entry(name.clone())
        .and_modify(|seen| *seen += 1)
        .or_insert(0)
    {
        0 => name,
        seen => format!("{name}:{seen}"),
    };
    own().into_iter().map(distinct).collect()
}
