//! The columns of JOIN … USING, as standard SQL has them.
//!
//! DataFusion takes such a column from one side, which in an outer join may be the side without a row,
//! and calls it ambiguous in WHERE.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CaseWhen, ExcludeSelectItem, Expr, Ident, JoinConstraint, JoinOperator, ObjectName,
    Query, Select, SelectItem, SelectItemQualifiedWildcardKind, TableFactor, TableWithJoins, VisitMut,
    VisitorMut, WildcardAdditionalOptions, helpers::attached_token::AttachedToken,
};

use super::{diagnose::Fault, syntax::normalized};

/// A column that USING has merged, its value, and the relations that have it.
struct Merged {
    name: Ident,
    value: Expr,
    sides: Vec<Ident>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kept {
    Matches,
    Left,
    Right,
    Both,
}

fn parts(operator: &mut JoinOperator) -> Option<(Kept, &mut JoinConstraint)> {
    use JoinOperator::*;
    match operator {
        Join(constraint) | Inner(constraint) => Some((Kept::Matches, constraint)),
        Left(constraint) | LeftOuter(constraint) => Some((Kept::Left, constraint)),
        Right(constraint) | RightOuter(constraint) => Some((Kept::Right, constraint)),
        FullOuter(constraint) => Some((Kept::Both, constraint)),
        _ => None,
    }
}

/// The relation's name. A subquery without one gets one.
fn name_of(relation: &mut TableFactor, place: usize) -> Option<Ident> {
    match relation {
        TableFactor::Table { alias: Some(alias), .. } => Some(alias.name.clone()),
        TableFactor::Table { name, .. } => name.0.last()?.as_ident().cloned(),
        TableFactor::Derived { alias, .. } => {
            let name = Ident::with_quote('"', format!("subquery {place}"));
            Some(alias.get_or_insert(super::syntax::alias(name)).name.clone())
        }
        _ => None,
    }
}

fn column(side: &Ident, name: &Ident) -> Expr {
    Expr::CompoundIdentifier(vec![side.clone(), name.clone()])
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

fn either(first: Expr, second: Expr) -> Expr {
    let conditions = vec![CaseWhen { condition: Expr::IsNull(Box::new(first.clone())), result: second }];
    let (case_token, end_token) = (AttachedToken::empty(), AttachedToken::empty());
    Expr::Case { case_token, end_token, operand: None, conditions, else_result: Some(Box::new(first)) }
}

pub fn resolve(select: &mut Select) -> Result<(), Fault> {
    let is_outer = |(kept, constraint): (Kept, &mut JoinConstraint)| {
        kept != Kept::Matches && matches!(constraint, JoinConstraint::Using(_) | JoinConstraint::Natural)
    };
    let joins = select.from.iter_mut().flat_map(|from| &mut from.joins);
    if joins.filter_map(|join| parts(&mut join.join_operator)).any(is_outer) {
        return spell_out(select).ok_or_else(|| Fault::new("write this outer join with ON; USING works where the first table has the column, and * stands alone"));
    }
    let mut merged = Vec::new();
    for (place, join) in select.from.iter_mut().flat_map(|from| &mut from.joins).enumerate() {
        if let Some((_, JoinConstraint::Using(names))) = parts(&mut join.join_operator)
            && let Some(side) = name_of(&mut join.relation, place)
        {
            let names = names.iter().filter_map(|name| name.0.last()?.as_ident());
            merged.extend(names.map(|name| Merged {
                name: name.clone(),
                value: column(&side, name),
                sides: Vec::new(),
            }));
        }
    }
    _ = select.selection.visit(&mut Substitution { merged: &merged, subqueries: 0 });
    Ok(())
}

/// Turns each USING into ON, and gives the merged columns their values.
fn spell_out(select: &mut Select) -> Option<()> {
    let [TableWithJoins { relation, joins }] = &mut select.from[..] else { return None };
    let (mut sides, mut merged) = (vec![name_of(relation, 0)?], Vec::<Merged>::new());
    for join in joins {
        let side = name_of(&mut join.relation, sides.len())?;
        match parts(&mut join.join_operator) {
            Some((_, JoinConstraint::Natural)) => return None,
            Some((kept, constraint @ JoinConstraint::Using(_))) => {
                *constraint = merge(constraint, kept, &sides[0], &side, &mut merged)?
            }
            _ => {}
        }
        sides.push(side);
    }
    let named = |value: Expr, name: &Ident| SelectItem::ExprWithAlias { expr: value, alias: name.clone() };
    let rest_of = |side: &Ident| {
        let shared = merged
            .iter()
            .filter(|merged| merged.sides.contains(side))
            .map(|merged| ObjectName::from(vec![merged.name.clone()]));
        let opt_exclude = Some(shared.collect::<Vec<_>>())
            .filter(|shared| !shared.is_empty())
            .map(ExcludeSelectItem::Multiple);
        let options = WildcardAdditionalOptions { opt_exclude, ..Default::default() };
        SelectItem::QualifiedWildcard(
            SelectItemQualifiedWildcardKind::ObjectName(vec![side.clone()].into()),
            options,
        )
    };
    for item in std::mem::take(&mut select.projection) {
        match item {
            SelectItem::Wildcard(options) if !options.to_string().is_empty() => return None,
            SelectItem::Wildcard(_) => {
                select.projection.extend(
                    merged
                        .iter()
                        .map(|merged| named(merged.value.clone(), &merged.name))
                        .chain(sides.iter().map(rest_of)),
                );
            }
            SelectItem::UnnamedExpr(Expr::Identifier(name)) if find(&merged, &name).is_some() => {
                select.projection.push(named(Expr::Identifier(name.clone()), &name));
            }
            other => select.projection.push(other),
        }
    }
    select.visit(&mut Substitution { merged: &merged, subqueries: 0 }).continue_value()
}

fn find(merged: &[Merged], name: &Ident) -> Option<usize> {
    merged.iter().position(|merged| normalized(&merged.name) == normalized(name))
}

fn merge(
    using: &JoinConstraint,
    kept: Kept,
    first: &Ident,
    side: &Ident,
    merged: &mut Vec<Merged>,
) -> Option<JoinConstraint> {
    let JoinConstraint::Using(names) = using else { return None };
    let equalities = names.iter().filter_map(|name| name.0.last()?.as_ident()).map(|name| {
        let index = find(merged, name).unwrap_or_else(|| {
            merged.push(Merged {
                name: name.clone(),
                value: column(first, name),
                sides: vec![first.clone()],
            });
            merged.len() - 1
        });
        let (left, right) = (merged[index].value.clone(), column(side, name));
        merged[index].sides.push(side.clone());
        merged[index].value = match kept {
            Kept::Matches | Kept::Left => left.clone(),
            Kept::Right => right.clone(),
            Kept::Both => either(right.clone(), left.clone()),
        };
        binary(left, BinaryOperator::Eq, right)
    });
    equalities.reduce(|all, next| binary(all, BinaryOperator::And, next)).map(JoinConstraint::On)
}

struct Substitution<'a> {
    merged: &'a [Merged],
    /// A subquery has columns of its own.
    subqueries: usize,
}

impl VisitorMut for Substitution<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.subqueries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.subqueries -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let (Expr::Identifier(name), 0) = (&*expr, self.subqueries)
            && let Some(index) = find(self.merged, name)
        {
            *expr = self.merged[index].value.clone();
        }
        ControlFlow::Continue(())
    }
}
