"""Unnest after FROM, of a list of an earlier table or of the outer row."""

from expressions import SMALL_VALUES, aggregate, link, test, where
from model import INT, Rows, Term, commas, select
from results import shown_or_grouped, using_term
from sources import join, small

from families.lambdas import reshaped, rows_with_list


def unnested(draft, scope, items):
    if draft.odds(25):
        items = reshaped(draft, scope, items)
    alias, is_numbered = draft.name("u"), draft.odds(50)
    own = [items.item.spelled("f")]
    own += [Term("i", INT, SMALL_VALUES[INT])] if is_numbered else []
    numbering = " with ordinality" if is_numbered else ""
    return Rows(
        f"unnest({items}){numbering} {draft.optional(50, 'as ')}{alias}({commas(own)})",
        [term.spelled(f"{alias}.{term}") for term in own],
    )


def joined(draft, rows, each, may_be_comma):
    on = draft.one(link(draft, rows.columns, each.columns), test(draft, each.columns))
    spellings = [
        f"{rows} cross join {each}",
        f"{rows} join {each} on {draft.one('true', on, on)}",
        f"{rows} left join {each} on true",
    ]
    spellings += [f"{rows}, {each}"] * 2 if may_be_comma else []
    return Rows(draft.one(*spellings), rows.columns + each.columns)


def in_subquery(draft, rows, each):
    rest = draft.one(
        f"{each}{where(draft, each.columns, 70)}",
        f"{each} where {link(draft, each.columns, rows.columns)}",
    )
    if draft.odds(50):
        total = aggregate(draft, each.columns)
        return using_term(draft, rows, total.spelled(f"({select([total], rest)})"))
    exists = f"{draft.optional(40, 'not ')}exists (select 1 from {rest})"
    return select(draft.several(rows.columns, 1, 3), f"{rows} where {exists}")


def unnest_joins(draft):
    rows, items = rows_with_list(draft)
    if draft.odds(15):
        rows = join(draft, rows, small(draft))
    each = unnested(draft, rows.columns, items)
    if draft.odds(25):
        return in_subquery(draft, rows, each)
    after = draft.one("", "", "", "join", "unnest")
    # A comma binds less tightly than the join after it.
    rows = joined(draft, rows, each, may_be_comma=not after)
    if after == "join":
        rows = join(draft, rows, small(draft))
    elif after == "unnest":
        each = unnested(draft, rows.columns, items)
        rows = joined(draft, rows, each, may_be_comma=True)
    return shown_or_grouped(draft, rows, each.columns, percent_grouped=45)
