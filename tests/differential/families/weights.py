"""Aggregates over joins on columns that repeat, under which a scan groups its rows."""

from expressions import aggregate, column, connected, partner, test, total_order, where
from model import INT, TEXT, Rows, Term, commas, select
from sources import JOINS, derived, join, small, table

MOST_PARTNERS = 12


def partners(draft, scan):
    """A few rows, and a column of each side such that they match often."""
    key = column(draft, scan.columns, draft.one(INT, TEXT))
    if key.kind == INT and draft.odds(40):
        rows = small(draft)
        return rows, f"({key} % 4)", column(draft, rows.columns, INT)
    other = table(draft, draft.one("samples", None))
    shown = [partner(draft, other.columns, key), *draft.several(other.columns, 1, 2)]
    query = select(shown, other, is_distinct=draft.odds(75))
    top = f"{query} {total_order(draft, query.columns)} limit {MOST_PARTNERS}"
    rows = derived(draft, Rows(top, query.columns))
    return rows, key, rows.columns[0]


def joined(draft, scan):
    """What follows FROM, up to GROUP BY."""
    other, key, other_key = partners(draft, scan)
    both = scan.columns + other.columns
    on = f"{key} {draft.one('=', '=', '=', 'is not distinct from')} {other_key}"
    if draft.odds(25):
        on = connected(draft, [on, test(draft, both)])
    left, right = draft.one((scan, other), (scan, other), (other, scan))
    if draft.odds(25):
        negation = draft.optional(40, "not ")
        sql = draft.one(
            f"{left} where {negation}exists (select 1 from {right} where {on})",
            f"{left} {'anti' if negation else 'semi'} join {right} on {on}",
        )
        return Rows(sql, left.columns)
    if draft.odds(10):
        members = select([other_key], other)
        sql = f"{scan} where {key} {draft.one('in', 'not in')} ({members})"
        return Rows(sql, scan.columns)
    rows = Rows(f"{left} {draft.one(*JOINS)} {right} on {on}", both)
    if draft.odds(20):
        rows = join(draft, rows, small(draft))
    return Rows(f"{rows}{where(draft, rows.columns, 25)}", rows.columns)


def weights(draft):
    names = [name for name in ("samples", "frames") if name in draft.tables]
    scan = table(draft, draft.one(*names))
    # A scan that sums `period` has a shortcut to get wrong.
    period = next(term for term in scan.columns if term.sql.endswith(".period"))
    if draft.odds(20):
        shown = [period, *draft.several(scan.columns, 3, 4)]
        scan = derived(draft, select(shown, f"{scan}{where(draft, scan.columns)}"))
        period = scan.columns[0]
    rows = joined(draft, scan)
    totals = draft.repeat(1, 3, lambda: aggregate(draft, rows.columns))
    totals += [Term("count(*)", INT)] if draft.odds(50) else []
    if period in rows.columns and draft.odds(50):
        totals.append(Term(f"sum({period})", INT))
    keys = draft.several(rows.columns, 0, 2)
    return select(keys + totals, f"{rows} group by {commas(keys)}" if keys else rows)
