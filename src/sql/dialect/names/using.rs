//! The columns of JOIN … USING and NATURAL JOIN, as standard SQL has them.
//!
//! DataFusion takes such a column from one side, which in an outer join may be the side without a row, and its plans
//! have no place for a column that belongs to both. So each such join is written with ON before it is planned.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CaseWhen, Expr, Ident, JoinConstraint, JoinOperator, OrderBy, OrderByKind,
    Select, SelectItem, Spanned, TableFactor, TableWithJoins, Value, VisitMut,
    WildcardAdditionalOptions, helpers::attached_token::AttachedToken,
};
use foldhash::HashSet;

use super::{
    columns::{Relations, excluded, name_of, qualifier_of, shown_sides},
    substitution::substitute,
};
use crate::{
    names::claim,
    sql::{
        dialect::{
            expressions::syntax::{alias, normalized},
            parse::nodes::quoted,
        },
        text::diagnose::Fault,
    },
};

/// A column that `*` stands for.
#[derive(Clone)]
struct Shown {
    name: String,
    value: Expr,
    /// The relations that it comes from: several, if USING has merged it.
    sides: Vec<String>,
}

impl Shown {
    fn item(&self) -> SelectItem {
        match &self.value {
            Expr::CompoundIdentifier(_) => SelectItem::UnnamedExpr(self.value.clone()),
            computed => SelectItem::ExprWithAlias {
                expr: computed.clone(),
                alias: quoted(&self.name),
            },
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum KeptSide {
    Matches,
    Left,
    Right,
    Both,
}

fn parts(operator: &mut JoinOperator) -> Option<(KeptSide, &mut JoinConstraint)> {
    use JoinOperator::*;
    match operator {
        Join(on) | Inner(on) | CrossJoin(on) => Some((KeptSide::Matches, on)),
        Left(on) | LeftOuter(on) | Semi(on) | Anti(on) | LeftSemi(on) | LeftAnti(on) => {
            Some((KeptSide::Left, on))
        }
        Right(on) | RightOuter(on) | RightSemi(on) | RightAnti(on) => Some((KeptSide::Right, on)),
        FullOuter(on) => Some((KeptSide::Both, on)),
        _ => None,
    }
}

/// Whether one of these joins merges columns. Without `counts_inner`, only outer joins count.
pub fn merges(joins: &mut TableWithJoins, counts_inner: bool) -> bool {
    let nests = |side: &mut TableFactor| match side {
        TableFactor::NestedJoin {
            table_with_joins, ..
        } => merges(table_with_joins, counts_inner),
        _ => false,
    };
    nests(&mut joins.relation)
        || joins.joins.iter_mut().any(|join| {
            nests(&mut join.relation)
                || matches!(parts(&mut join.join_operator), Some((kept, JoinConstraint::Using(_) | JoinConstraint::Natural))
                    if counts_inner || kept != KeptSide::Matches)
        })
}

pub fn resolve(
    select: &mut Select,
    order: Option<&mut OrderBy>,
    relations: &Relations,
) -> Result<(), Fault> {
    if !select.from.iter_mut().any(|joins| merges(joins, true)) {
        return Ok(());
    }
    let has_outer_join = select.from.iter_mut().any(|joins| merges(joins, false));
    let (mut speller, mut columns) = (
        Speller {
            relations: relations.clone(),
            unnamed: 0,
        },
        Vec::new(),
    );
    for joins in &mut select.from {
        let own = speller.joins(joins, &columns)?;
        columns.extend(own);
    }
    if has_outer_join {
        columns.sort_by_key(|column| column.sides.len() == 1);
    }
    let mut items = Vec::new();
    for item in std::mem::take(&mut select.projection) {
        match item {
            SelectItem::Wildcard(options) if options.opt_rename.is_none() => {
                items.extend(starred(&columns, &options))
            }
            SelectItem::UnnamedExpr(Expr::Identifier(name))
                if let Some(column) = merged(&columns, &normalized(&name)) =>
            {
                items.push(column.item());
            }
            other => items.push(other),
        }
    }
    name_repeats(&mut items);
    select.projection = items;
    // The joins have been seen to, each with the columns that it can see.
    let from = std::mem::take(&mut select.from);
    speller.substitute(select, &columns);
    select.from = from;
    if let Some(order) = order {
        let selected: Vec<_> = select.projection.iter().filter_map(name_of).collect();
        // DataFusion finds a selected name by itself, but not inside a window.
        if let OrderByKind::Expressions(keys) = &mut order.kind {
            let mut as_is = columns.clone();
            as_is.retain(|column| select.projection.contains(&column.item()));
            let computed = keys
                .iter_mut()
                .filter(|key| !matches!(key.expr, Expr::Identifier(_)));
            computed.for_each(|key| speller.substitute(&mut key.expr, &as_is));
        }
        columns.retain(|column| !selected.contains(&column.name));
        speller.substitute(order, &columns);
    }
    Ok(())
}

/// The merged column of this name, unless another has the name too.
fn merged<'a>(columns: &'a [Shown], name: &str) -> Option<&'a Shown> {
    let mut found = columns.iter().filter(|column| column.name == name);
    found
        .next()
        .filter(|column| column.sides.len() > 1 && found.next().is_none())
}

/// DataFusion refuses `a.k` beside itself, and beside a computed `k`.
fn name_repeats(items: &mut [SelectItem]) {
    let is_computed = |item: &&SelectItem| matches!(item, SelectItem::ExprWithAlias { .. });
    let computed: HashSet<_> = items
        .iter()
        .filter(is_computed)
        .filter_map(name_of)
        .collect();
    let (mut taken, mut seen) = (
        items.iter().filter_map(name_of).collect(),
        HashSet::default(),
    );
    for item in items {
        if let (Some(name), SelectItem::UnnamedExpr(expr @ Expr::CompoundIdentifier(parts))) =
            (name_of(item), &*item)
            && (computed.contains(&name)
                || !seen.insert(parts.iter().map(normalized).collect::<Vec<_>>()))
        {
            *item = SelectItem::ExprWithAlias {
                expr: expr.clone(),
                alias: quoted(&claim(&name, '_', &mut taken)),
            };
        }
    }
}

fn starred(columns: &[Shown], options: &WildcardAdditionalOptions) -> Vec<SelectItem> {
    let excluded = excluded(options);
    let is_excluded = |column: &Shown| {
        excluded.iter().any(|(side, name)| {
            *name == column.name && side.iter().all(|side| column.sides.contains(side))
        })
    };
    let item = |column: &Shown| {
        let mut replacements = options
            .opt_replace
            .iter()
            .flat_map(|replace| &replace.items);
        match replacements.find(|new| normalized(&new.column_name) == column.name) {
            Some(new) => SelectItem::ExprWithAlias {
                expr: new.expr.clone(),
                alias: quoted(&column.name),
            },
            None => column.item(),
        }
    };
    // DataFusion then reports an excluded name that no column has.
    let unknown = excluded
        .iter()
        .filter(|(_, name)| columns.iter().all(|column| column.name != *name));
    let unknown = unknown.map(|(_, name)| SelectItem::UnnamedExpr(Expr::Identifier(quoted(name))));
    columns
        .iter()
        .filter(|column| !is_excluded(column))
        .map(item)
        .chain(unknown)
        .collect()
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp {
        left: Box::new(left),
        op,
        right: Box::new(right),
    }
}

fn either(first: Expr, second: Expr) -> Expr {
    let conditions = vec![CaseWhen {
        condition: Expr::IsNull(Box::new(first.clone())),
        result: second,
    }];
    let (case_token, end_token) = (AttachedToken::empty(), AttachedToken::empty());
    Expr::Case {
        case_token,
        end_token,
        operand: None,
        conditions,
        else_result: Some(Box::new(first)),
    }
}

struct Speller<'a> {
    relations: Relations<'a>,
    unnamed: usize,
}

