"""Selects, joins and set operations."""

from expressions import any_kind, limit, total_order, value, values, where
from model import INT, Rows, select
from sources import derived, join, single, small, source, table


def selects(draft):
    rows = single(draft, percent_whole=80)
    rest = f"{rows}{where(draft, rows.columns, 80)}"
    query = select(values(draft, rows.columns, 4), rest, is_distinct=draft.odds(30))
    if draft.odds(75):
        return query
    top = f"{query} {total_order(draft, query.columns)} {limit(draft)}"
    rows = derived(draft, Rows(top, query.columns))
    return select(rows.columns, f"{rows}{where(draft, rows.columns, 70)}")


def join_on_key(draft):
    keys = {"samples": "sample_id", "frames": "sample_id", "threads": "tid"}
    name = draft.one(*(name for name in keys if name in draft.tables))
    left, right = table(draft, "samples"), table(draft, name)
    left_key, right_key = (
        next(term for term in side.columns if term.sql.endswith(f".{keys[name]}"))
        for side in (left, right)
    )
    kind = draft.one("join", "left join", "right join", "full join")
    sql = f"{left} {kind} {right} on {left_key} = {right_key}"
    return Rows(sql, left.columns + right.columns)


def joins(draft):
    if draft.nesting == 0 and draft.odds(25):
        rows = join_on_key(draft)
    else:
        rows = join(draft, single(draft, percent_whole=20), small(draft))
        if draft.odds(20):
            rows = join(draft, rows, small(draft))
        elif draft.odds(20):
            rows = join(draft, small(draft), Rows(f"({rows})", rows.columns))
    rest = f"{rows}{where(draft, rows.columns, 50)}"
    return select(values(draft, rows.columns, 4), rest, is_distinct=draft.odds(15))


def set_operations(draft):
    kinds = draft.repeat(1, 3, lambda: any_kind(draft)) if draft.odds(60) else [INT]

    def branch():
        rows = source(draft)
        terms = [value(draft, rows.columns, kind) for kind in kinds]
        query = select(terms, f"{rows}{where(draft, rows.columns)}")
        if draft.odds(15):
            order = total_order(draft, query.columns)
            return Rows(f"({query} {order} {limit(draft)})", query.columns)
        return query

    query = branch()
    for _ in range(draft.one(1, 1, 2)):
        operator = draft.one("union", "union all", "intersect", "except")
        if draft.odds(4):
            operator = draft.one("intersect all", "except all")
        left = f"({query})" if draft.odds(30) else query
        query = Rows(f"{left} {operator} {branch()}", query.columns)
    if draft.odds(60):
        return query
    rows = derived(draft, query)
    return select(rows.columns, f"{rows}{where(draft, rows.columns, 80)}")
