"""Joins of points to the ranges that they lie in, which perf-sql runs as a merge."""

from expressions import aggregate, column, link, partner, test, value, where
from model import BOOL, INT, TEXT, Rows, Term, select
from results import shown_or_grouped, using_term
from sources import JOINS, derived, join, single, small, table

from families.asof import compared

# Columns whose values are spread out, and widths that span none, a few or many of them.
WIDTHS = {"elapsed": (0, 1_500_000, 20_000_000), "sample_id": (0, 1, 30, 200)}


def named(rows, name):
    return next(term for term in rows.columns if term.sql.endswith(f".{name}"))


def recorded_sides(draft):
    """The points and their column, then the ranges and their two limits."""
    name = draft.one(*WIDTHS)
    has_frames = name == "sample_id" and "frames" in draft.tables
    points = table(draft, "frames" if has_frames and draft.odds(40) else "samples")
    spans = table(draft, "samples")
    start = named(spans, name)
    end = start.spelled(f"({start} + {draft.one(*WIDTHS[name])})")
    if draft.odds(40):
        order = f"order by {start}, {named(spans, 'sample_id')}"
        end = draft.one(end, start.spelled(f"lead({start}, 2) over ({order})"))
        shown = [start, end, *draft.several(spans.columns, 2, 3)]
        spans = derived(draft, select(shown, f"{spans}{where(draft, spans.columns)}"))
        start, end = spans.columns[:2]
    return points, named(points, name), spans, start, end


def small_sides(draft):
    points, spans = single(draft, percent_whole=15), small(draft)
    if draft.odds(12):
        points = join(draft, points, small(draft))
        points = Rows(f"({points})", points.columns)
    point = value(draft, points.columns, TEXT if draft.odds(6) else INT)
    start, end = (value(draft, spans.columns, point.kind) for _ in range(2))
    if point.kind == INT and draft.odds(65):
        width = draft.one(1, 2, 3, column(draft, spans.columns, INT))
        start, end = draft.one(
            (start, f"({start} + {width})"), (f"({start} - {width})", f"({start} + 1)")
        )
    return points, point, spans, start, end


def containment(draft, points, point, spans, start, end):
    if draft.odds(35):
        tests = [f"{point} between {start} and {end}"]
    else:
        tests = [
            compared(draft, point, draft.one(">=", ">=", ">"), start),
            compared(draft, point, draft.one("<", "<", "<="), end),
        ]
    for _ in range(draft.one(0, 0, 0, 1, 1, 2)):
        key = column(draft, points.columns, draft.one(INT, TEXT, BOOL))
        operator = draft.one("=", "=", "is not distinct from")
        tests.append(f"({key} {operator} {partner(draft, spans.columns, key)})")
    if draft.odds(35):
        other = draft.one(
            link(draft, points.columns, spans.columns),
            test(draft, points.columns + spans.columns),
        )
        tests.append(f"({other})")
    draft.random.shuffle(tests)
    return " and ".join(tests)


def in_subquery(draft, outer, inner, on):
    exists = f"{draft.optional(50, 'not ')}exists (select 1 from {inner} where {on})"
    shape = draft.one("filter", "filter", "or", "shown", "total")
    if shape == "total":
        total = aggregate(draft, inner.columns)
        query = select([total], f"{inner} where {on}")
        return using_term(draft, outer, total.spelled(f"({query})"))
    shown = draft.several(outer.columns, 2, 3)
    if shape == "shown":
        return select([*shown, Term(f"({exists})", BOOL)], outer)
    otherwise = f" or {test(draft, outer.columns)}" if shape == "or" else ""
    return select(shown, f"{outer} where {exists}{otherwise}")


def ranges(draft):
    is_recorded = draft.nesting == 0 and draft.odds(35)
    points, point, spans, start, end = (recorded_sides if is_recorded else small_sides)(
        draft
    )
    on = containment(draft, points, point, spans, start, end)
    left, right = draft.one((points, spans), (spans, points))
    if draft.odds(30):
        return in_subquery(draft, left, right, on)
    sql = f"{left} {draft.one(*JOINS, 'full join')} {right} on {on}"
    rows = Rows(sql, left.columns + right.columns)
    if draft.odds(12):
        rows = join(draft, rows, small(draft))
    wanted = [point, draft.one(*spans.columns)]
    return shown_or_grouped(draft, rows, wanted, 60 if is_recorded else 20)