impl Speller<'_> {
    /// Turns each USING into ON. A lateral subquery may read the `earlier` columns.
    fn joins(
        &mut self,
        joins: &mut TableWithJoins,
        earlier: &[Shown],
    ) -> Result<Vec<Shown>, Fault> {
        let mut left = self.side(&mut joins.relation, earlier)?;
        for join in &mut joins.joins {
            let mut right = self.side(&mut join.relation, &[earlier, &left].concat())?;
            let (shows_left, shows_right) = shown_sides(&join.join_operator);
            match parts(&mut join.join_operator) {
                Some((_, JoinConstraint::On(condition))) => {
                    self.substitute(condition, &[&left[..], &right].concat())
                }
                Some((_, JoinConstraint::None)) | None => {}
                Some((kept, constraint)) => {
                    let mut equalities = Vec::new();
                    let names = shared_names(constraint, &left, &right);
                    for name in &names {
                        let (own, other) = (
                            place_of(name, &left, "left")?,
                            place_of(name, &right, "right")?,
                        );
                        let (first, second) = (left[own].value.clone(), right[other].value.clone());
                        // The last column of an ASOF JOIN is its time.
                        let is_time = join.global && equalities.len() + 1 == names.len();
                        let comparison = if is_time {
                            BinaryOperator::GtEq
                        } else {
                            BinaryOperator::Eq
                        };
                        equalities.push(binary(first.clone(), comparison, second.clone()));
                        if shows_left && shows_right {
                            left[own].sides.extend(right.remove(other).sides);
                            left[own].value = match kept {
                                KeptSide::Matches | KeptSide::Left => first,
                                KeptSide::Right => second,
                                KeptSide::Both => either(second, first),
                            };
                        }
                    }
                    let all = equalities
                        .into_iter()
                        .reduce(|all, next| binary(all, BinaryOperator::And, next));
                    *constraint =
                        JoinConstraint::On(all.unwrap_or(Expr::value(Value::Boolean(true))));
                }
            }
            left.retain(|_| shows_left);
            left.extend(right.into_iter().filter(|_| shows_right));
        }
        Ok(left)
    }

    fn side(&mut self, relation: &mut TableFactor, earlier: &[Shown]) -> Result<Vec<Shown>, Fault> {
        use TableFactor::*;
        match relation {
            NestedJoin {
                table_with_joins,
                alias: None,
            } => return self.joins(table_with_joins, earlier),
            Derived {
                lateral: true,
                subquery,
                ..
            } => self.substitute(subquery, earlier),
            _ => {}
        }
        if qualifier_of(relation).is_none()
            && let Table { alias: own, .. } | Derived { alias: own, .. } | UNNEST { alias: own, .. } =
                relation
        {
            self.unnamed += 1;
            *own = Some(alias(quoted(&format!("relation {}", self.unnamed))));
        }
        let side = qualifier_of(relation)
            .cloned()
            .ok_or_else(|| Fault::at(relation.span(), "name this relation with AS"))?;
        let shown = |name: String| Shown {
            value: Expr::CompoundIdentifier(vec![side.clone(), quoted(&name)]),
            sides: vec![normalized(&side)],
            name,
        };
        Ok(self.relations.of(relation).into_iter().map(shown).collect())
    }

    fn substitute(&self, node: &mut impl VisitMut, columns: &[Shown]) {
        let shared = columns.iter().filter(|column| column.sides.len() > 1);
        let merged = shared.filter_map(|column| merged(columns, &column.name));
        let values: Vec<_> = merged
            .map(|column| (column.name.clone(), column.value.clone()))
            .collect();
        substitute(node, &values, &self.relations);
    }
}

fn shared_names(constraint: &JoinConstraint, left: &[Shown], right: &[Shown]) -> Vec<Ident> {
    match constraint {
        JoinConstraint::Using(names) => names
            .iter()
            .filter_map(|name| name.0.last()?.as_ident().cloned())
            .collect(),
        _ => {
            let shared = left
                .iter()
                .filter(|own| right.iter().any(|other| other.name == own.name));
            shared.map(|column| quoted(&column.name)).collect()
        }
    }
}

fn place_of(name: &Ident, columns: &[Shown], side: &str) -> Result<usize, Fault> {
    let wanted = normalized(name);
    let mut places = (0..columns.len()).filter(|&place| columns[place].name == wanted);
    match (places.next(), places.next()) {
        (Some(place), None) => Ok(place),
        (Some(_), Some(_)) => Err(Fault::at(
            name.span,
            format!("the {side} side of this join has more than one column {wanted}; use ON"),
        )),
        (None, _) => {
            let hint = crate::names::suggestion(&wanted, columns.iter().map(|column| &column.name));
            Err(Fault::at(
                name.span,
                format!("the {side} side of this join has no column {wanted}{hint}"),
            ))
        }
    }
}
