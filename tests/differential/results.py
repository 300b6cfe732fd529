"""Selects around what a family has made."""

from expressions import aggregate, test, where
from model import INT, Term, commas, select


def grouped(draft, scope, rest):
    keys = draft.several(scope, 0, 2)
    totals = [
        Term("count(*)", INT),
        *draft.repeat(0, 2, lambda: aggregate(draft, scope)),
    ]
    return select(keys + totals, f"{rest} group by {commas(keys)}" if keys else rest)


def shown_or_grouped(draft, rows, wanted, percent_grouped=30):
    """A select of the rows that shows the `wanted` columns, unless it groups them."""
    rest = f"{rows}{where(draft, rows.columns, 30)}"
    if draft.odds(percent_grouped):
        return grouped(draft, rows.columns + wanted, rest)
    shown = draft.several(rows.columns, 1, 3) + wanted
    return select(shown, rest, is_distinct=draft.odds(10))


def using_term(draft, rows, term):
    """A select that shows the term, filters or groups by it, or aggregates it."""
    scope = rows.columns
    shape = draft.one("shown", "shown", "shown", "filter", "key", "total")
    if shape == "filter":
        rest = f"{rows} where {test(draft, scope, term)}"
        return select(draft.several(scope, 1, 2), rest)
    rest = f"{rows}{where(draft, scope, 20)}"
    if shape == "key":
        return select([term, aggregate(draft, scope)], f"{rest} group by 1")
    if shape == "total":
        return select([aggregate(draft, [term], term.kind)], rest)
    return select([*draft.several(scope, 1, 2), term], rest)
