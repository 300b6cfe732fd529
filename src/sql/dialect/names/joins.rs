//! Brackets each ASOF JOIN, and each `unnest` that reads earlier relations, together with all that stands before it.
//!
//! DataFusion lets us plan a relation in brackets ourselves, but not one join of a chain. `sql/plan/joins` plans these.

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Join, JoinConstraint, JoinOperator, Select,
    TableAliasColumnDef, TableFactor, TableWithJoins,
};

use crate::sql::dialect::{
    expressions::syntax::{alias, has_part},
    parse::nodes::quoted,
};

/// Gives `unnest` after FROM one form, in which all its columns have names: DuckDB's, unless the user chose them.
pub fn name_unnested(relation: &mut TableFactor) {
    if let TableFactor::Function {
        name,
        args,
        with_ordinality,
        alias,
        ..
    } = relation
        && name.to_string().eq_ignore_ascii_case("unnest")
    {
        let lists = args.drain(..).filter_map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(list)) => Some(list),
            _ => None,
        });
        *relation = TableFactor::UNNEST {
            alias: alias.take(),
            array_exprs: lists.collect(),
            with_offset: false,
            with_offset_alias: None,
            with_ordinality: *with_ordinality,
        };
    }
    if let TableFactor::UNNEST {
        alias: own,
        array_exprs,
        with_ordinality,
        ..
    } = relation
    {
        let own = own.get_or_insert_with(|| alias(quoted("unnest")));
        let others = (2..=array_exprs.len()).map(|number| quoted(&format!("unnest_{number}")));
        let names = [own.name.clone()]
            .into_iter()
            .chain(others)
            .chain(with_ordinality.then(|| quoted("ordinality")));
        let missing = names.skip(own.columns.len());
        own.columns.extend(missing.map(|name| TableAliasColumnDef {
            name,
            data_type: None,
        }));
    }
}

/// Whether it is an `unnest` of anything but constants.
pub fn is_lateral_unnest(relation: &TableFactor) -> bool {
    let TableFactor::UNNEST { array_exprs, .. } = relation else {
        return false;
    };
    has_part(array_exprs, |part| {
        matches!(part, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
    })
}

pub fn as_relation(joins: TableWithJoins) -> TableFactor {
    if joins.joins.is_empty() {
        return joins.relation;
    }
    TableFactor::NestedJoin {
        table_with_joins: Box::new(joins),
        alias: None,
    }
}

fn crossed(relation: TableFactor) -> Join {
    Join {
        relation,
        global: false,
        join_operator: JoinOperator::CrossJoin(JoinConstraint::None),
    }
}

pub fn bracket(select: &mut Select) {
    for mut item in std::mem::take(&mut select.from) {
        if is_lateral_unnest(&item.relation) && !select.from.is_empty() {
            let mut earlier: Vec<_> = select.from.drain(..).map(as_relation).collect();
            let first = earlier.remove(0);
            earlier.push(std::mem::replace(&mut item.relation, first));
            item.joins.splice(..0, earlier.into_iter().map(crossed));
        }
        select.from.push(bracketed(item));
    }
}

fn bracketed(chain: TableWithJoins) -> TableWithJoins {
    let inner = |relation| match relation {
        TableFactor::NestedJoin {
            table_with_joins,
            alias,
        } => TableFactor::NestedJoin {
            table_with_joins: Box::new(bracketed(*table_with_joins)),
            alias,
        },
        other => other,
    };
    let mut done = TableWithJoins {
        relation: inner(chain.relation),
        joins: Vec::new(),
    };
    for join in chain.joins {
        let is_ours = join.global || is_lateral_unnest(&join.relation);
        done.joins.push(Join {
            relation: inner(join.relation),
            ..join
        });
        if is_ours {
            done = TableWithJoins {
                relation: as_relation(done),
                joins: Vec::new(),
            };
        }
    }
    done
}
