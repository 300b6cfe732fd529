"""Window functions, frames, named windows and QUALIFY."""

from expressions import (
    aggregate,
    column,
    constant,
    sort_keys,
    test,
    total_order,
    where,
)
from model import INT, Term, commas, select
from sources import derived, source

BOUNDS = (
    "unbounded preceding",
    "2 preceding",
    "1 preceding",
    "current row",
    "1 following",
    "3 following",
    "unbounded following",
)


def frame(draft, unit):
    start = draft.random.randrange(len(BOUNDS) - 1)
    end = draft.random.randrange(max(start, 1), len(BOUNDS))
    if BOUNDS[end] == "current row" and draft.odds(50):
        return f"{unit} {BOUNDS[start]}"
    return f"{unit} between {BOUNDS[start]} and {BOUNDS[end]}"


def partition(draft, scope):
    return draft.optional(55, f"partition by {commas(draft.several(scope, 1, 2))}")


def spaced(*parts):
    return " ".join(part for part in parts if part)


def among_peers(draft, scope, kind=None):
    """A call, its order and its frame, such that rows that tie get the same value."""
    order = f"order by {sort_keys(draft, draft.several(scope, 1, 2))}"
    if kind in (None, INT) and draft.odds(30):
        return Term(draft.one("rank()", "dense_rank()"), INT), order, ""
    by_number = f"order by {sort_keys(draft, [column(draft, scope, INT)])}"
    order, extent = draft.one(
        ("", ""),
        (order, ""),
        (order, frame(draft, "groups")),
        (by_number, frame(draft, "range")),
    )
    return aggregate(draft, scope, kind, may_be_distinct=False), order, extent


def by_position(draft, scope):
    """A call and its frame, whose value depends on the place of each row."""
    term, rows = draft.one(*scope), frame(draft, "rows")
    step = draft.one("", ", 2", f", 1, {constant(draft, term)}")
    return draft.one(
        (Term("row_number()", INT), ""),
        (Term(draft.one("row_number()", "ntile(2)", "ntile(3)"), INT), ""),
        (term.spelled(f"{draft.one('lag', 'lead')}({term}{step})"), ""),
        (term.spelled(f"{draft.one('first_value', 'last_value')}({term})"), rows),
        (term.spelled(f"nth_value({term}, 2)"), rows),
        (aggregate(draft, scope, may_be_distinct=False), rows),
    )


def peer_call(draft, scope, kind=None):
    call, order, extent = among_peers(draft, scope, kind)
    over = spaced(partition(draft, scope), order, extent)
    return call.spelled(f"{call} over ({over})")


def window_spelling(draft, definitions, parts):
    """What follows OVER. A leading share of `parts` may move to named windows."""
    parts = [part for part in parts if part]
    if not parts or draft.odds(45):
        return f"({spaced(*parts)})"
    name = ""
    for _ in range(draft.one(1, 1, 2)):
        if parts:
            cut = draft.random.randint(1, len(parts))
            base, name = name, draft.name("win")
            definitions.append(f"{name} as ({spaced(base, *parts[:cut])})")
            parts = parts[cut:]
    return f"({spaced(name, *parts)})" if parts else name


def windows(draft):
    rows = source(draft)
    scope = draft.several(rows.columns, 2, 3)
    rest = f"{rows}{where(draft, rows.columns, 25)}"
    are_rows_unique = draft.odds(40)
    if are_rows_unique:
        rest += f" group by {commas(scope)}"
    calls, definitions = [], []
    for place in range(draft.one(1, 2, 2, 3)):
        # Two calls could each number equal rows in their own way.
        if (place == 0 or are_rows_unique) and draft.odds(60):
            (call, extent), order = by_position(draft, scope), total_order(draft, scope)
        else:
            call, order, extent = among_peers(draft, scope)
        parts = [partition(draft, scope), order, extent]
        over = window_spelling(draft, definitions, parts)
        calls.append(call.spelled(f"{call} over {over}"))
    if definitions:
        rest += f" window {commas(definitions)}"
    shown = scope + calls
    if draft.odds(15):
        rest += f" qualify {test(draft, scope, shown.pop())}"
    elif draft.odds(15):
        alias = calls[0].spelled(f"c{len(scope)}")
        # In a derived table, the alias would be the name of an input column too.
        if not any(f".{alias}" in term.sql for term in rows.columns):
            rest += f" qualify {test(draft, scope, alias)}"
    query = select(shown, rest)
    if draft.odds(75):
        return query
    rows = derived(draft, query)
    return select(rows.columns, f"{rows}{where(draft, rows.columns, 100)}")
