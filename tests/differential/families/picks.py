"""Aggregates that pick values by order, rank or frequency, also over windows."""

from expressions import column, sort_keys, test, total_order, value, where
from model import INT, LIST, Term, commas, select
from sources import derived, source

from families.windows import frame, partition, spaced

FRACTIONS = (0, 0.1, 0.25, 0.5, 0.5, 0.75, 0.9, 0.99, 1)
# Between integers, these interpolate without rounding.
EXACT_FRACTIONS = (0, 0.25, 0.5, 0.75, 1)
# Each row of a window may list all the others.
MOST_WINDOW_ROWS = 60


def numbered(draft):
    """Rows whose last column never ties."""
    rows = source(draft)
    scope = [column(draft, rows.columns, INT), *draft.several(rows.columns, 2, 3)]
    place = Term(f"row_number() over ({total_order(draft, scope)})", INT)
    return derived(draft, select([*scope, place], rows))


def fractions(draft, choices):
    return draft.one(draft.one(*choices), draft.several(choices, 1, 3))


def pick(draft, scope, place, over=""):
    term, number = value(draft, scope), value(draft, scope, INT)
    tail = draft.optional(20, f" filter (where {test(draft, scope)})") + over
    if draft.odds(12):
        # Of values that tie, DuckDB gives the first and perf-sql the least.
        least = f"list_mode(list_sort(list({term}){tail}))"
        return term.spelled(draft.only_ours(f"(mode({term}){tail})", least))
    by = draft.one(place, f"-{place}", f"nullif({place}, 2)")
    calls = [
        f"{draft.one('arg_max', 'max_by')}({term}, {by})",
        f"{draft.one('arg_min', 'min_by')}({term}, {by})",
        f"count_if({test(draft, scope)})",
        f"quantile_disc({term}, {fractions(draft, FRACTIONS)})",
        f"quantile_cont({number}, {fractions(draft, EXACT_FRACTIONS)})",
    ]
    if over:
        calls.append(f"{draft.one('first', 'last', 'list')}({term})")
    else:
        order = f"order by {sort_keys(draft, [*draft.several(scope, 0, 1), place])}"
        within = f"within group (order by {term}{draft.one('', ' asc', ' desc')})"
        calls += [
            f"{draft.one('first', 'last')}({term} {order})",
            f"list({term} {order})",
            f"percentile_disc({fractions(draft, FRACTIONS)}) {within}",
        ]
    # It is only shown, so its kind does not matter.
    return Term(f"{draft.one(*calls)}{tail}", LIST)


def picks(draft):
    rows = numbered(draft)
    *scope, place = rows.columns
    if draft.odds(30):
        order = f"order by {sort_keys(draft, [place])}"
        extent = draft.optional(70, frame(draft, "rows"))
        over = f" over ({spaced(partition(draft, scope), order, extent)})"
        rest = f"{rows} where {place} <= {MOST_WINDOW_ROWS}"
        return select([place, pick(draft, scope, place, over)], rest)
    rest = f"{rows}{where(draft, scope, 25)}"
    keys = draft.several(scope, 0, 2)
    calls = draft.repeat(1, 2, lambda: pick(draft, scope, place))
    return select(keys + calls, f"{rest} group by {commas(keys)}" if keys else rest)
