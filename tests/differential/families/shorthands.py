"""DuckDB's shorter ways to write a select, and to read a file."""

from expressions import (
    SMALL_VALUES,
    any_kind,
    column,
    connected,
    limit,
    link,
    test,
    value,
    values,
    where,
)
from model import INT, Rows, commas, select
from results import shown_or_grouped, using_term
from sources import aliased, derived, join, single, small, source


def from_first(draft, rows, terms):
    query = select(terms, rows)
    if draft.odds(40):
        rows = derived(draft, query)
        return Rows(f"from {rows}{where(draft, rows.columns)}", query.columns)
    shown = commas(f"{term} as {name}" for term, name in zip(terms, query.columns))
    sql = f"from {rows} select {draft.optional(20, 'distinct ')}{shown}"
    return Rows(f"{sql}{where(draft, rows.columns)}", query.columns)


def from_first_select(draft):
    kinds = draft.repeat(1, 3, lambda: any_kind(draft))

    def branch():
        rows = source(draft)
        return from_first(draft, rows, [value(draft, rows.columns, k) for k in kinds])

    query = branch()
    if draft.odds(40):
        operator = draft.one("union", "union all", "intersect", "except")
        other = draft.one("{}", "({})").format(branch())
        query = Rows(f"{query} {operator} {other}", query.columns)
    if draft.odds(60):
        return query
    return shown_or_grouped(draft, derived(draft, query), [])


def from_first_subquery(draft):
    rows, inner = single(draft), small(draft)
    members = from_first(draft, inner, [value(draft, inner.columns, INT)])
    negation = draft.optional(40, "not ")
    keep = draft.one(
        f"{column(draft, rows.columns, INT)} {negation}in ({members})",
        f"{negation}exists (from {inner} where {link(draft, inner.columns, rows.columns)})",
    )
    return select(values(draft, rows.columns), f"{rows} where {keep}")


def semi_join(draft):
    left, right = source(draft), small(draft)
    on = link(draft, left.columns, right.columns)
    if draft.odds(35):
        on = connected(draft, [on, test(draft, left.columns + right.columns)])
    rows = Rows(
        f"{left} {draft.one('semi', 'anti')} join {right} on {on}", left.columns
    )
    if draft.odds(25):
        rows = join(draft, rows, small(draft))
    return shown_or_grouped(draft, rows, [])


def order_by_all(draft):
    rows = source(draft)
    query = draft.one(shown_or_grouped, from_first)(
        draft, rows, values(draft, rows.columns, 1)
    )
    direction = draft.one("", " desc") + draft.one("", "", " nulls first")
    top = f"{query} order by all{direction} {limit(draft)}"
    rows = derived(draft, Rows(top, query.columns))
    return select(rows.columns, rows)


def reused_aliases(draft):
    rows, aliases, shown = source(draft), [], []
    for _ in range(draft.one(2, 3, 4)):
        term = value(draft, aliases * len(rows.columns) + rows.columns)
        aliases.append(term.spelled(draft.name("a")))
        shown.append(f"{term} as {aliases[-1]}")
    keep = where(draft, aliases + draft.several(rows.columns, 0, 1), 60)
    return Rows(f"select {commas(shown)} from {rows}{keep}", aliases)


def whole_division(draft):
    rows = source(draft)
    first, second = (value(draft, rows.columns, INT) for _ in range(2))
    divisor = draft.one(2, 3, -2, f"nullif({second}, 0)")
    sql = draft.one("{} // {}", "1 + {} // {} * 2", "7 * {} // {}", "({} - 2) // {}")
    return using_term(draft, rows, first.spelled(f"({sql.format(first, divisor)})"))


def exported_file(draft):
    chosen = draft.one(*draft.tables.values())
    # In CSV, a column of only NULL has no type.
    columns = [c for c in chosen.columns if c.kind in SMALL_VALUES and c.likely]
    reader = draft.one("read_parquet('{}.parquet')", "read_csv('{}.csv')")
    rows = aliased(draft, reader.format(chosen.name), columns)
    if draft.odds(30):
        rows = join(draft, rows, small(draft))
    return shown_or_grouped(draft, rows, [])


def shorthands(draft):
    makers = [from_first_select, semi_join, reused_aliases] * 2
    makers += [from_first_subquery, order_by_all, whole_division]
    makers += [exported_file] if draft.nesting == 0 else []
    return draft.one(*makers)(draft)
